"""Finds the epochs that a regular expression marks in a program's output.

It serves both `epoch_pattern`, in a run, and `runner import --pattern`.
"""

import re
from typing import Dict, List, Match, NamedTuple, Optional, Pattern, Set, Tuple

from runner_probe.durations import UNIT_SECONDS, Duration, read_duration

_GROUP_UNITS = {"minutes": 60.0, "seconds": 1.0, "milliseconds": 1e-3}
TIME_GROUPS = (*_GROUP_UNITS, "time")
GROUPS = (*TIME_GROUPS, "loss")

_LINE_BREAK = re.compile(r"([\r\n])")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x08")
_HIDE_CURSOR, _SHOW_CURSOR, _ERASE_LINE = "\x1b[?25l", "\x1b[?25h", "\x1b[2K"
_WHOLE_NUMBER = re.compile(r"(?<![\d.])(\d+)(?!\.?\d)")
_NAMED_NUMBER = re.compile(r"(?i)epoch[\s:#=\[]*(\d{1,9})(?![.\d]*%|\.?\d)")
_COUNTER = re.compile(r"(?<!\d)(\d{1,12})/(\d{1,12})")
_UNIT = re.compile(r" ?([a-zµμ]+)\b")
_MORE_DIGITS = re.compile(r"[,:]\d+(?![\d.,])")
# A word before a bare number is that number's name, as in `min 3`, but `m 5s` goes on with a time.
_UNIT_AFTER = re.compile(r" ?([a-z]+)\b(?![ :=]+-?[\d.]+(?![\d.]| ?s(ec\w*)?\b))")
_MAX_LINE_CHARACTERS = 8192  # A judgement: longer than any progress line, and quick to search.
_MAX_SECONDS = 1e12  # The most that the results can store.


class EpochLine(NamedTuple):
    """The last drawing of the line that ends an epoch."""

    match: Match[str]
    at: float
    """When it was drawn in a run, or its line's number in a file."""

    def duration(self) -> Optional[Duration]:
        """Returns the printed time, or None if no group has one. Bad text raises a ValueError."""
        groups = self.match.groupdict()
        names = [name for name in _GROUP_UNITS if groups.get(name) is not None]
        if not names and groups.get("time") is not None:
            names = ["time"]
        parts = [self._duration_in(name) for name in names]
        if not parts:
            return None
        return Duration(sum(part.seconds for part in parts), parts[-1].resolution_seconds)

    def _duration_in(self, group: str) -> Duration:
        text, unit = self.match.group(group), _GROUP_UNITS.get(group, 1.0)
        # The line knows its unit better than the group's name does: `(?P<seconds>\d+)ms`.
        printed = _UNIT.match(self.match.string, self.match.end(group))
        if printed and printed.end() <= self.match.end():
            unit = UNIT_SECONDS.get(printed.group(1), unit)
        duration = read_duration(text.strip().rstrip(".,;"), unit)
        if duration is None or max(duration) >= _MAX_SECONDS:
            raise ValueError(text)
        return duration

    def cut_off_time(self) -> Optional[str]:
        """Returns the printed time if the match ends too soon for it, as in `4,5` or `2 min`.

        Such a time would be read as too short, which no later check can notice.
        """
        text, end = self.match.string, self.match.end()
        for group in TIME_GROUPS:
            if group not in self.match.re.groupindex or self.match.end(group) != end:
                continue
            number, unit = self.match.group(group), _UNIT_AFTER.match(text, end)
            digits = _MORE_DIGITS.match(text, end) if number.isdigit() else None
            if digits:
                return number + digits.group()
            larger = unit and UNIT_SECONDS.get(unit.group(1), 0) > _GROUP_UNITS.get(group, 1.0)
            if unit and larger and number[-1:].isdigit() and ":" not in number:
                return number + unit.group()
        return None

    def loss(self) -> Optional[float]:
        try:
            return float((self.match.groupdict().get("loss") or "").rstrip(".,;"))
        except ValueError:
            return None

    def number(self, kind: Pattern[str] = _NAMED_NUMBER) -> Optional[int]:
        """Returns the number after the word "epoch". The time's own digits are passed over."""
        spans = [self.match.span(name) for name in TIME_GROUPS if name in self.match.re.groupindex]
        for found in kind.finditer(self.match.string):
            if not any(start <= found.start(1) < end for start, end in spans):
                return int(found.group(1)[:18])
        return None

    def identity(self) -> Optional[int]:
        """Returns what stays equal in the redraws of one epoch: its number, or else any number."""
        number = self.number()
        return self.number(_WHOLE_NUMBER) if number is None else number


class EpochFinder:
    """Gives one line for each epoch. A match is held for as long as a redraw could replace it.

    A bar such as tqdm's redraws one line after `\\r`. A live display, such as Rich's, hides the
    cursor and redraws a whole frame of lines, which may show several epochs at once.
    """

    def __init__(self, pattern: Pattern[str]) -> None:
        self._pattern = pattern
        self._text = ""
        self._text_at = 0.0
        self._after_return = False
        self._cursor_hidden = False
        self._held: Dict[object, EpochLine] = {}
        self._held_is_bar = self._held_line_ended = False
        self._frame: Optional[Set[object]] = None
        """The epochs in the frame that a live display is drawing, or None outside one."""
        self._found: List[EpochLine] = []

    def feed(self, text: str, now: float) -> List[EpochLine]:
        for piece in _LINE_BREAK.split(text):
            if piece in ("\r", "\n"):
                self._end_drawing()
                self._after_return = piece == "\r"
                if piece == "\n" and self._frame is None:
                    self._held_line_ended = True
                    if not self._held_is_bar:
                        self._release()
            elif piece:
                self._text = (self._text + piece)[-_MAX_LINE_CHARACTERS:]
                # Not the time of the break: a leading \r arrives with the next epoch.
                if _TERMINAL_CODE.sub("", piece):
                    self._text_at = now
        found, self._found = self._found, []
        return found

    def close(self) -> List[EpochLine]:
        self._end_drawing()
        self._release()
        return self.feed("", self._text_at)

    def _end_drawing(self) -> None:
        raw, self._text = self._text, ""
        if _SHOW_CURSOR in raw and self._frame is not None:
            self._release()
            self._frame = None
        if _SHOW_CURSOR in raw or _HIDE_CURSOR in raw:
            self._cursor_hidden = raw.rfind(_HIDE_CURSOR) > raw.rfind(_SHOW_CURSOR)
        if self._cursor_hidden and self._after_return and raw.startswith(_ERASE_LINE):
            self._release(keep=self._frame)
            self._frame = set()
        text = _TERMINAL_CODE.sub("", raw)
        match = self._pattern.search(text) if text else None
        if match and self._frame is not None:
            self._hold_in_frame(EpochLine(match, self._text_at), self._frame)
        elif match:
            self._hold(EpochLine(match, self._text_at))
        elif self._frame is None:
            for held in list(self._held.values()):
                if _progress(held.match.string, text) == -1:  # Its bar has begun again.
                    self._release()

    def _hold_in_frame(self, line: EpochLine, frame: Set[object]) -> None:
        identity = line.identity()
        key = object() if identity is None else identity
        frame.add(key)
        if key not in self._held or self._held[key].match.string != line.match.string:
            self._held[key] = line

    def _hold(self, line: EpochLine) -> None:
        key = line.identity()
        held = None if key is None else self._held.get(key)
        progress = _progress(held.match.string, line.match.string) if held else None
        if held and progress == -1 and _counter(line.match.string)[0] == 0:
            return  # Lightning empties its bar before it writes the next epoch's number.
        # Below an ended line, only a bar that goes on from where it was is still the same epoch.
        goes_on = self._after_return and line.number() is not None and progress in (0, 1)
        if not held or (self._held_line_ended and not goes_on):
            self._release()
        self._held[key] = line
        self._held_is_bar, self._held_line_ended = self._after_return, False

    def _release(self, keep: Optional[Set[object]] = None) -> None:
        for key in [key for key in self._held if key not in (keep or ())]:
            self._found.append(self._held.pop(key))


def _counter(text: str) -> Tuple[int, int]:
    """Returns a bar's steps done and its total, or zeros if the text has no `3/10`."""
    done, total = (_COUNTER.findall(text) or [(0, 0)])[-1]
    return int(done), int(total)


def _progress(before: str, after: str) -> Optional[int]:
    """Returns 1, 0 or -1 as a bar's counter rose, stayed or fell, or None for different bars."""
    (done, total), (done_after, total_after) = _counter(before), _counter(after)
    return (done_after > done) - (done_after < done) if total == total_after > 0 else None
