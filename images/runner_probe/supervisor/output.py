"""Reads the job's stdout and stderr, and finds epochs in them for `epoch_pattern`."""

import codecs
import fcntl
import os
import re
import struct
import termios
from contextlib import suppress
from typing import List, Match, Optional, Pattern

from runner_probe.supervisor.stream import Event

_F_SETPIPE_SZ = 1031
_PIPE_BYTES = 1 << 20  # The most that Linux gives a user by default.
_LINE_BREAK = re.compile(r"([\r\n])")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)|\x08")
_WHOLE_NUMBER = re.compile(r"(?<![\d.])(\d+)(?!\.?\d)")
_NAMED_NUMBER = re.compile(r"(?i)epoch[\s:#=\[]*(\d+)(?![.\d]*%|\.?\d)")
_MAX_LINE_CHARACTERS = 8192  # A judgement: longer than any progress line, and quick to search.


class JobOutput:
    def __init__(self, terminal: bool) -> None:
        """Opens a pipe, or a terminal: most programs flush each line only to a terminal."""
        self.is_open = True
        if terminal:
            self.reader, self.writer = os.openpty()
            modes = termios.tcgetattr(self.writer)
            modes[1] &= ~termios.OPOST
            termios.tcsetattr(self.writer, termios.TCSANOW, modes)
            # Wide, so that a progress bar does not cut off what the pattern looks for.
            fcntl.ioctl(self.writer, termios.TIOCSWINSZ, struct.pack("4H", 50, 200, 0, 0))
        else:
            self.reader, self.writer = os.pipe()
            # Room for what the job writes while we sleep.
            with suppress(OSError):
                fcntl.fcntl(self.reader, _F_SETPIPE_SZ, _PIPE_BYTES)
        os.set_blocking(self.reader, False)

    def read(self) -> bytes:
        try:
            data = os.read(self.reader, _PIPE_BYTES)
        except BlockingIOError:
            return b""
        except OSError:  # How a terminal says that its last writer has gone.
            data = b""
        self.is_open = bool(data)
        return data


class EpochPattern:
    """Turns output into `epoch` events. A match waits for its line's end: a redraw replaces it."""

    def __init__(self, pattern: Pattern[str], started: float) -> None:
        self._pattern = pattern
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._text = ""
        self._started = self._previous_at = started
        self._held: Optional[Match[str]] = None
        self._text_at = self._held_at = started
        self._found: List[Event] = []

    def feed(self, data: bytes, now: float) -> List[Event]:
        for piece in _LINE_BREAK.split(self._decoder.decode(data)):
            if piece in ("\r", "\n"):
                self._match_drawn_text()
                if piece == "\n":
                    self._emit_held()
            elif piece:
                self._text = (self._text + piece)[-_MAX_LINE_CHARACTERS:]
                # Not the time of the break: a leading \r arrives with the next epoch.
                if _TERMINAL_CODE.sub("", piece):
                    self._text_at = now
        found, self._found = self._found, []
        return found

    def close(self) -> List[Event]:
        return self.feed(b"\n", self._text_at)

    def _match_drawn_text(self) -> None:
        text, self._text = _TERMINAL_CODE.sub("", self._text), ""
        match = self._pattern.search(text) if text else None
        if match:
            if self._held and not _same_epoch(self._held, match):
                self._emit_held()
            self._held, self._held_at = match, self._text_at

    def _emit_held(self) -> None:
        if self._held is None:
            return
        groups, at = self._held.groupdict(), self._held_at
        seconds = _float_or_none(groups.get("seconds"))
        event: Event = {"type": "epoch", "loss": _float_or_none(groups.get("loss")), "at": at}
        if seconds is None or not 0 <= seconds < 1e12:
            seconds = at - self._previous_at
            event["includes_startup"] = self._previous_at == self._started or None
        self._found.append(dict(event, seconds=seconds))
        self._held, self._previous_at = None, at


def _same_epoch(before: Match[str], after: Match[str]) -> bool:
    number = _epoch_number(before)
    return number is not None and number == _epoch_number(after)


def _epoch_number(match: Match[str]) -> Optional[str]:
    """Returns the number after the word "epoch", or else the line's first whole number."""
    found = _NAMED_NUMBER.search(match.string) or _WHOLE_NUMBER.search(match.string)
    return found.group(1) if found else None


def _float_or_none(text: Optional[str]) -> Optional[float]:
    try:
        return float((text or "").rstrip(".,;"))
    except ValueError:
        return None
