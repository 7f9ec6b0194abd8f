"""The hook for Lightning: its plan, epochs and validation. The hook for torch sees its steps."""

import functools
import math
from typing import Any, Dict, Optional

from runner_probe.job import channel
from runner_probe.job.imports import after_import
from runner_probe.job.inferred import as_validation, training_by
from runner_probe.job.inferred.sources import Trainer
from runner_probe.job.training import Plan


def install() -> None:
    for package in ("lightning.pytorch", "pytorch_lightning"):
        after_import(package + ".loops.fit_loop", _wrap_fit_loop)
        after_import(package + ".loops.evaluation_loop", _wrap_evaluation_loop)


def _wrap_fit_loop(module: Any) -> None:
    # Not `Trainer.fit`, since under `ddp_spawn` that returns in another process than it trains in.
    if not hasattr(module, "_FitLoop"):  # Lightning 1 is timed as a plain loop.
        return
    run, package = module._FitLoop.run, module.__name__.partition(".")[0]

    @functools.wraps(run)
    def timed_run(loop: Any) -> Any:
        with training_by(_Lightning(loop.trainer, package)):
            return run(loop)

    module._FitLoop.run = timed_run


def _wrap_evaluation_loop(module: Any) -> None:
    module._EvaluationLoop.run = as_validation(module._EvaluationLoop.run, _metrics)


def _metrics(results: Any) -> Dict[str, float]:
    return channel.numbers({name: value for each in results for name, value in each.items()})


class _Lightning(Trainer):
    name = "lightning"

    def __init__(self, trainer: Any, package: str) -> None:
        self._trainer, self.package = trainer, package

    def plan(self) -> Plan:
        trainer = self._trainer
        steps = _count(trainer.num_training_batches / trainer.accumulate_grad_batches)
        epochs = _count((trainer.max_epochs or 0) - trainer.current_epoch)
        total = epochs * steps if epochs and steps else None
        # With several optimizers, `max_steps` counts the updates of each.
        limit = _count((trainer.max_steps - trainer.global_step) / len(trainer.optimizers))
        if limit and (total is None or limit < total):
            total, epochs = limit, steps and math.ceil(limit / steps)
        return Plan(epochs, steps, total_steps=total)

    def epoch(self) -> int:
        return int(self._trainer.current_epoch)


def _count(value: float) -> Optional[int]:
    """Lightning says "no limit" with -1 or with infinity."""
    return math.ceil(value) if 0 < value < channel.MAX_COUNT else None
