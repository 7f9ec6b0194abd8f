"""Runs a notebook's cells through IPython: `python -m runner_probe.notebook train.ipynb`.

The `ipython` command would do, but it exits with 0 when it cannot read the notebook.
"""

import importlib
import json
import os
import re
import sys
from typing import Any, List

# Jupyter goes on after any `!` command that fails. That suits `!nvidia-smi`, but not a training.
_RUNS_A_SCRIPT = re.compile(
    r"(^|[\s;&/])(python[\d.]* (?!-m pip)|torchrun |accelerate launch |deepspeed |\S+\.sh\b)"
)


def run(path: str) -> int:
    """Returns 1 at the first cell that fails. As in Jupyter, cells run in the notebook's folder."""
    with open(path, encoding="utf-8-sig") as file:
        cells = json.load(file)["cells"]
    os.chdir(os.path.dirname(os.path.abspath(path)))
    sys.path[0] = os.getcwd()
    shell = _make_shell()
    failures = _watch_scripts(shell)
    for cell in cells:
        tags = cell.get("metadata", {}).get("tags", ())
        if cell["cell_type"] == "code" and "skip-execution" not in tags:
            result = shell.run_cell("".join(cell["source"]), store_history=True)
            if isinstance(result.error_in_exec, SystemExit):
                raise result.error_in_exec
            if (failures or not result.success) and "raises-exception" not in tags:
                return 1
            failures.clear()
    return 0


def _watch_scripts(shell: Any) -> List[object]:
    """Returns a list that grows whenever a script that `!` or `%run` started fails."""
    failures: List[object] = []
    system, execute_file = shell.system, shell.safe_execfile

    def watched_system(command: str) -> None:
        system(command)
        if shell.user_ns.get("_exit_code") and _RUNS_A_SCRIPT.search(command):
            failures.append(command)

    def watched_execute_file(*arguments: Any, **options: Any) -> None:
        try:
            execute_file(*arguments, **dict(options, raise_exceptions=True))
        except BaseException as error:
            failures.append(error)
            shell.showtraceback()

    shell.system, shell.safe_execfile = watched_system, watched_execute_file
    return failures


def _make_shell() -> Any:
    shell_type = importlib.import_module("IPython.core.interactiveshell").InteractiveShell
    # No window opens for `%matplotlib`, and the shell's own environment is not mixed with ours.
    shell_type.enable_gui = shell_type.init_virtualenv = lambda *_, **__: None
    config = importlib.import_module("traitlets.config").Config()
    config.HistoryManager.enabled = False
    config.InteractiveShell.xmode = "Plain"
    config.InteractiveShell.colors = "nocolor"
    return shell_type.instance(config=config)


if __name__ == "__main__":
    del sys.argv[0]
    sys.exit(run(sys.argv[0]))
