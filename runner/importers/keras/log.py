"""Reads Keras's console output, where each epoch is an `Epoch i/N` header and then a result."""

import re

from runner.importers.keras.epoch import EpochBars, epoch_time
from runner.importers.keras.lines import Drawing, Header, parse_line
from runner.importers.reading import FitCounter, LogFormat, Origin, ReadEpoch

_SAMPLE_COUNT = re.compile(r"Train on (\d{1,12}) samples")
_NO_HEADER = "an epoch with no `Epoch i/N` header of its own is not counted"
_HEADERLESS = "`fit` prints no `Epoch i/N` header for a single epoch, so it looks like `evaluate`."


class KerasReader:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._fits = FitCounter(origin)
        self._epochs: list[ReadEpoch] = []
        self._current: EpochBars | None = None
        self._samples: int | None = None
        self._next_samples: int | None = None
        self._first_header_line: int | None = None
        self._stray_bar_line: int | None = None
        self._before_headers: Drawing | None = None
        """The last finished bar above the first header, until that header's epoch has ended."""

    def feed(self, line: int, text: str) -> None:
        if "Train on " in text:
            self._next_samples = int(found[1]) if (found := _SAMPLE_COUNT.search(text)) else None
        if self._current and "ran out of data" in text:
            self._current.ran_out_of_data = True
        for item in parse_line(line, text):
            if isinstance(item, Header):
                self._begin_epoch(item, line)
            elif self._current:
                self._current.add(item)
            elif item.full and item.has_metrics and not item.eta:
                self._stray_bar_line = self._stray_bar_line or line
                self._keep_bar_before_headers(item)

    def finish(self) -> list[ReadEpoch]:
        if self._current:
            self._end_epoch(self._current, self._current.result(fit_goes_on=False))
        if self._epochs or not (self._first_header_line or self._stray_bar_line):
            return self._epochs
        if self._first_header_line:
            raise self._origin.error(
                "no epochs found: no `Epoch i/N` header is followed by a finished result",
                "Save all of the job's standard output, with `verbose=1` or `verbose=2`.",
                self._first_header_line,
            )
        raise self._origin.error(
            "no epochs found: this bar has no `Epoch i/N` header above it",
            f"{_HEADERLESS} Train for two epochs or more, or add a line `Epoch 1/1`.",
            self._stray_bar_line,
        )

    def _keep_bar_before_headers(self, bar: Drawing) -> None:
        kept = self._before_headers
        if kept and kept.has_validation and bar.has_validation and kept.line != bar.line:
            self._origin.warn_once(_NO_HEADER, kept.line)
        if bar.has_validation or not (kept and kept.has_validation):
            self._before_headers = bar

    def _count_bar_before_headers(self, header: Header, result: Drawing | None) -> None:
        """Counts the bar above the first header, in a paste that starts within a fit."""
        bar, self._before_headers = self._before_headers, None
        if bar is None:
            return
        # Only `fit` prints `val_` metrics. Without them, the bar must be like the next epoch's.
        alike = result is not None and result.total == bar.total and not result.has_validation
        if header.number > 1 and (bar.has_validation or alike):
            bars = EpochBars(Header(header.number - 1, header.planned), bar.line, None)
            self._end_epoch(bars, bar)
        elif bar.has_validation:
            self._origin.warn_once(_NO_HEADER, bar.line)

    def _begin_epoch(self, header: Header, line: int) -> None:
        self._first_header_line = self._first_header_line or line
        previous = None
        if bars := self._current:
            goes_on = header.planned == bars.header.planned and header.number > bars.header.number
            result = bars.result(goes_on)
            if header == bars.header and result is None:
                return  # An echo, from a callback or from another worker.
            self._end_epoch(bars, result)
            previous = (result or bars.previous) if goes_on else None
        if previous is None or self._next_samples:
            self._samples, self._next_samples = self._next_samples, None
        self._current = EpochBars(header, line, previous)

    def _end_epoch(self, bars: EpochBars, result: Drawing | None) -> None:
        self._count_bar_before_headers(bars.header, result)
        number, planned = bars.header
        warm = self._fits.continues_fit(number, planned)
        fit = self._fits.count_epoch(number, planned, bars.line)
        if other := bars.epoch_without_header(result):
            self._origin.warn_once(_NO_HEADER, other.line)
        if result is None:
            self._origin.warn(f"epoch {number} has no finished result: not counted", bars.line)
            return
        per_sample = any(rate.per == "sample" for rate in result.rates)
        in_samples = per_sample or (result.total is not None and result.total == self._samples)
        first_step = _drawing_of_first_step(bars.opening, result)
        time = epoch_time(result, first_step, in_samples, warm)
        if time is None:
            raise self._origin.error(
                f"epoch {number} printed `0s` and no rate, so its time is unknown",
                "Import the job's total time, or record each epoch's seconds in a callback.",
                result.line,
            )
        if bars.guessed:
            self._origin.warn_once(
                "an epoch has several bars; the one with the most steps is taken", bars.line
            )
        if bars.ran_out_of_data:
            self._origin.warn_once(
                "the input ran out of data, so epochs may do unequal work", bars.line
            )
        if time.lacks_first_step:
            self._origin.warn_once(
                "times from steps x rate may leave out an epoch's first step", result.line
            )
        if not result.rates:
            self._origin.warn_once(
                "times are whole seconds, which Keras up to 2.0.8 rounds down", result.line
            )
        # Old versions count samples without saying so; a bar that starts at 1 counts steps.
        is_recent = result.style == "keras3" or (result.style == "verbose2" and result.rates)
        steps_known = (first_step or is_recent) and not (in_samples or bars.ran_out_of_data)
        self._epochs.append(
            ReadEpoch(
                seconds=self._origin.checked_seconds(round(time.seconds, 9), result.line),
                fit=fit,
                steps=result.total if steps_known else None,
                loss=result.loss,
                resolution_seconds=round(time.resolution_seconds, 9),
            )
        )


def _drawing_of_first_step(opening: Drawing | None, result: Drawing) -> Drawing | None:
    if opening is None or opening.done != 1 or opening.style != result.style:
        return None
    return opening if opening.total in (None, result.total) else None


FORMAT = LogFormat("Keras", " - |Epoch|Train on |ran out of data", KerasReader)
