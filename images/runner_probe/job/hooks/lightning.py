"""The hook for Lightning: its plan, epochs and validation. The hook for torch sees its steps."""

import functools
import math
from typing import Any, Dict, List, NamedTuple, Optional, Sequence

from runner_probe.job import channel
from runner_probe.job.hooks.torch import checkpoints
from runner_probe.job.imports import after_import
from runner_probe.job.inferred import as_saving, as_validation, training_by
from runner_probe.job.inferred.sources import Trainer
from runner_probe.job.training import Interval, Plan


def install() -> None:
    for package in ("lightning.pytorch", "pytorch_lightning"):
        after_import(package + ".loops.fit_loop", _wrap_fit_loop)
        after_import(package + ".loops.evaluation_loop", _wrap_evaluation_loop)
        after_import(package + ".trainer.trainer", _wrap_trainer)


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


def _wrap_trainer(module: Any) -> None:
    save = module.Trainer.save_checkpoint
    module.Trainer.save_checkpoint = as_saving(save, lambda _, filepath, *__, **___: filepath)


def _metrics(results: Any) -> Dict[str, float]:
    return channel.numbers({name: value for each in results for name, value in each.items()})


class _Position(NamedTuple):
    epochs: int
    batches: int
    updates: int
    """It does not count the update that is running."""


class _Lightning(Trainer):
    name = "lightning"

    def __init__(self, trainer: Any, package: str) -> None:
        self._trainer, self.package = trainer, package
        self._first: Optional[_Position] = None
        self._batches_in_step, self._updates_in_step = 1.0, 1.0

    def plan(self) -> Plan:
        trainer = self._trainer
        if self._first is None:
            self._first = self._position()
            self._batches_in_step = trainer.accumulate_grad_batches
            self._updates_in_step = len(trainer.optimizers)
        steps = _count(trainer.num_training_batches / self._batches_in_step)
        epochs = _count((trainer.max_epochs or 0) - self._first.epochs)
        total = epochs * steps if epochs and steps else None
        # With several optimizers, `max_steps` counts the updates of each.
        limit = _count((trainer.max_steps - self._first.updates) / self._updates_in_step)
        if limit and (total is None or limit < total):
            total, epochs = limit, steps and math.ceil(limit / steps)
        return Plan(epochs, steps, total_steps=total)

    def revise_plan(self, steps_done: int) -> bool:
        """With manual optimization, only the steps so far tell how many batches make one."""
        first, now = self._first, self._position()
        if self._trainer.lightning_module.automatic_optimization or first is None:
            return False
        if now.batches == first.batches or now.updates == first.updates or steps_done < 2:
            return False
        self._batches_in_step = (now.batches - first.batches) / (steps_done - 1)
        self._updates_in_step = (now.updates + 1 - first.updates) / steps_done
        return True

    def _position(self) -> _Position:
        trainer = self._trainer
        return _Position(
            trainer.current_epoch, trainer.fit_loop.total_batch_idx, trainer.global_step
        )

    def epoch(self) -> int:
        return int(self._trainer.current_epoch)

    def caveats(self) -> Sequence[str]:
        trainer = self._trainer
        has_timer = any(type(each).__name__ == "Timer" for each in trainer.callbacks)
        found = ["early-stopping"] if trainer.early_stopping_callbacks or has_timer else []
        hooks = (each.on_train_epoch_end for each in (trainer.lightning_module, *trainer.callbacks))
        is_own = any(not hook.__module__.startswith(self.package) for hook in hooks)
        return [*found, "callbacks"] if is_own else found

    def validation_interval(self) -> Optional[Interval]:
        trainer = self._trainer
        if not trainer.enable_validation or set(self.validation_batches()) == {0}:
            return None
        batches, in_epoch = trainer.val_check_batch, trainer.num_training_batches
        epochs = trainer.check_val_every_n_epoch
        if not _count(batches or 0):  # It is a time, or the end of an epoch of unknown length.
            return Interval(math.inf, "val_check_interval")
        if not epochs or not _count(in_epoch):
            return Interval(batches / self._batches_in_step, "val_check_interval")
        steps = epochs * math.ceil(in_epoch / self._batches_in_step)
        setting = "check_val_every_n_epoch" if batches == in_epoch else "val_check_interval"
        return Interval(steps / (in_epoch // batches), setting)

    def saving_interval(self) -> Optional[Interval]:
        in_epoch, found = self.plan().steps, []
        for each in self._trainer.checkpoint_callbacks:
            if getattr(each, "save_top_k", 0) or getattr(each, "save_last", False):
                found.append(each._every_n_train_steps or each.every_n_epochs * (in_epoch or 0))
        steps = min(filter(None, found), default=None)
        return Interval(steps, "ModelCheckpoint") if steps else None

    def validation_batches(self) -> List[Optional[int]]:
        loop = self._trainer.fit_loop.epoch_loop.val_loop
        return [count and _count(count) for count in loop.max_batches] or [None]

    def validate(self) -> None:
        trainer = self._trainer
        trainer.callbacks, trainer.loggers, trainer.validating = [], [], True
        trainer.fit_loop.epoch_loop.val_loop.run()

    def time_saving(self) -> float:
        trainer = self._trainer
        return checkpoints.time_state(trainer.lightning_module.parameters(), trainer.optimizers)


def _count(value: float) -> Optional[int]:
    """Lightning says "no limit" with -1 or with infinity."""
    return math.ceil(value) if 0 < value < channel.MAX_COUNT else None
