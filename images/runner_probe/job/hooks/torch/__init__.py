"""The hook for PyTorch: sees optimizers, backward passes, data loaders and calls of the model.

Lightning, Transformers and Accelerate use all these, so their steps are seen here too.
"""

import functools
import sys
from typing import Any, Callable

from runner_probe.job.faults import attempt
from runner_probe.job.hooks.torch import compiler, loaders, modes, modules, optimizers
from runner_probe.job.imports import after_import
from runner_probe.job.inferred import begin_saving


def install() -> None:
    after_import("torch", _wrap_torch)
    after_import("torch._dynamo", _wrap_compiler)


def _wrap_torch(torch: Any) -> None:
    if not hasattr(torch, "optim"):  # A module of the user's own.
        return
    compiler.install(torch)
    for part in (optimizers, loaders):
        attempt(part.install, torch)
    save = torch.save

    @functools.wraps(save)
    def save_between_steps(*args: Any, **kwargs: Any) -> Any:
        if compiler.is_tracing():
            return save(*args, **kwargs)
        compiler.observe(begin_saving, args[1] if args[1:] else kwargs.get("f"))
        return save(*args, **kwargs)

    # Pickle finds a function by its name, and the original keeps the one in `torch.serialization`.
    save_between_steps.__module__ = "torch"
    torch.save = compiler.never_compiled(save_between_steps)


def _wrap_compiler(dynamo: Any) -> None:
    def without_probe(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def use_compiler(*args: Any, **kwargs: Any) -> Any:
            if not compiler.is_used:
                attempt(compiler.begin_use, dynamo)
                attempt(modules.watch_only_compiled, sys.modules["torch._dynamo.eval_frame"])
                attempt(modes.install, sys.modules["torch"].nn.Module)
            return function(*args, **kwargs)

        return use_compiler

    dynamo.optimize = without_probe(dynamo.optimize)
    # A strict `torch.export` starts the compiler's tracer without `optimize`.
    tracer = sys.modules["torch._dynamo.symbolic_convert"].InstructionTranslator
    tracer.__init__ = without_probe(tracer.__init__)
