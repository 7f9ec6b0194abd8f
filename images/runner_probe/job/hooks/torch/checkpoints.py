"""Times a checkpoint for `--quick`, in a file without a name that nobody can find afterwards."""

import sys
import tempfile
from types import FrameType
from typing import Any, Iterable, Optional

from runner_probe import variables
from runner_probe.job.frameworks import Clock
from runner_probe.job.startup import options

# A judgement: this much is written in well under a second, and shows the disk's pace.
_SAMPLE_BYTES = 128 << 20


def time_call(writer: FrameType) -> Optional[float]:
    """Returns how long the call of `torch.save` in this frame would take, if it is one."""
    is_save = writer.f_code.co_name == "save" and writer.f_globals["__name__"].startswith("torch.")
    return _time_write(writer.f_locals["obj"]) if is_save and "obj" in writer.f_locals else None


def time_state(weights: Iterable[Any], optimizers: Iterable[Any]) -> float:
    """Returns how long it would take to write these weights and the state of these optimizers."""
    states = (state for optimizer in optimizers for state in optimizer.state.values())
    kept = (value for state in states for value in state.values() if hasattr(value, "numel"))
    sample, sampled, size = [], 0, 0
    for tensor in (*weights, *kept):
        size += tensor.numel() * tensor.element_size()
        if sampled < _SAMPLE_BYTES:
            sample.append(tensor.detach())
            sampled = size
    return _time_write(sample) * size / max(1, sampled)


def _time_write(value: Any) -> float:
    with tempfile.TemporaryFile(dir=options.get(variables.SCRATCH)) as file:
        begun = Clock.now()
        sys.modules["torch.serialization"].save(value, file)
        return Clock.now() - begun
