"""Applies `compile` and `channels_last` to each torch module that a script calls to train it.

The script keeps its own module, so the keys of its `state_dict` stay, and it can be copied and
saved as before. If a call fails only with one of the settings, that one is taken back for good.
"""

import functools
import itertools
import os
import threading
from types import FunctionType
from typing import Any, Callable, Dict, List, Set
from weakref import WeakSet, finalize

from runner_probe.job import faults
from runner_probe.job.hooks.torch import compiler, modules
from runner_probe.job.imports import after_import
from runner_probe.job.settings import forced
from runner_probe.job.settings.shared import asked, edit_arguments, leave, map_nested, summary_of

_FALLBACKS = ({"channels_last"}, {"compile"}, {"channels_last", "compile"})


def apply() -> None:
    if asked("compile") is False:
        os.environ["TORCH_COMPILE_DISABLE"] = "1"
    if asked("compile") or asked("channels_last") is not None:
        after_import("torch", _install)


def _install(torch: Any) -> None:
    if torch.__version__ < "2.4":
        for name in ("compile", "channels_last"):
            leave(name, "it needs torch 2.4")
        return
    models, original = _Models(torch), torch.nn.Module.__call__
    construct = torch.optim.Optimizer.__init__

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        if torch.compiler.is_compiling() or models.thread.in_module or not models.applied:
            return original(self, *args, **kwargs)
        return models.call(self, args, kwargs)

    @functools.wraps(construct)
    def listed_init(optimizer: Any, *args: Any, **kwargs: Any) -> None:
        construct(optimizer, *args, **kwargs)
        faults.attempt(models.optimizers.add, optimizer)

    for function in (call, _Models.call, _Models._run, _Models._recover, listed_init):
        compiler.never_compiled(function)
    torch.nn.Module.__call__, torch.optim.Optimizer.__init__ = call, listed_init
    if asked("channels_last"):
        after_import("safetensors.torch", models.allow_saving)
    # Keras's layers are torch modules too, and Keras compiles its own step.
    after_import("keras.src.backend.torch", lambda backend: models.leave_to_keras())


class _Thread(threading.local):
    in_module = False


class _Models:
    def __init__(self, torch: Any) -> None:
        self._torch, self._original = torch, torch.nn.Module.__call__
        self.thread = _Thread()
        self.applied = {"compile"} if asked("compile") else set()
        if asked("channels_last") is not None:
            self.applied.add("channels_last")
        self.optimizers: Any = WeakSet()
        self._is_trained: Dict[int, bool] = {}
        self._compiled: Dict[int, Callable[..., Any]] = {}
        self._own_layouts: Dict[int, Any] = {}
        self._changed: Any = WeakSet()

    def leave_to_keras(self) -> None:
        self.applied = set()

    def allow_saving(self, safetensors: Any) -> None:
        """This format, which Transformers saves in, refuses a weight with its channels last."""

        def edit(arguments: Dict[str, Any]) -> None:
            arguments["tensors"] = self._contiguous(arguments["tensors"])

        for name in ("save", "save_file"):
            edit_arguments(safetensors, name, edit)

    def call(self, module: Any, args: Any, kwargs: Any) -> Any:
        """Calls a module that no other module has called."""
        torch, key = self._torch, id(module)
        # Activation checkpointing calls inner modules again, from the backward pass.
        if torch._C._current_graph_task_id() != -1:
            return self._original(module, *args, **kwargs)
        if key not in self._is_trained and torch.is_grad_enabled():
            compiler.observe(self._prepare, module)
        self.thread.in_module = True
        try:
            if not self._is_trained.get(key):
                return self._original(module, *args, **kwargs)
            try:
                return self._run(module, args, kwargs, self.applied)
            except RuntimeError as error:
                if "out of memory" in str(error):
                    raise
                return self._recover(module, args, kwargs, error)
        finally:
            self.thread.in_module = False

    def _run(self, module: Any, args: Any, kwargs: Any, applied: Set[str]) -> Any:
        run = self._compiled.get(id(module)) if "compile" in applied else None
        run = run or self._original
        if "channels_last" not in applied:
            return run(module, *args, **kwargs)
        if not asked("channels_last"):  # One input with its channels last would decide.
            args, kwargs = compiler.observe(self._contiguous, (args, kwargs)) or (args, kwargs)
            return run(module, *args, **kwargs)
        outputs = run(module, *args, **kwargs)
        # The script may call `view` on them.
        contiguous = compiler.observe(self._contiguous, outputs)
        return outputs if contiguous is None else contiguous

    def _recover(self, module: Any, args: Any, kwargs: Any, error: RuntimeError) -> Any:
        """Repeats a call that failed, without one setting after another."""
        for dropped in [names for names in _FALLBACKS if names <= self.applied]:
            if dropped == {"channels_last"} and not self._changed:
                continue
            compiler.observe(self._set_layouts, "channels_last" in self.applied - dropped)
            try:
                outputs = self._run(module, args, kwargs, self.applied - dropped)
            except RuntimeError:
                continue
            self.applied = self.applied - dropped
            forced.stopped_compiling |= "compile" in dropped
            for name in dropped:
                leave(name, f"the model fails with it ({summary_of(error)})")
            return outputs
        compiler.observe(self._set_layouts, "channels_last" in self.applied)
        raise error

    def _prepare(self, module: Any) -> None:
        key = id(module)
        self._is_trained[key] = any(weight.requires_grad for weight in module.parameters())
        finalize(module, self._forget, key)
        if not self._is_trained[key]:
            return
        if "channels_last" in self.applied and self._image_weights(module):
            self._changed.add(module)
            self._set_layouts(True)
        if "compile" in self.applied and not any(map(_is_compiled, module.modules())):
            self._compiled[key] = modules.watched(self._compile(type(module)))

    def _forget(self, key: int) -> None:
        for table in (self._is_trained, self._compiled, self._own_layouts):
            table.pop(key, None)

    def _compile(self, kind: type) -> Any:
        def run(module: Any, *args: Any, **kwargs: Any) -> Any:
            return module._call_impl(*args, **kwargs)

        # The compiler allows few graphs for each code object, so each class gets one of its own.
        code = run.__code__.replace(co_name=kind.__name__)
        return self._torch.compile(FunctionType(code, run.__globals__))

    def _set_layouts(self, as_asked: bool) -> None:
        """Gives the weights the layout that the job asks for, or else the script's own."""
        torch = self._torch
        for module in self._changed:
            weights = self._image_weights(module)
            own = self._own_layouts.setdefault(id(module), modules.has_channels_last(weights))
            is_last = asked("channels_last") if as_asked else own
            layout = torch.channels_last if is_last else torch.contiguous_format
            for weight in weights:
                # A fused optimizer takes it for granted that its state has the weight's layout.
                states = [each.state.get(weight, {}).values() for each in self.optimizers]
                for tensor in itertools.chain((weight, weight.grad), *states):
                    if isinstance(tensor, torch.Tensor) and tensor.dim() == 4:
                        tensor.data = tensor.data.to(memory_format=layout, copy=True)
        torch.clear_autocast_cache()  # It holds copies of the weights, in their old layout.

    def _image_weights(self, module: Any) -> List[Any]:
        is_lazy = self._torch.nn.parameter.is_lazy
        return [each for each in module.parameters() if not is_lazy(each) and each.dim() == 4]

    def _contiguous(self, values: Any) -> Any:
        torch = self._torch

        def matches(item: Any) -> bool:
            is_image = isinstance(item, torch.Tensor) and item.dim() == 4 and not item.is_sparse
            return is_image and item.stride(1) == 1 and not item.is_contiguous()

        return map_nested(values, matches, torch.Tensor.contiguous)


def _is_compiled(module: Any) -> bool:
    return hasattr(module, "_orig_mod") or module._compiled_call_impl is not None
