"""Ends the job before it can save, write or upload anything. It is on once an epoch is cut short.

It watches in three ways, since none sees everything. Python's audit events show files that are
opened, connections and programs. The names of called functions show what C or Rust would write.
And a file that was already open is swapped for the null device.
"""

import os
import re
import stat
import sys
import threading
from contextlib import suppress
from types import CodeType, FrameType
from typing import Any, Callable, Dict, Optional, Set

_WRITING_FLAGS = os.O_WRONLY | os.O_RDWR
_HARMLESS_PATHS = ("/dev/", "/proc/")
_EVENTS = re.compile(
    r"os\.(rename|remove|rmdir|link|symlink|truncate|system|exec|posix_spawn)$|shutil\.|"
    r"subprocess\.|http\.client\.|urllib\.|smtplib\.|ftplib\.|sqlite3\.connect$"
)
_FUNCTIONS = re.compile(
    r"(?i)_?(save(?!_for_|d_)|serialize|export|upload|push_to|imwrite|write_|to_(csv|parquet|sql))"
)
_PACKAGES = {
    *("aim", "boto3", "clearml", "comet_ml", "dvclive", "h5py", "httpx", "huggingface_hub"),
    *("mlflow", "neptune", "optuna", "orbax", "ray", "requests", "safetensors", "smtplib"),
    *("sqlite3", "swanlab", "tensorboard", "tensorboardX", "trackio", "urllib3", "wandb"),
}
_OWN_CODE = ("runner_probe.", "pickle", "importlib.")
_COMPILERS = (
    *("torch._dynamo.convert_frame", "torch._inductor.compile_fx", "triton.compiler"),
    *("tensorflow.python.autograph.pyct", "jax._src.compiler"),
)
IS_POSSIBLE = hasattr(sys, "addaudithook") and os.path.isdir("/proc/self/fd")
"""Audit hooks came with Python 3.8."""


class Guard:
    def __init__(self, end_job: Callable[[Optional[FrameType]], None]) -> None:
        """`end_job` never returns. It gets the frame of the function that was about to write."""
        self._end_job, self._pid = end_job, os.getpid()
        self._lifted_for: Set[int] = set()
        self._harmless: Dict[int, CodeType] = {}
        sys.dont_write_bytecode = True
        _disconnect_open_files()
        sys.addaudithook(self._audit)
        sys.excepthook = lambda *_: end_job(None)

    def watch_calls(self, is_on: bool) -> None:
        """Watching calls slows Python down, so it is off while a validation's batches are timed."""
        sys.setprofile(self._profile if is_on else None)

    def lift(self) -> None:
        """Lets this thread write. It must be the probe's, and never return to the script."""
        self._lifted_for.add(threading.get_ident())
        sys.setprofile(None)

    def _audit(self, event: str, arguments: Any) -> None:
        if event == "open":
            path, _, flags = arguments
            writes = flags & _WRITING_FLAGS and not isinstance(path, int)
            writes = writes and not os.fsdecode(path).startswith(_HARMLESS_PATHS)
        elif event in ("socket.connect", "socket.sendto"):
            writes = isinstance(arguments[1], tuple)  # A loader's workers use local sockets.
        else:
            writes = _EVENTS.match(event)
        if writes:
            self._found(sys._getframe(1))

    def _profile(self, frame: FrameType, event: str, _: Any) -> None:
        if event != "call" or id(frame.f_code) in self._harmless:
            return
        module = _module(frame)
        is_named = _FUNCTIONS.match(frame.f_code.co_name) and not module.startswith(_OWN_CODE)
        if is_named or module.partition(".")[0] in _PACKAGES:
            self._found(frame)
        else:
            self._harmless[id(frame.f_code)] = frame.f_code

    def _found(self, frame: FrameType) -> None:
        # A loader's worker inherits the guard, and only reads.
        if threading.get_ident() in self._lifted_for or os.getpid() != self._pid:
            return
        if not _module(frame).startswith("runner_probe.") and not _is_compiling(frame):
            self._end_job(frame)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def _is_compiling(frame: Optional[FrameType]) -> bool:
    """True inside a compiler, whose files hold no model."""
    while frame and not _module(frame).startswith(_COMPILERS):
        frame = frame.f_back
    return frame is not None


def _disconnect_open_files() -> None:
    """Sends all further writes to the files that are open now, such as a log, to nowhere."""
    import fcntl

    null = os.open(os.devnull, os.O_RDWR)
    for number in map(int, os.listdir("/proc/self/fd")):
        with suppress(OSError):
            # A file that is also read may hold the data, or memory that workers share.
            is_output = fcntl.fcntl(number, fcntl.F_GETFL) & _WRITING_FLAGS == os.O_WRONLY
            if is_output and stat.S_ISREG(os.fstat(number).st_mode):
                os.dup2(null, number)
    os.close(null)
