"""`--diagnose`: the time of a step with the real input, against one with a held batch.

Both go through Keras's own `fit`, so they differ in nothing but the input. The script's callbacks
and validation are left out.
"""

import sys
from time import monotonic
from typing import Any, Dict, List, Optional

from runner_probe.job import channel, evidence
from runner_probe.job.faults import attempt
from runner_probe.job.hooks.keras import inputs, models
from runner_probe.job.hooks.keras.held import Declined, held_input

# These are judgements. The real input varies more than a held batch, so it is timed for longer.
_HELD_SECONDS, _REAL_SECONDS, _MAX_SECONDS = 1.5, 3.0, 30.0
_ENOUGH_STEPS, _MIN_STEPS = 20, 4
_ENDLESS = 10**9
_INPUT_ARGUMENTS = (
    *("x", "generator", "y", "sample_weight", "class_weight", "batch_size", "shuffle"),
    *("steps_per_epoch", "max_queue_size", "workers", "use_multiprocessing"),
)


def instead_of_fit(model: Any, arguments: Dict[str, Any]) -> None:
    """Runs the two trials and sends the `diagnosis` event, which ends the job."""
    result: Dict[str, Any] = {}
    try:
        result["input_kind"] = inputs.kind(inputs.training_data(arguments))
        result.update(_measure(model, arguments))
        attempt(evidence.report_model, models.KerasModel(model))
    except Declined as reason:
        result["declined"] = str(reason)
    except Exception as error:
        message = str(error).strip().partition("\n")[0][:200]
        result["declined"] = f"the trial steps failed with {type(error).__name__}: {message}"
    channel.send_last("diagnosis", fit="diagnosed", **result)


def _measure(model: Any, arguments: Dict[str, Any]) -> Dict[str, float]:
    if models.is_legacy(model):
        raise Declined("it needs TensorFlow 2.2 or later in eager mode, or Keras 3")
    held = {"x": held_input(arguments, models.backend(model)), "steps_per_epoch": _ENDLESS}
    real = {name: arguments[name] for name in _INPUT_ARGUMENTS if name in arguments}
    real["x"] = real.pop("generator", real.get("x"))
    # Held first: afterwards the real input's threads would still be filling their buffers.
    held_seconds = _Trial(model, _HELD_SECONDS).run(held)
    real_seconds = _Trial(model, _REAL_SECONDS).run(real)
    return {
        "held_step_seconds": held_seconds / models.steps_per_call(model),
        "real_step_seconds": real_seconds / models.steps_per_call(model),
    }


class _Trial:
    """Trains for a few seconds, and gives the mean time between the ends of steps."""

    def __init__(self, model: Any, seconds: float) -> None:
        self._model, self._seconds = model, seconds
        self._epochs: List[List[float]] = []
        self._steps = 0
        self._started = monotonic()
        self._warm_at: Optional[float] = None

    def run(self, arguments: Dict[str, Any]) -> float:
        base = sys.modules[models.defining_module(self._model)].Model
        base.fit(self._model, epochs=_ENDLESS, verbose=0, callbacks=[self._callback()], **arguments)
        # An epoch's first step is left out, with the stalls and the pipeline's start before it.
        epochs = [sorted(ends) for ends in self._epochs]
        gaps = [after - before for ends in epochs for before, after in zip(ends, ends[1:])]
        if len(gaps) < 2 * _MIN_STEPS:
            raise Declined("the input gives too few steps in a row to time")
        return _late_mean(gaps)

    def _callback(self) -> Any:
        keras = sys.modules[models.package(self._model)]
        callback = getattr(keras, "keras", keras).callbacks.LambdaCallback(
            on_epoch_begin=lambda epoch, logs: self._epochs.append([]),
            on_epoch_end=lambda epoch, logs: self._end_epoch(),
            on_batch_end=lambda batch, logs: self._end_step(),
        )
        # On JAX and torch the input then overlaps the device's work, as it does in the job.
        callback.async_safe = True
        return callback

    def _end_epoch(self) -> None:
        if len(self._epochs) >= 2 and all(len(ends) < 2 for ends in self._epochs[-2:]):
            self._model.stop_training = True

    def _end_step(self) -> None:
        now = monotonic()
        self._epochs[-1].append(now)
        self._steps += 1
        if self._warm_at is None:
            # Buffers filled while the step compiled, and take a few times as long to run dry.
            self._warm_at = now
            self._seconds = min(_MAX_SECONDS, max(self._seconds, 3 * (now - self._started)))
        if now - self._warm_at > self._seconds and self._steps > _ENOUGH_STEPS:
            self._model.stop_training = True


def _late_mean(gaps: List[float]) -> float:
    """Returns the mean gap in the second half of the time, when prefetched batches are used up.

    A median would be wrong, since parallel workers deliver in bursts.
    """
    late: List[float] = []
    left = sum(gaps) / 2
    for gap in reversed(gaps):
        if left <= 0 and len(late) >= _MIN_STEPS:
            break
        late.append(gap)
        left -= gap
    # A short last batch is compiled once, in whichever step it first comes.
    return (sum(late) - max(late)) / (len(late) - 1)
