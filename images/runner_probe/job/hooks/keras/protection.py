"""Stops a job whose callbacks would overwrite, resume from or delete the user's own files."""

import os
from typing import Any, Iterable

from runner_probe import variables
from runner_probe.job import channel, faults
from runner_probe.job.hooks.keras.models import class_names
from runner_probe.job.protection import QUICK_REMEDY, is_safe
from runner_probe.job.startup import options

# For each callback that writes files: the attribute with its path, and the harm that it can do.
_WRITERS = {
    "ModelCheckpoint": ("filepath", "overwrite"),
    "BackupAndRestore": ("backup_dir", "resume from, and then delete,"),
    "CSVLogger": ("filename", "overwrite"),
}
_REMEDY = "Give it a path inside the job's folder (and not in `data`), or use `engine: docker`."


def check(callbacks: Iterable[Any]) -> None:
    for callback in callbacks:
        for name in set(class_names(callback)) & set(_WRITERS):
            attribute, harm = _WRITERS[name]
            path = getattr(callback, attribute, None)
            if path is None:
                continue
            path = os.fsdecode(path)
            place = path if "://" in path else os.path.realpath(path)
            # A container guards local files. A bucket would be left with a half-trained model.
            if variables.QUICK in options and "://" in path:
                _refuse(f"{name} would {harm} {place} in a run that is stopped", QUICK_REMEDY)
            if variables.WRITABLE in options and not is_safe(place):
                _refuse(f"{name} points outside the run's copy, and could {harm} {place}", _REMEDY)


def _refuse(cause: str, remedy: str) -> None:
    faults.note(f"stopped before training: {cause}")
    channel.send_last("refusal", cause=cause, remedy=remedy)
