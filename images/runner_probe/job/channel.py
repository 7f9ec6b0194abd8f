"""Sends events to the supervisor, by appending to a file that all the job's processes share."""

import json
import os
from contextlib import suppress
from time import monotonic, sleep
from typing import Any, Dict, Mapping, Optional

from runner_probe import variables
from runner_probe.job import faults
from runner_probe.job.startup import options

ACTIVE = variables.SCRATCH in options
MAX_COUNT = 2**62  # The host stores counts in 64 bits. A larger plan means "endless".
_PATH = os.path.join(options.get(variables.SCRATCH, ""), variables.EVENTS_FILE)
# The supervisor reads events ten times a second, so this passes only if it has died.
_KILL_WAIT_SECONDS = 60


def send(event_type: str, **fields: Any) -> None:
    """Sends an event without the fields that are None. Its time `at` is now, unless given."""
    event = {name: value for name, value in fields.items() if value is not None}
    event["type"] = event_type
    event.setdefault("at", monotonic())
    line = json.dumps(event).encode("ascii") + b"\n"
    try:
        # Opened each time, since a job may close descriptors that it does not know.
        file = os.open(_PATH, os.O_WRONLY | os.O_APPEND)
        try:
            os.write(file, line)
        finally:
            os.close(file)
    except OSError as error:
        faults.note(f"the probe cannot record its measurements: {error}")


def send_last(event_type: str, **fields: Any) -> None:
    """Sends an event and waits to be killed, so that no `finally` or parent saves anything."""
    try:
        send(event_type, **fields)
    finally:
        wait_to_be_killed()


def wait_to_be_killed() -> None:
    try:
        sleep(_KILL_WAIT_SECONDS)
    finally:
        os._exit(1)


def numbers(values: Optional[Mapping[str, Any]]) -> Dict[str, float]:
    """Returns the values that are single numbers, as floats. Reading a tensor waits for it."""
    found = {}
    for name, value in (values or {}).items():
        with suppress(Exception):
            if not isinstance(value, (str, bytes)):
                found[str(name)] = float(value.item() if hasattr(value, "item") else value)
    return found
