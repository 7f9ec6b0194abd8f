"""The hook for Transformers' Trainer: its plan, epochs and evaluation.

The hook for torch sees its steps.
"""

import functools
import math
from typing import Any, Dict, Sized

from runner_probe.job import channel
from runner_probe.job.imports import after_import
from runner_probe.job.inferred import as_validation, training_by
from runner_probe.job.inferred.sources import Trainer
from runner_probe.job.training import Plan


def install() -> None:
    after_import("transformers.trainer", _wrap_trainer)


def _wrap_trainer(module: Any) -> None:
    # This runs once for each attempt, where `train` tries smaller batches or several settings.
    train, begin_epoch = module.Trainer._inner_training_loop, module.CallbackHandler.on_epoch_begin

    @functools.wraps(train)
    def timed_train(trainer: Any, *args: Any, **kwargs: Any) -> Any:
        with training_by(_Transformers(trainer)):
            return train(trainer, *args, **kwargs)

    @functools.wraps(begin_epoch)
    def counted_epoch(callbacks: Any, *args: Any, **kwargs: Any) -> Any:
        callbacks._runner_probe_epoch = getattr(callbacks, "_runner_probe_epoch", 0) + 1
        return begin_epoch(callbacks, *args, **kwargs)

    module.Trainer._inner_training_loop = timed_train
    module.CallbackHandler.on_epoch_begin = counted_epoch
    module.Trainer.evaluate = as_validation(module.Trainer.evaluate, _metrics)


def _metrics(result: Dict[str, Any]) -> Dict[str, float]:
    """Returns the evaluation's own metrics, without its timings."""
    timings = ("epoch", "_runtime", "_per_second", "_time")
    return channel.numbers({name: x for name, x in result.items() if not name.endswith(timings)})


class _Transformers(Trainer):
    name = package = "transformers"

    def __init__(self, trainer: Any) -> None:
        self._trainer = trainer

    def plan(self) -> Plan:
        trainer = self._trainer
        total = trainer.state.max_steps - trainer.state.global_step
        loader, batch_size = trainer.callback_handler.train_dataloader, trainer._train_batch_size
        if not isinstance(getattr(loader, "dataset", None), Sized):
            return Plan(batch_size=batch_size, total_steps=total)
        steps = math.ceil(len(loader) / trainer.args.gradient_accumulation_steps)
        return Plan(math.ceil(total / steps), steps, batch_size, total_steps=total)

    def epoch(self) -> int:
        return int(self._trainer.callback_handler._runner_probe_epoch)
