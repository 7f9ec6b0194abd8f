"""Stops a job whose callbacks would overwrite, resume from or delete the user's own files."""

import json
import os
from typing import Any, Iterable

from runner_probe import variables
from runner_probe.job import channel, faults
from runner_probe.job.hooks.keras.models import class_names
from runner_probe.job.startup import options

# For each callback that writes files: the attribute with its path, and the harm that it can do.
_WRITERS = {
    "ModelCheckpoint": ("filepath", "overwrite"),
    "BackupAndRestore": ("backup_dir", "resume from, and then delete,"),
    "CSVLogger": ("filename", "overwrite"),
}
_REMEDY = "Give it a path inside the job's folder (and not in `data`), or use `engine: docker`."
_QUICK_REMEDY = "Give it a path inside the job's folder, or run without --quick."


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
                _refuse(f"{name} would {harm} {place} in a run that is stopped", _QUICK_REMEDY)
            if variables.WRITABLE in options and not _is_safe(place):
                _refuse(f"{name} points outside the run's copy, and could {harm} {place}", _REMEDY)


def _refuse(cause: str, remedy: str) -> None:
    faults.note(f"stopped before training: {cause}")
    channel.send_last("refusal", cause=cause, remedy=remedy)


def _is_safe(place: str) -> bool:
    """True if the path is in the run's copy, or in a temporary folder that the script has made."""
    if place == os.devnull or _is_inside(place, os.path.realpath(options[variables.WRITABLE])):
        return True
    with open(os.path.join(options[variables.SCRATCH], variables.OLD_TEMPORARIES_FILE)) as file:
        old_temporaries = json.load(file)
    for root, old in old_temporaries.items():
        if place != root and _is_inside(place, root):
            top = os.path.relpath(place, root).split(os.sep)[0]
            if top not in old and os.path.exists(os.path.join(root, top)):
                # A stopped job cannot tidy up, so only a private folder will do, as from mkdtemp.
                return (
                    variables.QUICK not in options
                    or not os.stat(os.path.join(root, top)).st_mode & 0o77
                )
    return False


def _is_inside(place: str, folder: str) -> bool:
    return (place + os.sep).startswith(folder.rstrip(os.sep) + os.sep)
