"""Finds the validation of a script that uses the compiler and no loader, from `eval` and `train`.

The probe does not watch the script's own classes there, so it may see no call of the model.
"""

import functools
import threading
from typing import Any

from runner_probe.job.hooks.torch import compiler
from runner_probe.job.inferred import step_recorder


class _Thread(threading.local):
    is_switching = False
    """True while a module passes its new mode on to its parts."""
    has_begun_validation = False


_thread = _Thread()


def install(base: Any) -> None:
    train = base.train

    @functools.wraps(train)
    def watched_train(self: Any, mode: bool = True) -> Any:
        if compiler.is_tracing() or _thread.is_switching:
            return train(self, mode)
        compiler.observe(_before_switch, mode)
        _thread.is_switching = True
        try:
            return train(self, mode)
        finally:
            _thread.is_switching = False

    base.train = compiler.never_compiled(watched_train)


def _before_switch(is_training: bool) -> None:
    recorder = step_recorder()
    if recorder is None or recorder.fit is None or recorder.passes.training:
        return
    if is_training:
        if _thread.has_begun_validation and recorder.is_validating:
            recorder.end_validation()
        _thread.has_begun_validation = False
    elif not compiler.is_capturing and recorder.may_be_validation():
        recorder.begin_validation()
        _thread.has_begun_validation = True
