"""Reads a log in which each epoch draws a bar with its number, and perhaps validation bars."""

import re
from dataclasses import dataclass, field

from runner.durations import Duration, as_clock
from runner.importers.bars.lines import Bar, parse_bars
from runner.importers.clocks import is_running_total
from runner.importers.reading import MAX_EPOCHS, FitCounter, LogFormat, Origin, ReadEpoch, quoted

_ULTRALYTICS_TOTAL = re.compile(r"(\d{1,9}) epochs completed in (\d{1,9}\.\d{3}) hours")
_LIGHTNING_LABEL = re.compile(r"Epoch \d+$")
_IMPORT_THE_TOTAL = "Import the job's total time."
_MAX_OTHER_BARS = 100  # A judgement: it bounds the memory of one epoch.
# A judgement: above this share of the time, work that no bar shows can change a speedup.
_NOTABLE_SHARE = 0.05


@dataclass
class _Epoch:
    number: int
    planned: int | None
    training: Bar
    """The latest drawing of the epoch's own bar."""
    others: dict[int, Bar] = field(default_factory=dict)
    """The latest drawing of each validation bar that follows it, by the bar's total."""


class BarReader:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._epochs: list[_Epoch] = []
        self._ended = False
        self._empty_bar_line: int | None = None
        self._uncounted: Bar | None = None
        """A finished bar since the last epoch's that is neither an epoch nor its validation."""
        self._totals: list[tuple[int, float]] = []

    def feed(self, line: int, text: str) -> None:
        if total := _ULTRALYTICS_TOTAL.search(text):
            self._totals.append((int(total[1]), float(total[2]) * 3600))
            self._ended = True  # The best weights are validated once more after this.
        for bar in parse_bars(line, text):
            if not bar.done or not bar.total:
                self._empty_bar_line = self._empty_bar_line or (line if bar.epoch else None)
            elif bar.epoch and not bar.validates:
                self._add_training(bar, *bar.epoch)
            elif self._epochs and not self._ended:
                self._add_other(bar, self._epochs[-1])

    def _add_training(self, bar: Bar, number: int, planned: int | None) -> None:
        last = self._epochs[-1] if self._epochs and not self._ended else None
        if last and (last.number, last.planned) == (number, planned):
            if bar.total != last.training.total and last.training.finished:
                return self._add_other(bar, last, named=True)
            if _is_redraw(last.training, bar):
                if bar.time.seconds > last.training.time.seconds:
                    last.others.clear()  # Lightning's bar runs on through the validation.
                last.training = bar
                return None
        if other := self._uncounted:
            name = f"the bar {quoted(other.label)}" if other.label else "a bar with no name"
            self._origin.warn_once(f"{name} between the epochs is not counted", other.line)
        if len(self._epochs) > MAX_EPOCHS:
            raise self._origin.error(f"there are more than {MAX_EPOCHS:,} epochs", line=bar.line)
        self._epochs.append(_Epoch(number, planned, bar))
        self._ended, self._uncounted = False, None
        return None

    def _add_other(self, bar: Bar, epoch: _Epoch, named: bool = False) -> None:
        before = epoch.others.get(bar.total)
        is_new = before is None or not before.finished or _is_redraw(before, bar)
        if (named or bar.validates) and is_new and len(epoch.others) < _MAX_OTHER_BARS:
            epoch.others[bar.total] = bar
        elif bar.finished and bar.elapsed.seconds:
            self._uncounted = bar

    def finish(self) -> list[ReadEpoch]:
        finished = [epoch for epoch in self._epochs if epoch.training.finished]
        if not finished:
            if line := self._epochs[0].training.line if self._epochs else self._empty_bar_line:
                raise self._origin.error(
                    "no epochs found: no epoch's progress bar reaches its end",
                    "Save all of the job's output. A notebook does not save a widget's bar.",
                    line,
                )
            return []
        self._refuse_one_bar_for_all_epochs(finished)
        counter, offset = FitCounter(self._origin), any(e.number == 0 for e in self._epochs)
        validated: set[int] = set()
        epochs: list[ReadEpoch] = []
        for epoch, following in zip(self._epochs, [*self._epochs[1:], None], strict=True):
            bar = epoch.training
            fit = counter.count_epoch(epoch.number + offset, epoch.planned, bar.line)
            if not bar.finished:
                self._origin.warn(f"epoch {epoch.number} did not finish: not counted", bar.line)
                continue
            others = list(epoch.others.values())
            if following and following.number > epoch.number:
                validated.update(epoch.others)
            elif epochs:  # After a fit's last epoch, a bar that is new is the final test.
                others = [other for other in others if other.total in validated]
            else:
                others = [other for other in others[:1] if "test" not in other.label.lower()]
            seconds, resolution = self._time_of(epoch, others)
            steps = bar.total if bar.counts_steps else None
            epochs.append(ReadEpoch(seconds, fit, steps, bar.loss, resolution))
        if is_running_total([epoch.training.elapsed.seconds for epoch in finished]):
            raise self._origin.error(
                "the bars' times only grow, as if their clock ran on from one epoch to the next",
                _IMPORT_THE_TOTAL,
                finished[0].training.line,
            )
        self._compare_with_totals(epochs)
        return epochs

    def _time_of(self, epoch: _Epoch, others: list[Bar]) -> Duration:
        line = epoch.training.line
        if not all(other.finished for other in others):
            self._origin.warn_once("a validation bar does not reach its end: not counted", line)
        times = [bar.time for bar in (epoch.training, *others) if bar.finished]
        if not times[0].seconds:
            raise self._origin.error(
                f"the bar of epoch {epoch.number} shows no time above 0", _IMPORT_THE_TOTAL, line
            )
        if epoch.training.style == "rich" and not others:
            self._origin.warn_once("Lightning's Rich bar leaves out an epoch's validation", line)
        seconds, resolution = (round(sum(values), 9) for values in zip(*times, strict=True))
        return Duration(self._origin.checked_seconds(seconds, line), resolution)

    def _refuse_one_bar_for_all_epochs(self, finished: list[_Epoch]) -> None:
        """Refuses a bar that spans the training and is only labelled with the current epoch."""
        last_time = as_clock(finished[-1].training.elapsed.seconds)
        for before, epoch in zip([None, *self._epochs], self._epochs, strict=False):
            bar = epoch.training
            if before:
                earlier = before.training
                spans = (
                    epoch.number > before.number
                    and earlier.total == bar.total
                    and earlier.done < bar.done
                    and earlier.elapsed.seconds <= bar.elapsed.seconds
                    and not earlier.finished
                    and len(finished) < len(self._epochs) / 2 + 1
                )
            else:
                # Lightning draws each epoch over the last, so a paste may hold only one.
                one_epoch = _LIGHTNING_LABEL.search(bar.label)
                counts_epochs = bar.total - epoch.number in (0, 1)
                alone = len(self._epochs) == 1 and epoch.number > 1
                spans = alone and (counts_epochs or not one_epoch)
            if spans and not bar.from_trainer:
                raise self._origin.error(
                    f"cannot tell if this bar times epoch {epoch.number} or all epochs up to it",
                    f"If it times all, import its last time as a total: {last_time}",
                    bar.line,
                )

    def _compare_with_totals(self, epochs: list[ReadEpoch]) -> None:
        """Warns if Ultralytics' own total, in thousandths of an hour, is far from the bars'."""
        in_bars = sum(epoch.seconds for epoch in epochs)
        stated = sum(seconds for _, seconds in self._totals)
        if self._totals and abs(stated - in_bars) > _NOTABLE_SHARE * stated + 3.6:
            self._origin.warn(
                f"the bars of {len(epochs)} epochs add up to {as_clock(in_bars)}, but the log says "
                f"{as_clock(stated)} for {sum(count for count, _ in self._totals)}. "
                "Ultralytics' results.csv also has the time between the bars"
            )


def _is_redraw(before: Bar, after: Bar) -> bool:
    """True if `after` is the same bar, drawn later, and not the same epoch of another run."""
    if after.done < before.done or after.elapsed.seconds < before.elapsed.seconds:
        return False
    if before.version and after.version and before.version != after.version:
        return False
    if before.done < before.total or after.line == before.line:
        return True
    # A full bar is drawn again as it closes, and by Lightning after the validation.
    closes = after.elapsed.seconds <= before.elapsed.seconds + 1
    return closes or bool(_LIGHTNING_LABEL.search(after.label))


FORMAT = LogFormat("tqdm, Lightning, Ultralytics", r"%|it/s|epochs completed in", BarReader)
