"""What every format gives back, and the checks that they share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from runner.errors import ResultsError

MAX_EPOCHS = 500_000
LONGEST_EPOCH_SECONDS = 1e7
_MAX_WARNINGS = 10


class ReadEpoch(NamedTuple):
    """An Epoch event to be, at a fraction of its size in memory."""

    seconds: float
    fit: int | None = None
    steps: int | None = None
    loss: float | None = None
    resolution_seconds: float | None = None


class Origin:
    """The file being read. Every error and warning names it."""

    def __init__(self, name: str, warn: Callable[[str], None]) -> None:
        self._name = name
        self._warn = warn
        self._warnings = 0

    def error(self, cause: str, remedy: str | None = None, line: int | None = None) -> ResultsError:
        return ResultsError(self._place(cause, line), remedy)

    def warn(self, message: str, line: int | None = None) -> None:
        self._warnings += 1
        if self._warnings <= _MAX_WARNINGS:
            self._warn(self._place(message, line))
        elif self._warnings == _MAX_WARNINGS + 1:
            self._warn(self._place("further warnings are not shown", None))

    def _place(self, message: str, line: int | None) -> str:
        return f"{self._name}:{line}: {message}" if line else f"{self._name}: {message}"


class FitCounter:
    """Follows the epoch numbers of a file: a restart is a new fit, and a gap is reported."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._fit = -1
        self._last: tuple[int, int | None] | None = None
        self._epochs = 0

    def continues(self, number: int, planned: int | None) -> bool:
        return self._last is not None and number > self._last[0] and planned == self._last[1]

    def fit_of(self, number: int, planned: int | None, line: int | None) -> int:
        self._epochs += 1
        if self._epochs > MAX_EPOCHS:
            raise self._origin.error(f"there are more than {MAX_EPOCHS:,} epochs", line=line)
        if self._last is None:
            if number > 1:
                self._origin.warn(f"starts at epoch {number}; earlier ones are not counted", line)
        elif number > 1 and (number, planned) == self._last:
            raise self._origin.error(
                f"epoch {number} comes twice in a row, as if several jobs or workers were mixed",
                "Keep one run in each file, with one result for each epoch.",
                line,
            )
        elif self.continues(number, planned) and number > self._last[0] + 1:
            self._origin.warn(
                f"epoch {number} follows epoch {self._last[0]}; those between are not counted", line
            )
        if not self.continues(number, planned):
            self._fit += 1
        self._last = (number, planned)
        return self._fit


def checked_seconds(seconds: float, origin: Origin, line: int | None) -> float:
    if seconds >= LONGEST_EPOCH_SECONDS:
        raise origin.error(
            f"{seconds:.0f} is too long for the seconds of an epoch",
            "If these are timestamps, import the differences between them.",
            line,
        )
    if not seconds > 0:
        raise origin.error(f"an epoch cannot take {seconds:g} seconds", line=line)
    return seconds


def rounding_of(values: Sequence[float]) -> float | None:
    """The step to which all the values were rounded, if they have three decimals or fewer."""
    for decimals in range(4):
        if all(round(value, decimals) == value for value in values):
            return 1 / float(10**decimals)
    return None


def quoted(text: str) -> str:
    return repr(text if len(text) <= 40 else text[:40] + "...")
