"""Gathers a job's mistakes, so that one message lists them all."""

from collections.abc import Hashable, Iterable

from runner.errors import JobError
from runner.text import closest, printable

Where = tuple[str | int, ...]
"""The keys that lead to a value in the job file, or a flag: `("--set",)`."""

# Judgements, which keep the message readable and the search short on a very bad file.
_MAX_SHOWN = 100
_MAX_FOUND = 2 * _MAX_SHOWN
_MAX_QUOTED = 80  # characters


class Mistakes:
    def __init__(self, file: str | None) -> None:
        """`file` is None for a typed command, whose mistakes are on no line."""
        self.file, self._first_line = file or "", 1 if file else 0
        self.lines: dict[Where, int] = {}
        self.dropped: set[Where] = set()
        """The places of refused values. What follows from their absence is not a new mistake."""
        self._found: set[tuple[str, int, str]] = set()
        self._subjects: set[Hashable] = set()

    def add(self, where: Where, message: str) -> None:
        if where and where not in self.lines and str(where[0]).startswith("--"):
            self.add_at(0, message, file=str(where[0]))
            return
        while where and where not in self.lines:
            where = where[:-1]
        self.add_at(self.lines.get(where, self._first_line), message)

    def add_at(self, line: int, message: str, file: str | None = None) -> None:
        self._found.add((file or self.file, line, message))

    def was_dropped(self, *keys: str) -> bool:
        """True if one of these keys, or something under it, was refused anywhere."""
        return any(key in where for where in self.dropped for key in keys)

    def was_dropped_whole(self, *keys: str) -> bool:
        """True if the whole value of one of these keys was refused."""
        return any(where[-1] in keys for where in self.dropped)

    def is_new(self, subject: Hashable) -> bool:
        """True once for each subject, so that a check need not be made again for every case."""
        new = subject not in self._subjects
        self._subjects.add(subject)
        return new and len(self._found) < _MAX_FOUND

    def raise_any(self) -> None:
        if self._found:
            raise self.error()

    def error(self) -> JobError:
        found = sorted(self._found, key=lambda mistake: (mistake[0] != self.file, mistake))
        lines = [
            f"{file}:{line}: {message}" if line else f"{file}: {message}".lstrip(": ")
            for file, line, message in found[:_MAX_SHOWN]
        ]
        if len(found) > _MAX_SHOWN:
            lines.append(f"{self.file}: only the first {_MAX_SHOWN} mistakes are listed")
        return JobError("\n".join(map(printable, lines)))


def quote(text: object) -> str:
    shown = str(text)
    return f"'{shown[:_MAX_QUOTED]}...'" if len(shown) > _MAX_QUOTED else f"'{shown}'"


def suggest(word: str, choices: Iterable[str], otherwise: str = "") -> str:
    """Returns the ending "; did you mean ...?", or `otherwise` if no choice is like `word`."""
    match = closest(word, choices)
    return f"; did you mean {quote(match)}?" if match else otherwise
