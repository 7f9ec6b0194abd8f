"""Runs a small script whose `step()` asks the probe what the script is going to do."""

import runpy
import textwrap
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any


def run_script(folder: Path, source: str, ask: Callable[[], Any], **names: Any) -> tuple[Any, int]:
    """Returns what `ask` gave in the first step, and the number of steps that the script made."""
    path, answers, steps = folder / "train.py", [], []
    path.write_text(textwrap.dedent(source).lstrip("\n"))

    def step(*_: Any) -> None:
        if not steps:
            answers.append(ask())
        steps.append(None)

    def run() -> None:
        try:
            runpy.run_path(str(path), {"step": step, **names})
        except SystemExit:
            return

    # Like the probe's own frames, these must not be taken for a part of the script.
    for function in (step, run):
        function.__code__ = function.__code__.replace(co_filename="<probe>")
    with ThreadPoolExecutor(1) as pool:  # Its stack has none of pytest's loops.
        pool.submit(run).result()
    return next(iter(answers), None), len(steps)
