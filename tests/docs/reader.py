"""Does what a reader of the manual does: types its commands, and opens the results."""

import os
import shlex
import subprocess
from pathlib import Path

import runner
from tests.support.workspace import Done

TRAIN = (Path(__file__).parent / "train.py").read_text()


def activate(work, python):
    work.env["VIRTUAL_ENV"] = str(python.parents[1])
    work.env["PATH"] = f"{python.parent}:{work.env['PATH']}"


def shell(work, script, code=0, folder=None):
    options = {"cwd": folder or work.folder, "env": work.env, "stdin": subprocess.DEVNULL}
    done = subprocess.run(["bash", "-ec", script], capture_output=True, text=True, **options)
    assert done.returncode == code, done.stdout + done.stderr
    return Done(done.returncode, done.stdout, done.stderr)


def in_process(workspace, line):
    program, *arguments = shlex.split(line)
    assert program == "runner"
    done = workspace.runner(*arguments)
    assert done.code == 0, done.stderr
    return done


def newest_case(work):
    folder = max((work.folder / "runner-results").glob("*/"), key=os.path.getmtime)
    assert (folder / "report.html").exists()
    return runner.load_results(folder).to_dict()["cases"][0]
