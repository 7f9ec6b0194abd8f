"""The `run` command: prepares for one job, follows it, and sends its `exit` event.

Only the probe writes to stdout, so the job cannot corrupt an event. The job's output goes there
too, as `output` lines in Base64. The probe's own exit code is 0 whenever it has sent `exit`.
"""

import json
import os
import re
import subprocess
from contextlib import suppress

from runner_probe import system, variables
from runner_probe.supervisor import network
from runner_probe.supervisor.cache import Caches
from runner_probe.supervisor.files import JobFiles
from runner_probe.supervisor.spec import Spec
from runner_probe.supervisor.stream import Stream
from runner_probe.supervisor.telemetry import Telemetry
from runner_probe.supervisor.watch import Alarm, Watch

_CANNOT_START = 127  # As a shell's exit code for a missing program.


def supervise(spec: Spec) -> None:
    stream, alarm = Stream(spec.all_output), Alarm()
    try:
        _prepare(spec)
        kept_code = None if spec.compile_afresh else spec.compiled
        cache = Caches(spec.cache_folder, spec.cache_kernels, kept_code)
        files = JobFiles(spec)
        watch = Watch(spec, stream, alarm, Telemetry(spec.gpus))
    except (OSError, ValueError, re.error, subprocess.SubprocessError) as error:
        stream.note(f"cannot start {spec.command[0]!r}: {_why_it_cannot_start(error, spec)}")
        stream.send({"type": "exit", "code": _CANNOT_START})
        stream.flush()
        return
    usage, ending = watch.until_exit()
    ending["cache_grew"] = cache.grew()
    if not watch.cut_short:  # Its checkpoints are half-trained.
        ending.update(files.collect(stream.note))
        ending["unmatched_outputs"] = files.unmatched
    stream.send_tail()
    stream.send(usage)
    stream.send(ending)
    stream.flush()


def _prepare(spec: Spec) -> None:
    os.makedirs(os.path.join(spec.scratch, "outputs"), exist_ok=True)
    if not os.path.isdir(spec.workdir):
        raise ValueError(f"its folder {spec.workdir} is missing")
    if spec.cpus and not hasattr(os, "sched_setaffinity"):
        raise ValueError("this system cannot pin a process to cores; remove `cpus`")
    if not set(spec.cpus) <= set(system.allowed_cores()):
        raise ValueError(f"it needs cores {spec.cpus}, and only {system.allowed_cores()} are ours")
    if spec.protect_user_files:
        _list_old_temporaries(spec.scratch)
    if spec.isolate_network:
        try:
            network.isolate()
        except OSError as error:
            raise ValueError(f"the network cannot be cut off here ({error})") from error


def _list_old_temporaries(scratch: str) -> None:
    """Lists what /tmp and the like hold now, so that the job's own folders can be told apart."""
    listing = {}
    for root in filter(None, [os.getenv("TMPDIR"), "/tmp", "/var/tmp", "/dev/shm"]):
        with suppress(OSError):
            listing[os.path.realpath(root)] = os.listdir(root)
    with open(os.path.join(scratch, variables.OLD_TEMPORARIES_FILE), "w") as file:
        json.dump(listing, file)


def _why_it_cannot_start(error: Exception, spec: Spec) -> str:
    program = os.path.join(spec.workdir, spec.command[0])
    if isinstance(error, FileNotFoundError):
        if not os.path.isfile(program):
            return "command not found"
        if "/" in spec.command[0]:
            return "the interpreter on its first line was not found"
        return f"command not found; for the file in the job's folder, write ./{spec.command[0]}"
    if isinstance(error, re.error):
        return f"`epoch_pattern` is not valid on this Python: {error}"
    return error.strerror if isinstance(error, OSError) and error.strerror else str(error)
