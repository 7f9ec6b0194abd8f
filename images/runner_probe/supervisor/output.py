"""Reads the job's stdout and stderr, and finds epochs in them for `epoch_pattern`."""

import codecs
import fcntl
import os
import struct
import termios
from contextlib import suppress
from typing import List, Pattern

from runner_probe.pattern import EpochFinder, EpochLine
from runner_probe.supervisor.stream import Event

_F_SETPIPE_SZ = 1031
_PIPE_BYTES = 1 << 20  # The most that Linux gives a user by default.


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
    """Turns output into `epoch` events. Where a line gives no time, our clock does."""

    def __init__(self, pattern: Pattern[str], started: float) -> None:
        self._finder = EpochFinder(pattern)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._started = self._previous_at = started

    def feed(self, data: bytes, now: float) -> List[Event]:
        return [self._event(line) for line in self._finder.feed(self._decoder.decode(data), now)]

    def close(self) -> List[Event]:
        return [self._event(line) for line in self._finder.close()]

    def _event(self, line: EpochLine) -> Event:
        at = max(line.at, self._previous_at)
        event: Event = {"type": "epoch", "loss": line.loss(), "at": at}
        try:
            event["unread_time"] = line.cut_off_time()
            printed = None if event["unread_time"] else line.duration()
        except ValueError as error:
            printed, event["unread_time"] = None, str(error)[:80]
        if printed:
            event["seconds"], event["resolution_seconds"] = printed
        else:
            event["seconds"] = at - self._previous_at
            event["includes_startup"] = self._previous_at == self._started or None
        self._previous_at = at
        return event
