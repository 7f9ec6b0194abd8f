"""Applies `fused_optimizer` to torch's Adam, AdamW and SGD.

It is turned on inside the first step, when the weights are on their device and have gradients.
A GradScaler then still unscales them itself, which Lightning needs in order to clip them.
"""

import functools
from typing import Any, Dict, List, Optional
from weakref import WeakSet

from runner_probe.job import faults
from runner_probe.job.imports import after_import
from runner_probe.job.settings.shared import asked, edit_arguments, leave

_CLASSES = ("Adam", "AdamW", "SGD")


def apply() -> None:
    after_import("torch", _install)


def is_fused(torch: Any, optimizer: Any) -> Optional[bool]:
    """Returns None for an optimizer that has no fused kernel."""
    kinds: Any = tuple(getattr(torch.optim, name) for name in _CLASSES)
    if not isinstance(optimizer, kinds):
        return None
    return all(group.get("fused") for group in optimizer.param_groups)


def _install(torch: Any) -> None:
    if torch.__version__ < "2.4":  # It is the first with all these kernels on the CPU too.
        leave("fused_optimizer", "it needs torch 2.4")
        return
    for owner in (getattr(torch.optim, name) for name in _CLASSES):
        if not asked("fused_optimizer"):
            edit_arguments(owner, "__init__", lambda arguments: arguments.update(fused=None))
        elif "_init_group" in vars(owner):
            _wrap(torch, owner)


def _wrap(torch: Any, owner: Any) -> None:
    original = owner._init_group
    refused: Any = WeakSet()

    def fuse(optimizer: Any, group: Dict[str, Any]) -> None:
        if optimizer in refused:
            return
        refused.add(optimizer)
        reason = _why_not(torch, optimizer, group)
        if reason:
            leave("fused_optimizer", reason)
            return
        for weight in group["params"]:
            state = optimizer.state.get(weight, {})
            if "step" in state:  # A checkpoint of an unfused optimizer has it on the CPU.
                state["step"] = state["step"].to(weight.device, torch.float32)
        group.update(fused=True, foreach=None)
        refused.remove(optimizer)

    @functools.wraps(original)
    def init_group(self: Any, group: Dict[str, Any], *args: Any, **kwargs: Any) -> Any:
        if not group.get("fused") and not torch.compiler.is_compiling():
            faults.attempt(fuse, self, group)
        return original(self, group, *args, **kwargs)

    owner._init_group = init_group


def _why_not(torch: Any, optimizer: Any, group: Dict[str, Any]) -> Optional[str]:
    weights: List[Any] = [weight for weight in group["params"] if weight.requires_grad]
    if group.get("differentiable"):
        return "the optimizer is differentiable"
    if not all(x.is_floating_point() and x.device.type in ("cpu", "cuda") for x in weights):
        return "some weights are not real numbers on a CPU or a GPU"
    if any(weight.grad is not None and weight.grad.is_sparse for weight in weights):
        return "some gradients are sparse"
    # SGD's kernel starts the momentum of all its weights at once, or of none.
    if group.get("momentum") and any(weight.grad is None for weight in weights):
        return "some weights have no gradient in the first step, which fused SGD needs"
    for weight in weights:
        others = [weight.grad, *optimizer.state.get(weight, {}).values()]
        alike = [x for x in others if isinstance(x, torch.Tensor) and x.shape == weight.shape]
        if len({_layout(x) for x in (torch.empty_like(weight, device="meta"), weight, *alike)}) > 1:
            return "some weights differ in their layout from their gradients or their state"
    return None


def _layout(tensor: Any) -> Any:
    return tuple(stride for size, stride in zip(tensor.shape, tensor.stride()) if size > 1)
