"""Applies `precision` to the modules of a torch script.

The script keeps its own float32 tensors. The precision changes as they enter the outermost module
that has weights, and changes back as the results leave it. So the loss, `backward` and `.numpy()`
see what they saw before, and autocast covers only the forward pass.
"""

import threading
from abc import ABC, abstractmethod
from typing import Any, Dict, MutableMapping, Set, Tuple
from weakref import WeakValueDictionary, finalize

from runner_probe.job import faults
from runner_probe.job.imports import after_import
from runner_probe.job.settings import forced, trainers
from runner_probe.job.settings.shared import (
    BFLOAT16_CAPABILITY,
    asked,
    cpu_has_bfloat16,
    has_nested,
    leave,
    map_nested,
    usable_precision,
)

Arguments = Tuple[Tuple[Any, ...], Dict[str, Any]]


def apply_precision() -> None:
    name = usable_precision()
    if name:
        after_import("torch", lambda torch: _install(torch, name.replace("unmixed", "float")))


def _install(torch: Any, name: str) -> None:
    trainers.apply_precision(torch, name)
    # Earlier releases cannot say whether a kind of device has autocast on.
    if torch.__version__ < "2.4":
        faults.note("`precision` needs torch 2.4, except through Keras, Lightning or Accelerate")
        leave("autocast", "in a plain loop it needs torch 2.4")
        return
    kinds: Dict[str, Any] = {"float": _Float, "double": _Double, "mixed": _Mixed}
    precision = kinds[name](torch)

    def call(self: Any, *args: Any, **kwargs: Any) -> Any:
        return precision.call(self, (args, kwargs))

    def prepare_compiler(eval_frame: Any) -> None:
        """Lets torch.compile trace through these functions, but never start a graph in one."""
        owners = (_Precision, type(precision))
        methods = [method for owner in owners for method in vars(owner).values()]
        for function in (call, has_nested, map_nested, *methods):
            if hasattr(function, "__code__"):
                _skip_frames(eval_frame, function.__code__)

    def keep_call_visible(utils: Any) -> None:
        """torch.compile bypasses the `__call__` that it finds on import, taking it for torch's."""
        utils.unpatched_nn_module_call = torch.nn.Module._wrapped_call_impl

    torch.nn.Module.__call__ = call
    after_import("torch._dynamo.utils", keep_call_visible)
    after_import("torch._dynamo.eval_frame", prepare_compiler)
    # Keras's layers are torch modules too, and have a policy of their own.
    after_import("keras.src.backend.torch", lambda backend: precision.withdraw())


def _skip_frames(eval_frame: Any, code: Any) -> None:
    eval_frame.skip_code(code)
    for constant in code.co_consts:
        if isinstance(constant, type(code)):
            _skip_frames(eval_frame, constant)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.in_module = False


class _Precision(ABC):
    name: str

    def __init__(self, torch: Any) -> None:
        self.torch = torch
        self.original = torch.nn.Module.__call__
        self.withdrawn = False
        self._thread = _Thread()
        self._proven: Set[int] = set()

    @abstractmethod
    def call_outermost(self, module: Any, arguments: Arguments, weight: Any) -> Any:
        """Calls a module that has weights, and that no other such module has called."""

    def call_inner(self, module: Any, arguments: Arguments) -> Any:
        return self.original(module, *arguments[0], **arguments[1])

    def first_weight(self, module: Any) -> Any:
        for weight in module.parameters():
            return weight
        return None

    def withdraw(self) -> None:
        """Leaves the rest of the process in the script's own precision."""
        self.withdrawn = True

    def call(self, module: Any, arguments: Arguments) -> Any:
        torch = self.torch
        if self._thread.in_module:
            return self.call_inner(module, arguments)
        weight = None if self.withdrawn else self.first_weight(module)
        if weight is None:  # Such as a loss, or a transform of the data.
            return self.original(module, *arguments[0], **arguments[1])
        if torch.compiler.is_compiling():
            return self._enter(module, arguments, weight)
        # Activation checkpointing calls inner modules again, from the backward pass.
        if torch._C._current_graph_task_id() != -1:
            return self.call_inner(module, arguments)
        if id(module) in self._proven:
            return self._enter(module, arguments, weight)
        return self._try(module, arguments, weight)

    def _enter(self, module: Any, arguments: Arguments, weight: Any) -> Any:
        self._thread.in_module = True
        try:
            return self.call_outermost(module, arguments, weight)
        finally:
            self._thread.in_module = False

    def _try(self, module: Any, arguments: Arguments, weight: Any) -> Any:
        """Makes a module's first call, and repeats it in the script's precision if it fails."""
        self._proven.add(id(module))
        finalize(module, self._proven.discard, id(module))
        try:
            return self._enter(module, arguments, weight)
        except (RuntimeError, TypeError) as error:
            if "out of memory" in str(error):
                raise
            reason = str(error).partition("\n")[0]
        self.withdraw()
        # The hook may have seen the autocast of the call that failed.
        forced.autocast = "" if forced.autocast else None
        outputs = self.original(module, *arguments[0], **arguments[1])
        faults.note(f"`precision: {self.name}` was not applied, as the model fails in it: {reason}")
        leave("autocast", f"the model fails with it ({reason})")
        return outputs

    def cast(self, values: Any, old: Any, new: Any) -> Any:
        """Converts the tensors of one type, wherever they are in `values`."""
        torch = self.torch

        def matches(item: Any) -> bool:
            if isinstance(item, torch.Tensor):
                return bool(item.dtype == old)
            # These are changed in place, which is safe only for the results of a module.
            return new == torch.float32 and (
                isinstance(item, torch.distributions.Distribution)
                or (hasattr(type(item), "__dataclass_fields__") and hasattr(item, "__dict__"))
            )

        def convert(item: Any) -> Any:
            if isinstance(item, torch.Tensor):
                return item.to(new)
            for name, field in list(item.__dict__.items()):
                object.__setattr__(item, name, map_nested(field, matches, convert))
            return item

        return map_nested(values, matches, convert)


class _Float(_Precision):
    name = "float"

    def call_outermost(self, module: Any, arguments: Arguments, weight: Any) -> Any:
        kind = weight.device.type
        if kind not in ("cpu", "cuda") or not self.torch.is_autocast_enabled(kind):
            return self.call_inner(module, arguments)
        if weight.dtype == self.torch.float32:
            arguments = self.cast(arguments, self.torch.get_autocast_dtype(kind), weight.dtype)
        forced.autocast = ""
        with self.torch.autocast(kind, enabled=False):
            return self.call_inner(module, arguments)


class _Mixed(_Precision):
    """Uses only bfloat16, since float16 needs loss scaling, which a plain loop does not have."""

    name = "mixed"

    def __init__(self, torch: Any) -> None:
        super().__init__(torch)
        self._cpu_has_bfloat16 = cpu_has_bfloat16()
        self._wants_float16 = asked("autocast") == "fp16"

    def call_outermost(self, module: Any, arguments: Arguments, weight: Any) -> Any:
        torch, kind = self.torch, weight.device.type
        if kind not in ("cpu", "cuda") or weight.dtype != torch.float32:
            return self.call_inner(module, arguments)
        if torch.is_autocast_enabled(kind):
            outputs = self.call_inner(module, arguments)
            if trainers.state.added_autocast:
                return self.cast(outputs, torch.get_autocast_dtype(kind), torch.float32)
            return outputs
        if self._wants_float16 or not self._has_bfloat16(module, weight.device):
            if not torch.compiler.is_compiling():
                leave("autocast", "float16 needs loss scaling, which this loop does not have")
            return self.call_inner(module, arguments)
        forced.autocast = "bfloat16"
        with torch.autocast(kind, dtype=torch.bfloat16):
            outputs = self.call_inner(module, arguments)
        return self.cast(outputs, torch.bfloat16, torch.float32)

    def _has_bfloat16(self, module: Any, device: Any) -> bool:
        if device.type == "cpu":
            return self._cpu_has_bfloat16
        if isinstance(module, self.torch.nn.DataParallel) and len(module.device_ids) > 1:
            return False  # Its threads would take autocast's default, which is float16.
        if self.torch.cuda.get_device_properties(device).major >= BFLOAT16_CAPABILITY:
            return True
        if not self.torch.compiler.is_compiling():
            faults.note("this GPU has no bfloat16, so `precision: mixed` is left to the script")
        return False


class _Double(_Precision):
    """Widens each weight as it is made, so that optimizers, DDP and copies never see it change."""

    name = "double"

    def __init__(self, torch: Any) -> None:
        super().__init__(torch)
        self._widened: MutableMapping[int, Any] = WeakValueDictionary()
        modules = torch.nn.modules.module
        modules.register_module_parameter_registration_hook(self._widen)
        modules.register_module_buffer_registration_hook(self._widen)

    def _widen(self, module: Any, name: str, tensor: Any) -> Any:
        torch = self.torch
        if self.withdrawn or tensor is None or tensor.dtype != torch.float32:
            return None
        # The compiler keeps the constants of its graphs in modules.
        if torch.compiler.is_compiling() or isinstance(module, torch.fx.GraphModule):
            return None
        self._widened[id(module)] = module
        if not isinstance(tensor, torch.nn.Parameter):
            return tensor.double()
        tensor.data = tensor.data.double()
        return None

    def withdraw(self) -> None:
        super().withdraw()
        for module in list(self._widened.values()):
            module.float()

    def first_weight(self, module: Any) -> Any:
        for weight in module.parameters():
            return weight
        if isinstance(module, self.torch.fx.GraphModule):
            return None  # The compiler's own graphs have constants, and must not be changed.
        for buffer in module.buffers():  # Such as the class weights of a loss.
            return buffer
        return None

    def call_outermost(self, module: Any, arguments: Arguments, weight: Any) -> Any:
        single, double = self.torch.float32, self.torch.float64
        if weight.is_floating_point() and weight.dtype != double:
            return self.call_inner(module, arguments)
        args, kwargs = self.cast(arguments, single, double)
        outputs = self.original(module, *args, **kwargs)
        script_uses_double = self.torch.get_default_dtype() == double or has_nested(
            arguments, lambda item: isinstance(item, self.torch.Tensor) and item.dtype == double
        )
        return outputs if script_uses_double else self.cast(outputs, double, single)

    def call_inner(self, module: Any, arguments: Arguments) -> Any:
        """Also widens what the forward pass makes in float32, such as an LSTM's first state."""
        for weight in module._parameters.values():
            if weight is not None and weight.dtype == self.torch.float64:
                arguments = self.cast(arguments, self.torch.float32, self.torch.float64)
            break
        return self.original(module, *arguments[0], **arguments[1])
