"""Gathers a job's mistakes, so that one message lists them all."""

from collections.abc import Hashable, Iterable

from runner.errors import JobError
from runner.text import closest, printable

Where = tuple[str | int, ...]
"""The keys that lead to a value in the job file, or a flag: `("--set",)`."""

_SHOWN = 100
_SOUGHT = 2 * _SHOWN
_QUOTED_CHARACTERS = 80


class Mistakes:
    def __init__(self, file: str) -> None:
        self.file = file
        self.lines: dict[Where, int] = {}
        self.dropped: set[Where] = set()
        """Values that were refused. What follows from their absence is not a second mistake."""
        self._found: set[tuple[str, int, str]] = set()
        self._subjects: set[Hashable] = set()

    def add(self, where: Where, message: str) -> None:
        if where and where not in self.lines and str(where[0]).startswith("--"):
            self.add_at(0, message, file=str(where[0]))
            return
        while where and where not in self.lines:
            where = where[:-1]
        self.add_at(self.lines.get(where, 1), message)

    def add_at(self, line: int, message: str, file: str | None = None) -> None:
        self._found.add((file or self.file, line, message))

    def was_dropped(self, *keys: str) -> bool:
        """Whether one of these keys, or something under it, was refused anywhere."""
        return any(key in where for where in self.dropped for key in keys)

    def lost_all(self, *keys: str) -> bool:
        """Whether one of these keys was refused whole."""
        return any(where[-1] in keys for where in self.dropped)

    def is_new(self, subject: Hashable) -> bool:
        """True once for each subject, so that a check need not be made again for every case."""
        new = subject not in self._subjects
        self._subjects.add(subject)
        return new and len(self._found) < _SOUGHT

    def raise_any(self) -> None:
        if self._found:
            raise self.error()

    def error(self) -> JobError:
        found = sorted(self._found, key=lambda mistake: (mistake[0] != self.file, mistake))
        lines = [
            f"{file}:{line}: {message}" if line else f"{file}: {message}"
            for file, line, message in found[:_SHOWN]
        ]
        if len(found) > _SHOWN:
            lines.append(f"{self.file}: only the first {_SHOWN} mistakes are listed")
        return JobError("\n".join(map(printable, lines)))


def quote(text: object) -> str:
    shown = str(text)
    return f"'{shown[:_QUOTED_CHARACTERS]}...'" if shown[_QUOTED_CHARACTERS:] else f"'{shown}'"


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """The end of a message: the choice that was probably meant, if there is one."""
    match = closest(word, choices)
    return f"; did you mean {quote(match)}?" if match else otherwise
