"""The command line: parses, calls, prints. The only place that exits.

This module imports next to nothing, so that Ctrl-C is handled before the slow imports begin.
"""

import atexit
import gc
import os
import sys

_INTERRUPTED = 130


def main() -> None:
    try:
        import signal

        from runner.lifetime.signals import signals_handled_by, signals_interrupt

        atexit.register(signal.signal, signal.SIGINT, signal.SIG_IGN)  # All is done by then.
        # There is nothing to clean up yet, and a library may swallow an exception as it loads.
        with signals_handled_by(lambda *_: os._exit(_INTERRUPTED)):
            gc.disable()  # Imports leave little garbage, and looking for it takes time.
            from runner.cli.commands import run_command

            gc.freeze()
            gc.enable()
            with signals_interrupt():
                run_command()
    except BaseException as error:
        if _is_interruption(error):
            sys.exit(_INTERRUPTED)
        raise
    finally:
        gc.freeze()  # Python would spend a tenth of a second collecting garbage at exit.


def _is_interruption(error: BaseException | None) -> bool:
    """True for Ctrl-C, also where a library that was loading made another error of it."""
    while isinstance(error, Exception):
        error = error.__cause__ or error.__context__
    return isinstance(error, KeyboardInterrupt)


def __getattr__(name: str) -> object:
    if name != "app":
        raise AttributeError(name)
    from runner.cli.commands import app

    return app
