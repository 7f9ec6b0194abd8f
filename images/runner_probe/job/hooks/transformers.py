"""The hook for Transformers' Trainer: its plan, epochs and evaluation.

The hook for torch sees its steps.
"""

import functools
import math
import sys
from typing import Any, Dict, List, Optional, Sequence, Sized

from runner_probe.job import channel
from runner_probe.job.hooks.torch import checkpoints
from runner_probe.job.imports import after_import
from runner_probe.job.inferred import as_saving, as_validation, training_by
from runner_probe.job.inferred.sources import Trainer
from runner_probe.job.training import Interval, Plan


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
    module.Trainer._save_checkpoint = as_saving(module.Trainer._save_checkpoint, _checkpoint_place)


def _checkpoint_place(trainer: Any, *_: Any, **__: Any) -> str:
    args = trainer.args
    is_pushed = args.push_to_hub and args.hub_strategy != "end"
    return f"hf://{trainer.hub_model_id}" if is_pushed else str(args.output_dir)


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

    def caveats(self) -> Sequence[str]:
        callbacks = self._trainer.callback_handler.callbacks
        stops = any(type(each).__name__ == "EarlyStoppingCallback" for each in callbacks)
        is_own = any(not x.on_epoch_end.__module__.startswith(self.package) for x in callbacks)
        return ["early-stopping"] * stops + ["callbacks"] * is_own

    def validation_interval(self) -> Optional[Interval]:
        args = self._trainer.args
        strategy = getattr(args, "eval_strategy", None) or args.evaluation_strategy
        return self._interval(strategy, "eval", _evaluates_at_end())

    def saving_interval(self) -> Optional[Interval]:
        return self._interval(self._trainer.args.save_strategy, "save", at_end=True)

    def validation_batches(self) -> List[Optional[int]]:
        trainer = self._trainer
        names = trainer.eval_dataset if isinstance(trainer.eval_dataset, dict) else [None]
        loaders = map(trainer.get_eval_dataloader, names)
        return [len(each) if isinstance(each.dataset, Sized) else None for each in loaders]

    def validate(self) -> None:
        self._trainer.callback_handler.callbacks = []
        self._trainer.evaluate()

    def time_saving(self) -> float:
        trainer = self._trainer
        weights = list(trainer.model.parameters())
        if hasattr(trainer.model, "peft_config"):  # Only the adapters are saved.
            weights = [weight for weight in weights if weight.requires_grad]
        only_model = getattr(trainer.args, "save_only_model", False)
        return checkpoints.time_state(weights, [] if only_model else [trainer.optimizer])

    def _interval(self, strategy: str, prefix: str, at_end: bool) -> Optional[Interval]:
        if strategy == "steps":
            return Interval(
                getattr(self._trainer.state, prefix + "_steps"), prefix + "_steps", at_end
            )
        if strategy == "epoch":
            return Interval(self.plan().steps or math.inf, prefix + "_strategy", at_end=True)
        return None


def _evaluates_at_end() -> bool:
    """Since version 5, an evaluation that goes by steps also follows the last step."""
    return int(sys.modules["transformers"].__version__.partition(".")[0]) >= 5
