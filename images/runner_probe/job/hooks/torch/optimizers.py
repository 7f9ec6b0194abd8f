"""Sees torch's updates of weights, and the backward passes before them."""

import functools
import itertools
import sys
import threading
import weakref
from collections import Counter
from types import FrameType, SimpleNamespace
from typing import Any, Callable, Dict, List, Optional, Set, Tuple

from runner_probe.job.frameworks import Framework, Place
from runner_probe.job.hooks.torch import checkpoints, compiler, modules
from runner_probe.job.inferred import of_thread, step_recorder
from runner_probe.job.inferred.sources import Updater
from runner_probe.job.settings import forced
from runner_probe.job.settings.torch_optimizers import is_fused

# By its second step, each of a GAN's optimizers has had its model called.
_SEARCH_STEPS = 2


class _State:
    """What one thread is in the middle of."""

    updates = 0
    """How many calls of `step` are running: a subclass and a GradScaler each add one."""
    closure_losses = 0
    scaled: Optional[Tuple[int, Any]] = None
    """The id of what a GradScaler last returned, and the loss that it had been given."""
    has_updated = False
    """True if an optimizer has stepped since the latest backward pass began."""


class _Thread(threading.local):
    def __init__(self) -> None:
        self.state = _State()  # A step reads it often, and a plain object is quicker to read.


_thread = _Thread()
_updaters: Dict[int, "_Optimizer"] = {}


class _Optimizer(Updater):
    """It keeps no weight alive, so that a finished model is freed as it would be."""

    backend, has_routine = "torch", True

    def __init__(self, optimizer: Any) -> None:
        self._optimizer, self._torch = weakref.ref(optimizer), sys.modules["torch"]
        self.model = modules.Model(self._weight_ids)
        self._devices: List[Any] = []
        self._dtype = ""
        self._settings: Dict[str, Any] = {}
        self._graphs_before = _compiled_graphs()
        self.updates, self._thread = 0, threading.get_ident()
        modules.search_for(self.model)

    def is_training_here(self) -> bool:
        """Judges an update for which this thread ran no forward or backward pass."""
        # On a GPU, hooks run in a thread of autograd's own, from which the loop cannot be seen.
        task = getattr(self._torch._C, "_current_graph_task_id", lambda: -1)()
        if task != -1 and threading.get_ident() != self._thread:
            return False
        # Scripts step once before they train, to silence a warning of the rate's scheduler.
        return self.updates > 0 or any(weight.grad is not None for weight in self._parameters())

    def look_at_weights(self) -> None:
        """Notes where the weights are, which the script may decide after making the optimizer."""
        weights = self._parameters()
        self._devices = list({weight.device for weight in weights})
        self._dtype = str(Counter(w.dtype for w in weights).most_common(1)[0][0]).split(".")[-1]
        self.queues_steps = any(device.type != "cpu" for device in self._devices)
        self._gpu = next((device for device in self._devices if device.type == "cuda"), None)
        if self._gpu is not None:
            self.mark = self._record_event

    def wait(self) -> None:
        for device in self._devices:
            if device.type == "cuda":
                self._torch.cuda.synchronize(device)
            elif device.type != "cpu":
                getattr(self._torch, device.type).synchronize()

    def weights(self) -> Dict[Any, Tuple[int, ...]]:
        return _shapes([weight for weight in self._parameters() if weight.requires_grad])

    def frozen_weights(self) -> Dict[Any, Tuple[int, ...]]:
        module = self.model.module()
        return {} if module is None else _shapes(list(module.parameters()))

    def places(self, framework: Framework) -> List[Place]:
        return framework.places_of([SimpleNamespace(device=device) for device in self._devices])

    def dtype_policy(self) -> Optional[str]:
        autocast = self.model.autocast if forced.autocast is None else forced.autocast
        if self._dtype != "float32" or autocast == "":
            return self._dtype
        return autocast and "mixed_" + autocast

    def time_saving(self, writer: FrameType) -> Optional[float]:
        return checkpoints.time_call(writer)

    def own_settings(self) -> Dict[str, Any]:
        optimizer, module = self._optimizer(), self.model.module()
        if optimizer is not None:  # Once it is freed, what was last seen of it stands.
            weights = self._parameters() + ([] if module is None else list(module.parameters()))
            self._settings = {
                "compile": _compiled_graphs() > 0 and not forced.stopped_compiling,
                "channels_last": modules.has_channels_last(weights),
                "fused_optimizer": is_fused(self._torch, optimizer),
            }
        return self._settings

    def count_traces(self) -> Optional[int]:
        return _compiled_graphs() - self._graphs_before if compiler.is_used else None

    def read_losses(self, steps: List[List[Any]]) -> List[float]:
        tensors = [loss for losses in steps for loss in losses]
        try:
            together = self._torch.stack(tensors)  # Then one copy from the device serves them all.
        except RuntimeError:  # They differ in shape or in device.
            return super().read_losses(steps)
        values = iter(together.flatten().tolist())
        return [sum(itertools.islice(values, len(losses))) for losses in steps]

    def read_waits(
        self, waits: List[Tuple[Any, Any]], seconds: float, steps: int
    ) -> Optional[float]:
        if self.model.hides_input:
            return None  # That wait cannot be told from the time that the loss takes.
        if not self.queues_steps:
            return super().read_waits(waits, seconds, steps)
        if not self.mark:
            return None  # The device may have been busy while the script waited.
        return sum(_seconds_between(*marks) for marks in waits) if waits else None

    def _record_event(self) -> Any:
        """Marks the moment when the GPU gets here. So a wait that its work hides counts as none."""
        event = self._torch.cuda.Event(enable_timing=True)
        # The current device may be another one, on which an event would start a CUDA context.
        event.record(self._torch.cuda.current_stream(self._gpu))
        return event

    def _parameters(self) -> List[Any]:
        groups = getattr(self._optimizer(), "param_groups", ())
        return [weight for group in groups for weight in group["params"]]

    def _weight_ids(self) -> Set[int]:
        return set(map(id, self._parameters()))


def _shapes(weights: List[Any]) -> Dict[Any, Tuple[int, ...]]:
    return {_Identity(weight): tuple(weight.shape) for weight in weights}


class _Identity:
    """A key for one weight. Python gives the id of a freed weight to the next model's."""

    def __init__(self, weight: Any) -> None:
        self._id, self._weight = id(weight), weakref.ref(weight)

    def __hash__(self) -> int:
        return self._id

    def __eq__(self, other: Any) -> bool:
        return self._weight() is other._weight() is not None


def _seconds_between(begun: Any, ended: Any) -> float:
    if isinstance(begun, float) and isinstance(ended, float):
        return ended - begun
    if isinstance(begun, float) or isinstance(ended, float):
        return 0.0
    ended.synchronize()
    return float(begun.elapsed_time(ended)) / 1000


def _compiled_graphs() -> int:
    utils = sys.modules.get("torch._dynamo.utils")
    return int(utils.counters["stats"].get("unique_graphs", 0)) if utils else 0


def install(torch: Any) -> None:
    _wrap_constructor(torch.optim.Optimizer)
    _wrap_backward(torch.autograd, torch.Tensor)
    _wrap_scaler(getattr(getattr(torch, "amp", None), "GradScaler", torch.cuda.amp.GradScaler))
    _wrap_graph_capture(torch.cuda.CUDAGraph)


def _wrap_constructor(base: Any) -> None:
    construct = base.__init__

    @functools.wraps(construct)
    def watched_init(optimizer: Any, *args: Any, **kwargs: Any) -> None:
        construct(optimizer, *args, **kwargs)
        compiler.observe(_watch, optimizer)

    base.__init__ = compiler.never_compiled(watched_init)


def _watch(optimizer: Any) -> Optional[_Optimizer]:
    recorder, owner = step_recorder(), type(optimizer)
    if recorder is None:
        return None
    if not hasattr(vars(owner).get("step"), "_runner_probe"):
        owner.step = _as_update(owner.step, 0)
    updater = _updaters[id(optimizer)] = _Optimizer(optimizer)
    updater.made_before_step = recorder.steps
    weakref.finalize(optimizer, _updaters.pop, id(optimizer), None)
    return updater


def _as_update(step: Callable[..., Any], position: int) -> Callable[..., Any]:
    """Wraps a method that updates weights, and whose argument at `position` is the optimizer."""

    @functools.wraps(step)
    def timed_step(*args: Any, **kwargs: Any) -> Any:
        if compiler.is_used and compiler.is_tracing():
            return step(*args, **kwargs)
        state = _thread.state
        if state.updates:
            return step(*args, **kwargs)
        state.updates = 1
        try:
            result = step(*args, **kwargs)
        finally:
            state.updates = state.closure_losses = 0
        optimizer = args[position] if len(args) > position else kwargs["optimizer"]
        routine, state.has_updated = of_thread.recorder.routine, True
        if not routine or not routine.end_step(_updaters.get(id(optimizer))):
            compiler.observe(_end_update, optimizer)
        return result

    timed_step._runner_probe = True  # type: ignore[attr-defined]
    return compiler.never_compiled(timed_step)


def _end_update(optimizer: Any) -> None:
    recorder = step_recorder()
    if recorder is None:
        return
    if compiler.is_capturing:
        recorder.give_up("its steps are replayed from a CUDA graph")
        return
    updater = _updaters.get(id(optimizer)) or _watch(optimizer)  # One that was copied or loaded.
    if updater is None:
        return
    if updater.updates < _SEARCH_STEPS:
        if not recorder.has_worked and not updater.is_training_here():
            return
        updater.updates += 1
        updater.look_at_weights()
        if updater.updates == _SEARCH_STEPS:
            modules.end_search()
        elif updater.model.module() is None:  # The search of an earlier optimizer may have ended.
            modules.search_for(updater.model)
    updater.model.note_update()
    recorder.end_update(updater)


def _wrap_backward(autograd: Any, tensor_type: Any) -> None:
    backward = autograd.backward

    @functools.wraps(backward)
    def timed_backward(tensors: Any, *args: Any, **kwargs: Any) -> Any:
        # Checkpointing runs a backward pass for each part of the model, on a list of tensors.
        if (compiler.is_used and compiler.is_tracing()) or not isinstance(tensors, tensor_type):
            return backward(tensors, *args, **kwargs)
        state = _thread.state
        state.has_updated = False
        result = backward(tensors, *args, **kwargs)
        if state.has_updated:  # A hook has already stepped the optimizer, inside this pass.
            return result
        loss, scaled = tensors, state.scaled
        if scaled and scaled[0] == id(loss):
            loss, state.scaled = scaled[1], None
        if state.updates:  # LBFGS evaluates its closure many times in a step.
            state.closure_losses += 1
        # Only one number needs no gradient to be given. `data` is quicker than `detach`.
        is_number = (args and args[0] is None) or loss.numel() == 1
        loss = loss.data if is_number and state.closure_losses < 2 else None
        routine = of_thread.recorder.routine
        if routine and loss is not None and len(routine.losses) < routine.max_losses:
            routine.losses.append(loss)
            if routine.shape.losses > 1 and not routine.reading:
                routine.idle_since = routine.mark()
        else:
            compiler.observe(_end_backward, loss)
        return result

    autograd.backward = compiler.never_compiled(timed_backward)


def _end_backward(loss: Any) -> None:
    recorder = step_recorder()
    if recorder is None or compiler.is_capturing:
        return
    # A validation may need gradients, as for an adversarial attack.
    if not recorder.is_validating or recorder.passes.holds_training_batch():
        if recorder.fit is None and not recorder.passes.unused:
            modules.note_backward()
        recorder.end_work(loss)


def _wrap_scaler(scaler: Any) -> None:
    """A step that overflows never reaches the optimizer, and takes its time all the same."""
    scale = scaler.scale

    @functools.wraps(scale)
    def remembering_scale(self: Any, outputs: Any) -> Any:
        scaled = scale(self, outputs)
        if not (compiler.is_used and compiler.is_tracing()) and hasattr(outputs, "detach"):
            _thread.state.scaled = id(scaled), outputs.detach()
        return scaled

    scaler.scale = compiler.never_compiled(remembering_scale)
    scaler.step = _as_update(scaler.step, 1)


def _wrap_graph_capture(graph: Any) -> None:
    def setting_flag(method: Callable[..., Any], is_capturing: bool) -> Callable[..., Any]:
        @functools.wraps(method)
        def capture(*args: Any, **kwargs: Any) -> Any:
            compiler.observe(step_recorder)  # This ends a routine.
            compiler.is_capturing = is_capturing
            return method(*args, **kwargs)

        return compiler.never_compiled(capture)

    graph.capture_begin = setting_flag(graph.capture_begin, True)
    graph.capture_end = setting_flag(graph.capture_end, False)
