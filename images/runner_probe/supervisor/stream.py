"""Collects the events of the job's processes, and writes the numbered lines that the host reads."""

import base64
import json
import math
import os
import re
import sys
import time
from typing import Any, Dict, Iterator, Optional, Set

from runner_probe import variables
from runner_probe.supervisor.spec import Spec

Event = Dict[str, Any]

# The log keeps this much of the output's start and end. Both are judgements that bound its size.
HEAD_BYTES = 4 << 20
TAIL_BYTES = 1 << 20
# Each cut moves on to a space within this many bytes, since the host cannot mask half a secret.
MAX_WORD_BYTES = 4096
_SPACE = re.compile(rb"\s")
_OUTPUT_BYTES_PER_LINE = 32 << 10
_EVENT_BYTES_PER_TICK = 1 << 20


class Stream:
    def __init__(self, all_output: bool = False) -> None:
        self._all_output = all_output
        self.started = time.monotonic()
        """When the job's process started. All processes of a machine share this clock."""
        self._seq = 0
        self._head_bytes = self._later_bytes = 0
        self._tail = bytearray()

    def send(self, event: Event) -> None:
        """Writes an event. Its time is its `at` key, on the monotonic clock, or else now."""
        line = _storable(event)
        seconds = line.pop("at", time.monotonic()) - self.started
        line.update(seq=self._seq, t=round(max(0.0, seconds), 6))
        self._seq += 1
        sys.stdout.write(json.dumps(line, separators=(",", ":")) + "\n")

    def flush(self) -> None:
        sys.stdout.flush()

    def output(self, data: bytes) -> None:
        """Sends the job's output until the head is full, and then keeps the tail for the end."""
        if not self._tail:
            room = HEAD_BYTES - self._head_bytes
            space = _SPACE.search(data, max(0, room), room + MAX_WORD_BYTES)
            end = space.start() if space else room + MAX_WORD_BYTES
            head = data if self._all_output else data[:end]
            self._send_output(head)
            self._head_bytes += 0 if self._all_output else len(head)
            data = data[len(head) :]
        self._later_bytes += len(data)
        self._tail += data
        del self._tail[:-TAIL_BYTES]

    def note(self, text: str) -> None:
        """Adds a line of the probe's own to the job's log."""
        self.output(f"runner: {text}\n".encode("utf-8", "replace"))

    def send_tail(self) -> None:
        if self._later_bytes > len(self._tail):
            space = _SPACE.search(self._tail, 0, MAX_WORD_BYTES)
            del self._tail[: space.end() if space else 0]
            left_out = self._later_bytes - len(self._tail)
            self._send_output(f"\n[runner: {left_out} bytes of output left out]\n".encode())
        self._send_output(bytes(self._tail))

    def _send_output(self, data: bytes) -> None:
        for start in range(0, len(data), _OUTPUT_BYTES_PER_LINE):
            text = base64.b64encode(data[start : start + _OUTPUT_BYTES_PER_LINE]).decode("ascii")
            self.send({"type": "output", "data": text})


def _storable(value: Any) -> Any:
    """Replaces what JSON cannot hold: NaN, infinity, and the surrogates of a bad file name."""
    if isinstance(value, dict):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_storable(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, str):
        return value.encode("utf-8", "replace").decode("utf-8")
    return value


class Inbox:
    """Reads the file to which the job's processes append events, and joins them into one run."""

    def __init__(self, spec: Spec) -> None:
        self._file = open(os.path.join(spec.scratch, variables.EVENTS_FILE), "w+b")  # noqa: SIM115
        self._unfinished = b""
        self._has_pattern = bool(spec.epoch_pattern)
        self._inferred_fits: Set[str] = set()
        self._numbers: Dict[str, Dict[str, int]] = {"fit": {}, "loop_pass": {}}
        self._models: Set[str] = set()
        self._device_seen = False
        self._provisional: Dict[str, Event] = {}

    def take(self) -> Iterator[Event]:
        """Yields new events, only so many that a flood cannot delay the job's timeout."""
        for piece in self._file.readlines(_EVENT_BYTES_PER_TICK):
            line, self._unfinished = self._unfinished + piece, b""
            if not line.endswith(b"\n"):
                self._unfinished = line
                return
            try:
                event = self._accept(json.loads(line.decode("ascii")))
            except (ValueError, LookupError, TypeError):
                continue  # Torn by a full disk, or by a process killed as it wrote.
            if event is not None:
                yield event

    def take_rest(self) -> Iterator[Event]:
        size = os.fstat(self._file.fileno()).st_size
        while self._file.tell() < size:
            yield from self.take()
        self._file.close()
        if not self._device_seen:
            yield from self._provisional.values()

    def _accept(self, event: Event) -> Optional[Event]:
        """Returns the event with its fit and loop numbered, or None if it is not to be sent."""
        kind = event["type"]
        if event.get("inferred"):
            self._inferred_fits.add(event["fit"])
        # The pattern alone gives epochs. An inferred fit still gives its steps.
        is_of_fit = kind in ("fit-begin", "steps", "fit-end")
        is_replaced = kind == "epoch" or (is_of_fit and event["fit"] not in self._inferred_fits)
        if self._has_pattern and is_replaced:
            return None
        if event.pop("provisional", False):
            # "No GPU so far" holds only if no process of the run ever shows better evidence.
            self._provisional[kind] = event
            return None
        if kind == "model":
            if event["key"] in self._models:
                return None
            self._models.add(event["key"])
        self._device_seen |= kind == "device"
        for key, numbers in self._numbers.items():
            if event.get(key) is not None:
                event[key] = numbers.setdefault(event[key], len(numbers))
        return event
