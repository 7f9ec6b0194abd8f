"""Times the waits for torch's DataLoader, and counts the samples that it gives."""

import functools
import sys
from typing import Any, NamedTuple, Optional

from runner_probe.job.hooks.torch import compiler
from runner_probe.job.inferred import step_recorder
from runner_probe.job.inferred.passes import Pass, batch_length
from runner_probe.job.inferred.recorder import StepRecorder


class _Reading(NamedTuple):
    """What the probe keeps on a loader's iterator."""

    recorder: StepRecorder
    current_pass: Pass
    batch_size: Optional[int]
    samples: Optional[int]
    """The number of samples in the whole pass."""


def install(torch: Any) -> None:
    module = sys.modules["torch.utils.data.dataloader"]
    make_iterator, next_batch = module.DataLoader.__iter__, module._BaseDataLoaderIter.__next__

    @functools.wraps(make_iterator)
    def timed_iter(loader: Any) -> Any:
        if compiler.is_tracing():
            return make_iterator(loader)
        begun = compiler.observe(_begin_pass, loader)
        iterator = make_iterator(loader)
        if begun:
            compiler.observe(_keep_pass, iterator, *begun)
        return iterator

    @functools.wraps(next_batch)
    def timed_next(iterator: Any) -> Any:
        mark = None if compiler.is_tracing() else compiler.observe(_before_batch, iterator)
        if mark is None:
            return next_batch(iterator)
        try:
            batch = next_batch(iterator)
        except StopIteration:
            compiler.observe(_end_pass, iterator._runner_probe)
            raise
        compiler.observe(_after_batch, iterator._runner_probe, mark, batch)
        return batch

    module.DataLoader.__iter__ = compiler.never_compiled(timed_iter)
    module._BaseDataLoaderIter.__next__ = compiler.never_compiled(timed_next)


def _begin_pass(loader: Any) -> Any:
    recorder = step_recorder()
    if recorder is None:
        return None
    size, samples, length = loader.batch_size, None, None
    # A sampler of the script's own may shuffle to find its length, so it is not asked.
    if size and type(loader.sampler).__module__.startswith("torch.utils.data."):
        samples = len(loader.sampler) if hasattr(loader.sampler, "__len__") else None
    if samples is not None:
        length = samples // size if loader.drop_last else -(-samples // size)
    begun = recorder.passes.begin("DataLoader", id(loader), length)
    # Starting the workers is a wait for input too.
    return _Reading(recorder, begun, size, samples), recorder.begin_input()


def _keep_pass(iterator: Any, reading: _Reading, mark: Any) -> None:
    reading.recorder.end_input(mark)
    iterator._runner_probe = reading


def _before_batch(iterator: Any) -> Any:
    reading: Optional[_Reading] = getattr(iterator, "_runner_probe", None)
    # Another thread that reads ahead does not hold up the steps.
    if reading is None or step_recorder() is not reading.recorder:
        return None
    return reading.recorder.passes.before_batch(reading.current_pass)


def _after_batch(reading: _Reading, mark: Any, batch: Any) -> None:
    size = reading.batch_size
    if size and reading.samples is not None:
        size = min(size, reading.samples - size * reading.current_pass.batches)
    else:
        found = batch_length(batch)
        size = min(size, found) if size and found else size or found
    reading.recorder.passes.after_batch(reading.current_pass, mark, size)


def _end_pass(reading: _Reading) -> None:
    if reading.recorder.is_validating:
        reading.recorder.watch.clock.after_queued_work()
    reading.recorder.passes.end(reading.current_pass)
