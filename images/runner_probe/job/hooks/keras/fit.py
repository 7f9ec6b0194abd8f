"""Follows one call of `fit`, and tells the recorder what its CallbackList is told."""

import math
import sys
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from runner_probe import variables
from runner_probe.job import channel, evidence
from runner_probe.job.faults import attempt
from runner_probe.job.frameworks import Clock
from runner_probe.job.hooks.keras import inputs, models
from runner_probe.job.hooks.keras.losses import LoggedLosses
from runner_probe.job.hooks.keras.plan import FitStopPlan
from runner_probe.job.quick.stopper import quick_options
from runner_probe.job.recorder import Recorder
from runner_probe.job.settings import keras_fit
from runner_probe.job.startup import options
from runner_probe.job.training import EpochResult, Plan, StopPlan, Training

Action = Optional[Callable[[], None]]


class KerasFit(Training):
    def __init__(self, model: Any, arguments: Dict[str, Any]) -> None:
        self._model, self._arguments = model, arguments
        self._callbacks: Any = None
        self._logs: Any = None
        self._wrapped: Set[str] = set()
        self._recorder = Recorder(self, Clock(), quick_options())

    def begin(self, callbacks: Any) -> None:
        """Wraps the first CallbackList that begins training. A later one is of a nested call."""
        if self._callbacks is not None:
            return
        with self._recorder.own_work():
            model = self._model
            self._step_counter = (
                None if models.is_legacy(model) else getattr(model, "_train_counter", None)
            )
            may_queue = models.backend(model) == "jax" or variables.GPU in options
            self.queues_steps = may_queue and not models.is_legacy(model)
            self.steps_per_call = models.steps_per_call(model)
            self._callbacks = callbacks
            self._input = attempt(keras_fit.input_of, self._model, self._arguments)
            self._losses = LoggedLosses(model)
            self.curve_is_as_logged = not self._losses.are_running_means
            self._recorder.begin()
            self._wrap_callbacks()

    def end(self) -> None:
        if self._callbacks is not None:
            self._recorder.end()
            for name in self._wrapped:
                delattr(self._callbacks, name)
        # The recorder refers back to this, and the cycle would keep the model and its data alive.
        del self._recorder

    def plan(self) -> Plan:
        params = getattr(self._callbacks, "params", None) or {}
        epochs = self._arguments.get("epochs", 1) - self._arguments.get("initial_epoch", 0)
        steps = params.get("steps") or self._arguments.get("steps_per_epoch")
        if not steps and params.get("samples") and params.get("batch_size"):
            steps = math.ceil(params["samples"] / params["batch_size"])
        samples = attempt(inputs.samples_per_epoch, self._arguments, steps) if steps else None
        counts = (epochs, steps, inputs.batch_size(self._arguments), samples)
        return Plan(
            *(None if n is None or not 0 <= n < channel.MAX_COUNT else int(n) for n in counts)
        )

    def stop_plan(self) -> StopPlan:
        return FitStopPlan(self._model, self._arguments, self._callbacks)

    def count_updates(self) -> Optional[int]:
        if self.steps_per_call == 1:
            return None  # The recorder counts the calls, and need not wait for the device.
        if self._step_counter is not None:
            return models.tensor_to_int(self._step_counter)
        optimizer = self._model.optimizer
        # A loss-scaling optimizer does not count the steps that overflow.
        if optimizer is None or hasattr(optimizer, "inner_optimizer"):
            return None
        return models.tensor_to_int(getattr(optimizer, "_iterations", optimizer.iterations))

    def count_traces(self) -> Optional[int]:
        if models.backend(self._model) == "torch":
            dynamo = sys.modules.get("torch._dynamo.utils")
            compiled = dynamo and self._model.jit_compile
            return int(dynamo.counters["stats"]["unique_graphs"]) if dynamo and compiled else None
        counters = _trace_counters(getattr(self._model, "train_function", None), depth=2)
        return max(count() for count in counters) if counters else None

    def curve_points(self, steps: int, losses: Any, wanted: int) -> List[Tuple[int, float]]:
        return self._losses.take(steps, wanted)

    def epoch_result(self) -> EpochResult:
        logs = self._logs
        if not logs:
            # In TensorFlow 1.12 it is a callback that works out the metrics, in a dict of its own.
            histories = [c for c in self._callbacks.callbacks if "History" in models.class_names(c)]
            logs = {name: past[-1] for each in histories for name, past in each.history.items()}
        metrics = channel.numbers(logs)
        return EpochResult(metrics, validated="val_loss" in metrics)

    def report_evidence(self, urgent: bool) -> Optional[str]:
        return evidence.report_model(models.KerasModel(self._model, self._input))

    def _wrap_callbacks(self) -> None:
        recorder = self._recorder
        self._wrap("on_epoch_begin", self._on_epoch_begin)
        self._wrap("on_epoch_end", self._on_epoch_end)
        self._surround("on_test_begin", before=recorder.begin_validation)
        self._surround("on_test_end", recorder.end_validation_steps, recorder.end_validation)
        self._surround("on_train_end", before=recorder.guard_model)
        if not models.is_legacy(self._model):
            self._surround("on_train_batch_begin", before=recorder.begin_step)
            if recorder.curve.is_open:
                self._wrap("on_train_batch_end", self._keep_loss)
            self._surround("on_train_batch_end", after=recorder.end_step)
            self._surround("on_test_batch_end", after=recorder.end_validation_step)
        elif hasattr(self._callbacks, "_call_batch_hook"):  # TensorFlow 1.13 to 2.1
            self._wrap("_call_batch_hook", self._call_batch_hook)
        else:
            self._surround("on_batch_begin", before=recorder.begin_step)
            self._surround("on_batch_end", after=recorder.end_step)

    def _wrap(self, name: str, wrapper: Callable[..., Any]) -> None:
        """Replaces a method of the CallbackList. `wrapper` gets the original one first."""
        original = getattr(self._callbacks, name, None)
        if original is not None:
            setattr(self._callbacks, name, lambda *args, **kw: wrapper(original, *args, **kw))
            self._wrapped.add(name)

    def _surround(self, name: str, before: Action = None, after: Action = None) -> None:
        def wrapper(original: Callable[..., Any], *args: Any, **kwargs: Any) -> None:
            if before:
                before()
            original(*args, **kwargs)
            if after:
                after()

        self._wrap(name, wrapper)

    def _call_batch_hook(self, original: Any, mode: str, hook: str, *args: Any, **kw: Any) -> None:
        recorder, is_training = self._recorder, mode == "train"
        if hook == "begin" and is_training:
            recorder.begin_step()
        original(mode, hook, *args, **kw)
        if hook == "end":
            (recorder.end_step if is_training else recorder.end_validation_step)()

    def _keep_loss(self, original: Any, batch: int, logs: Any = None) -> None:
        if self._recorder.curve.is_open:
            attempt(self._losses.keep, logs)
        original(batch, logs)

    def _on_epoch_begin(self, original: Any, epoch: int, *args: Any, **kwargs: Any) -> None:
        self._recorder.begin_epoch(epoch)
        self._losses.begin_epoch()
        original(epoch, *args, **kwargs)
        self._recorder.ready_for_steps()

    def _on_epoch_end(self, original: Any, epoch: int, logs: Any = None) -> None:
        if not self._recorder.begin_callbacks():
            return
        self._logs, goes_on = logs, False
        try:
            original(epoch, logs)
            goes_on = True
        finally:
            self._recorder.end_epoch(goes_on)


def _trace_counters(function: Any, depth: int) -> List[Callable[[], int]]:
    """Finds the functions that count a step's traces, also in its closure, as Keras 3 needs."""
    for name in ("experimental_get_tracing_count", "_cache_size"):  # TensorFlow, JAX
        if hasattr(function.__class__, name):  # The hook for JAX gives its stand-in this class.
            return [getattr(function, name)]
    cells = getattr(function, "__closure__", None) if depth else None
    found = (_trace_counters(cell.cell_contents, depth - 1) for cell in cells or ())
    return [counter for counters in found for counter in counters]
