"""What every importer returns, the protocol of a log format, and the checks that they share."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol

from runner.errors import ResultsError

MAX_EPOCHS = 500_000  # A judgement, which bounds the memory that one file can take.
_MAX_EPOCH_SECONDS = 1e7  # 116 days: above any real epoch, and below any Unix timestamp since 1971.
_MAX_WARNINGS = 10

Case = tuple[tuple[str, str], ...]
"""The name and the value of each setting of one case of a sweep."""


class ReadEpoch(NamedTuple):
    """The fields of an `Epoch` event that a file can give. It takes less memory than the event."""

    seconds: float
    fit: int | None = None
    steps: int | None = None
    loss: float | None = None
    resolution_seconds: float | None = None
    case: Case = ()
    """Empty, unless the file is a sweep's table. It is not a field of the event."""


class ReadFit(NamedTuple):
    """A whole training, from a log that does not time its epochs."""

    seconds: float
    resolution_seconds: float
    epochs: float | None
    steps: int | None
    loss: float | None


Timing = ReadEpoch | ReadFit


class Origin:
    """The file that is being read. Its errors and warnings start with its name and a line."""

    def __init__(self, name: str, warn: Callable[[str], None]) -> None:
        self._name = name
        self._warn = warn
        self._warning_count = 0
        self._given_once: set[str] = set()
        self._held: list[str] | None = None

    def held(self) -> "Origin":
        """Returns a copy that keeps its warnings until `release`, for a format that may not win."""
        copy = Origin(self._name, self._warn)
        copy._held = []
        return copy

    def release(self) -> None:
        for warning in self._held or ():
            self._warn(warning)

    def error(self, cause: str, remedy: str | None = None, line: int | None = None) -> ResultsError:
        return ResultsError(self._with_location(cause, line), remedy)

    def warn(self, message: str, line: int | None = None) -> None:
        self._warning_count += 1
        give = self._warn if self._held is None else self._held.append
        if self._warning_count <= _MAX_WARNINGS:
            give(self._with_location(message, line))
        elif self._warning_count == _MAX_WARNINGS + 1:
            give(self._with_location("further warnings are not shown", None))

    def warn_once(self, message: str, line: int | None = None) -> None:
        if message not in self._given_once and self._warning_count <= _MAX_WARNINGS:
            self._given_once.add(message)
            self.warn(message, line)

    def checked_seconds(self, seconds: float, line: int | None) -> float:
        """Returns `seconds`, or raises an error if no epoch can take that long."""
        if seconds >= _MAX_EPOCH_SECONDS:
            raise self.error(
                f"{seconds:.0f} is too long for the seconds of an epoch",
                "If these are timestamps, import the differences between them.",
                line,
            )
        if not seconds > 0:
            raise self.error(f"an epoch cannot take {seconds:g} seconds", line=line)
        return seconds

    def _with_location(self, message: str, line: int | None) -> str:
        return f"{self._name}:{line}: {message}" if line else f"{self._name}: {message}"


class LogReader(Protocol):
    def feed(self, line: int, text: str) -> None:
        """Takes the next line, without colours. Each redraw of a line comes with its number."""

    def finish(self) -> Sequence[Timing]:
        """Returns the times, or an empty list if nothing in the file looks like this format."""


class LogFormat(NamedTuple):
    name: str
    line_filter: str
    """A regular expression. The reader is given only the lines that contain a match."""
    reader: Callable[[Origin], LogReader]


class FitCounter:
    """Follows the epoch numbers of a file: a restart is a new fit, and a gap is reported."""

    def __init__(self, origin: Origin) -> None:
        self._origin = origin
        self._fit = -1
        self._last: tuple[int, int | None] | None = None
        self._epoch_count = 0

    def continues_fit(self, number: int, planned: int | None) -> bool:
        return self._last is not None and number > self._last[0] and planned == self._last[1]

    def count_epoch(self, number: int, planned: int | None, line: int | None) -> int:
        """Counts epoch `number` of `planned`, and returns the index of its fit."""
        self._epoch_count += 1
        if self._epoch_count > MAX_EPOCHS:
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
        elif self.continues_fit(number, planned) and number > self._last[0] + 1:
            self._origin.warn(
                f"epoch {number} follows epoch {self._last[0]}; those between are not counted", line
            )
        if not self.continues_fit(number, planned):
            self._fit += 1
        self._last = (number, planned)
        return self._fit


def rounding_of(values: Sequence[float]) -> float | None:
    """Returns the unit that all values were rounded to, from 1 to 0.001, or None if finer."""
    for decimals in range(4):
        if all(round(value, decimals) == value for value in values):
            return 1 / float(10**decimals)
    return None


def quoted(text: str, length: int = 40) -> str:
    return repr(text if len(text) <= length else text[:length] + "...")
