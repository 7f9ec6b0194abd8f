"""Keras console output: an `Epoch i/N` header, then a result."""

from runner.importers.keras.bars import EpochBars
from runner.importers.keras.lines import Draw, Header, samples_announced, scan
from runner.importers.keras.time import epoch_time
from runner.importers.reading import FitCounter, Origin, ReadEpoch, checked_seconds

_NO_HEADER = "an epoch with no `Epoch i/N` header of its own is not counted"
_HEADERLESS = "`fit` prints no `Epoch i/N` header for a single epoch, so it looks like `evaluate`."


class KerasLog:
    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._fits = FitCounter(origin)
        self._epochs: list[ReadEpoch] = []
        self._open: EpochBars | None = None
        self._samples: int | None = None
        self._samples_next: int | None = None
        self._first_header: int | None = None
        self._stray_bar: int | None = None
        self._noted: set[str] = set()

    def feed(self, line: int, text: str) -> None:
        if "Train on " in text:
            self._samples_next = samples_announced(text)
        if self._open and "ran out of data" in text:
            self._open.ran_out = True
        for item in scan(line, text):
            if isinstance(item, Header):
                self._begin(item, line)
            elif self._open:
                self._open.add(item)
            elif item.full and item.has_metrics and not item.eta:
                self._stray_bar = self._stray_bar or line
                if item.validated:
                    self._note(_NO_HEADER, line)

    def finish(self) -> list[ReadEpoch]:
        """Empty only if nothing in the file looks like Keras."""
        if self._open:
            self._close(self._open, self._open.result(fit_goes_on=False))
        if self._epochs or not (self._first_header or self._stray_bar):
            return self._epochs
        if self._first_header:
            raise self._origin.error(
                "no epochs found: no `Epoch i/N` header is followed by a finished result",
                "Save all of the job's standard output, with `verbose=1` or `verbose=2`.",
                self._first_header,
            )
        raise self._origin.error(
            "no epochs found: this bar has no `Epoch i/N` header above it",
            f"{_HEADERLESS} Train for two epochs or more, or add a line `Epoch 1/1`.",
            self._stray_bar,
        )

    def _begin(self, header: Header, line: int) -> None:
        self._first_header = self._first_header or line
        previous = None
        if bars := self._open:
            goes_on = header.planned == bars.header.planned and header.number > bars.header.number
            result = bars.result(goes_on)
            if header == bars.header and result is None:
                return  # An echo, from a callback or from another worker.
            self._close(bars, result)
            previous = (result or bars.previous) if goes_on else None
        if previous is None or self._samples_next:
            self._samples, self._samples_next = self._samples_next, None
        self._open = EpochBars(header, line, previous)

    def _close(self, bars: EpochBars, result: Draw | None) -> None:
        number, planned = bars.header
        warm = self._fits.continues(number, planned)
        fit = self._fits.fit_of(number, planned, bars.line)
        if other := bars.other_epoch(result):
            self._note(_NO_HEADER, other.line)
        if result is None:
            self._origin.warn(f"epoch {number} has no finished result: not counted", bars.line)
            return
        per_sample = any(rate.per == "sample" for rate in result.rates)
        samples = per_sample or (result.total is not None and result.total == self._samples)
        first_step = _first_step(bars.opening, result)
        time = epoch_time(result, first_step, samples, warm)
        if time is None:
            raise self._origin.error(
                f"epoch {number} printed `0s` and no rate, so its time is unknown",
                "Import the job's total time, or record each epoch's seconds in a callback.",
                result.line,
            )
        if bars.guessed:
            self._note("an epoch has several bars; the one with the most steps is taken", bars.line)
        if bars.ran_out:
            self._note("the input ran out of data, so epochs may do unequal work", bars.line)
        if time.lacks_first_step:
            self._note("times from steps x rate may leave out an epoch's first step", result.line)
        if not result.rates:
            self._note("times are whole seconds, which Keras up to 2.0.8 rounds down", result.line)
        # Old versions count samples without saying so; a bar that starts at 1 counts steps.
        counts_steps = first_step or result.style == "keras3" or _is_late_verbose2(result)
        self._epochs.append(
            ReadEpoch(
                seconds=checked_seconds(round(time.seconds, 9), self._origin, result.line),
                fit=fit,
                steps=result.total if counts_steps and not (samples or bars.ran_out) else None,
                loss=result.loss,
                resolution_seconds=round(time.resolution_seconds, 9),
            )
        )

    def _note(self, message: str, line: int) -> None:
        if message not in self._noted:
            self._noted.add(message)
            self._origin.warn(message, line)


def _first_step(opening: Draw | None, result: Draw) -> Draw | None:
    if opening is None or opening.done != 1 or opening.style != result.style:
        return None
    return opening if opening.total in (None, result.total) else None


def _is_late_verbose2(result: Draw) -> bool:
    return result.style == "verbose2" and bool(result.rates)
