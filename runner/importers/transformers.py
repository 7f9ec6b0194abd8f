"""Reads `train_runtime` from Transformers' Trainer: its console log, its state or its results.

All three are series of records of the same keys, as JSON, as Python prints a dict, or as
`key = value` lines. They time the whole training, and no single epoch or step.
"""

import re
from dataclasses import dataclass, field

from runner.durations import Duration, read_duration
from runner.importers.reading import LogFormat, Origin, ReadFit

_KEYS = "epoch|loss|step|global_step|train_(?:loss|runtime|s[a-z]+_per_second)"
_TOKEN = re.compile(
    rf"(?<![\w/])(?P<key>{_KEYS})\\?['\"]? *[:=] *\\?['\"]?"
    r"(?P<value>(?:\d+ days?, )?\d[\d.:]{0,40}(?:e[-+]?\d{1,3})?)|[{}]|\*{5}"
)
_RESUMED = re.compile(r"(?:Continuing|Resuming) training from (?:checkpoint|epoch|global step)")
_MAX_RECORDS = 1_000_000  # A judgement, which bounds the memory that one file can take.


@dataclass
class _Training:
    """What a log tells of one call of `train`, before the summary that ends it."""

    steps: int | None = None
    resumed: bool = False
    epochs: list[float] = field(default_factory=list)
    """The fractional epoch of each logged loss."""
    loss_sum: float = 0.0
    """The sum of the losses of all steps up to `logged_step`."""
    logged_step: float = 0.0


class TransformersReader:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._record: dict[str, Duration] = {}
        self._line = 0
        self._training = _Training()
        self._fits: list[ReadFit] = []
        self._is_state = False
        self._resumed_line: int | None = None

    def feed(self, line: int, text: str) -> None:
        self._is_state |= '"log_history"' in text
        self._training.resumed |= bool(_RESUMED.search(text))
        for token in _TOKEN.finditer(text):
            if not token["key"] or token["key"] in self._record:
                self._end_record()
            if token["key"] and (value := read_duration(token["value"])):
                self._record[token["key"]], self._line = value, line

    def _end_record(self) -> None:
        runtime = self._record.get("train_runtime")
        values = {key: value.seconds for key, value in self._record.items()}
        self._record, training = {}, self._training
        if 0 < values.get("global_step", 0) < 1e15:
            training.steps = int(values["global_step"])
        if runtime and "train_samples_per_second" in values:
            self._add_summary(runtime, values)
        elif "loss" in values and "epoch" in values and len(training.epochs) < _MAX_RECORDS:
            training.epochs.append(values["epoch"])
            if "step" in values:
                training.loss_sum += values["loss"] * (values["step"] - training.logged_step)
                training.logged_step = values["step"]

    def _add_summary(self, runtime: Duration, values: dict[str, float]) -> None:
        training, self._training = self._training, _Training()
        steps = int(values["step"]) if 0 < values.get("step", 0) < 1e15 else training.steps
        if _was_resumed(training, steps, runtime, values) or (self._is_state and self._fits):
            self._resumed_line = self._line
        if _starts_late(training.epochs):
            self._origin.warn(
                f"the log starts at epoch {training.epochs[0]:g}. If the training was resumed "
                "there, its time covers only the rest"
            )
        epochs = values.get("epoch")
        fit = ReadFit(*runtime, epochs, steps, values.get("train_loss"))
        last = self._fits[-1] if self._fits and not training.epochs else None
        # A script prints the same summary up to three times, each with its own rounding.
        if (
            last
            and abs(last.seconds - fit.seconds) <= last.resolution_seconds + fit.resolution_seconds
        ):
            finer = min(last, fit, key=lambda each: each.resolution_seconds)
            self._fits[-1] = finer._replace(steps=last.steps or steps)
        elif len(self._fits) < _MAX_RECORDS:
            self._fits.append(fit)

    def finish(self) -> list[ReadFit]:
        self._end_record()
        if self._is_state and not self._fits:
            raise self._origin.error(
                "this state of Transformers' Trainer has no `train_runtime`, as in any checkpoint",
                "Import the state or the results that were saved after training, or its output.",
            )
        if self._resumed_line:
            raise self._origin.error(
                "the training seems to have been resumed, so `train_runtime` is only its last part",
                "Import a run that was not resumed, or the sum of its parts as a total.",
                self._resumed_line,
            )
        for fit in self._fits:
            if not 0 < fit.seconds < 1e9 or max(fit.resolution_seconds, fit.epochs or 0) > 1e9:
                raise self._origin.error("`train_runtime` or `epoch` is beyond any real training")
        return self._fits


def _was_resumed(
    training: _Training, steps: int | None, runtime: Duration, values: dict[str, float]
) -> bool:
    """True if the summary covers fewer steps than the training has. The margins are judgements."""
    # Recent versions count only the steps of this call in the rate.
    rate = values.get("train_steps_per_second")
    if steps and rate and (rate + 0.001) * runtime.seconds < 0.98 * steps:
        return True
    # Older ones divide the losses of this call by all steps, which makes the mean too low.
    if steps and values.get("train_loss", float("inf")) * steps < 0.9 * training.loss_sum:
        return True
    return training.resumed


def _starts_late(epochs: list[float]) -> bool:
    """True if the first logged loss comes much later than the spacing of the others implies."""
    if len(epochs) < 2:
        return False
    spacing = (epochs[-1] - epochs[0]) / (len(epochs) - 1)
    return epochs[0] > 2 * spacing + 0.02  # Many versions round the epoch to two decimals.


_WANTED = (
    r"""[{}]|"(?:epoch|loss|step|log_history)|global_step|train_|epoch +=|\*{5}|ing training"""
)
FORMAT = LogFormat("Transformers", _WANTED, TransformersReader)
