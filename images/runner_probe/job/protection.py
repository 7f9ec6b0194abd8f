"""Stops a job that would write over the user's own files, or leave a half-trained model there."""

import json
import os

from runner_probe import variables
from runner_probe.job import channel
from runner_probe.job.startup import options

QUICK_REMEDY = "Give it a path inside the job's folder, or run without --quick."


def check_checkpoint(path: str) -> None:
    """Ends a run that `--quick` may stop, before it saves a checkpoint that would outlast it."""
    is_remote = "://" in path
    place = path if is_remote else os.path.realpath(path)
    if is_remote or (variables.WRITABLE in options and not is_safe(place)):
        cause = f"a run that is stopped would leave a half-trained model in {place}"
        channel.send_last("refusal", cause=cause, remedy=QUICK_REMEDY)


def is_safe(place: str) -> bool:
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
