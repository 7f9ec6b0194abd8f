"""Runs a notebook's cells through IPython: `python -m runner_probe.notebook train.ipynb`.

The `ipython` command would do, but it exits with 0 when it cannot read the notebook.
"""

import importlib
import json
import os
import sys
from typing import Any


def run(path: str) -> int:
    """Returns 1 at the first cell that fails. As in Jupyter, cells run in the notebook's folder."""
    with open(path, encoding="utf-8-sig") as file:
        cells = json.load(file)["cells"]
    os.chdir(os.path.dirname(os.path.abspath(path)))
    sys.path[0] = os.getcwd()
    shell = _make_shell()
    for cell in cells:
        tags = cell.get("metadata", {}).get("tags", ())
        if cell["cell_type"] == "code" and "skip-execution" not in tags:
            result = shell.run_cell("".join(cell["source"]), store_history=True)
            if isinstance(result.error_in_exec, SystemExit):
                raise result.error_in_exec
            if not result.success and "raises-exception" not in tags:
                return 1
    return 0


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
