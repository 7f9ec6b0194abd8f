"""A user's folder, and the real `runner` command run in it."""

import io
import json
import os
import subprocess
import sys
import textwrap
import time
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from unittest.mock import Mock

import pytest
import yaml

import runner.cli

LOOP = """
import sys, time, runner_probe
count, seconds = int(sys.argv[1]), float(sys.argv[2])
for epoch in runner_probe.epochs(range(count)):
    time.sleep(seconds)
    runner_probe.log(loss=1 / (epoch + 1))
    print("finished epoch", epoch)
"""
"""A job that needs no framework: `python train.py EPOCHS SECONDS`."""


def wait_until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return result


@dataclass
class Done:
    code: int
    stdout: str
    stderr: str

    @property
    def report(self):
        assert self.stdout, self.stderr
        return json.loads(self.stdout)

    @property
    def case(self):
        return self.report["cases"][0]

    @property
    def findings(self):
        return {finding["code"] for finding in self.case["findings"]}

    def runs(self, target="a"):
        return self.case["targets"][target]["runs"]

    def status(self, target="a"):
        return self.case["targets"][target]["status"]

    def log(self, target="a", run=0):
        return Path(self.runs(target)[run]["log"]).read_text()


class Started:
    def __init__(self, process, stdout, stderr):
        self.process, self._stdout, self._stderr = process, stdout, stderr

    @property
    def stderr(self):
        return self._stderr.read_text(errors="replace")

    def wait_for(self, text):
        wait_until(lambda: text in self.stderr or self.process.poll() is not None)
        assert text in self.stderr

    def finish(self):
        done = Done(self.process.wait(), self._stdout.read_text(), self.stderr)
        assert "runner/cli/__init__.py" not in done.stderr, "a traceback reached the user"
        return done


class Workspace:
    def __init__(self, root):
        self.root = root
        self.folder = root / "my projèct"
        self.folder.mkdir()
        self.out = root / "results"
        self.env = {
            **os.environ,
            "VIRTUAL_ENV": sys.prefix,
            "XDG_CACHE_HOME": str(root / "cache"),
            "KERAS_HOME": str(root / "keras"),
        }
        self.command = [sys.executable, "-I", "-m", "runner"]
        self._numbers = count()
        self._started = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._started:
            process.terminate()
            process.wait()

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def tool(self, name, text):
        """Puts a program first on the runner's PATH."""
        path = self.root / "bin" / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        self.env["PATH"] = f"{path.parent}:{self.env['PATH']}"
        return path

    def job(self, script=LOOP, **keys):
        self.write("train.py", script)
        defaults = {
            "command": "python train.py 3 0.02",
            "repeats": 1,
            "device": "cpu",
            "targets": {"a": {}},
        }
        return self.write("job.yaml", yaml.safe_dump(defaults | keys, sort_keys=False))

    def start(self, *arguments, stdin=subprocess.DEVNULL):
        number = next(self._numbers)
        stdout, stderr = self.root / f"stdout-{number}", self.root / f"stderr-{number}"
        with stdout.open("w") as out, stderr.open("w") as err:
            process = subprocess.Popen(
                [*self.command, *map(str, arguments)],
                cwd=self.folder,
                env=self.env,
                stdin=stdin,
                stdout=out,
                stderr=err,
            )
        self._started.append(process)
        return Started(process, stdout, stderr)

    def runner(self, *arguments):
        return self.start(*arguments).finish()

    def _compare_into_new_folder(self):
        if self.out.exists():
            self.out = self.root / f"results-{next(self._numbers)}"
        return ["compare", "job.yaml", "--out", self.out, "--format", "json"]

    def start_comparing(self, *arguments, **options):
        return self.start(*self._compare_into_new_folder(), *arguments, **options)

    def compare(self, *arguments):
        return self.runner(*self._compare_into_new_folder(), *arguments)

    def stored_report(self):
        return self.runner("report", self.out, "--format", "json")

    def resume(self, *arguments):
        return self.runner("resume", self.out, "--format", "json", *arguments)

    def journal(self, kind):
        path = self.out / "journal.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [entry for entry in map(json.loads, lines) if entry["type"] == kind]

    def epochs_stored(self):
        files = self.out.glob("runs/*/events.jsonl")
        return sum(path.read_text().count('"type":"epoch"') for path in files)

    def leftovers(self):
        return list((self.root / "cache").glob("*/scratch/*"))


class InProcessWorkspace(Workspace):
    """Runs each command in the test's own process, except those begun with `start`."""

    def runner(self, *arguments):
        stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in "12")
        with self.patched() as patch:
            patch.setattr(sys, "argv", ["runner", *map(str, arguments)])
            patch.setattr(sys, "stdin", io.StringIO())
            patch.setattr(sys, "stdout", stdout)
            patch.setattr(sys, "stderr", stderr)
            with pytest.raises(SystemExit) as exited:
                runner.cli.main()
        printed = (stream.buffer.getvalue().decode(errors="replace") for stream in (stdout, stderr))
        return Done(exited.value.code, *printed)

    @contextmanager
    def patched(self):
        """Makes this process look like one that the user started in the folder."""
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(self.folder)
            for name in os.environ.keys() - self.env.keys():
                patch.delenv(name)
            for name, value in self.env.items():
                patch.setenv(name, value)
            # These would change the process for good.
            patch.setattr("runner.cli.commands.guard_output", lambda: None)
            patch.setattr("runner.cli.atexit", Mock())
            patch.setattr("gc.freeze", lambda: None)
            yield patch


def containers_of(client, process):
    """Those that this runner process made."""
    listed = client.containers(all=True, filters={"label": "device-runner.owner"})
    return [c for c in listed if f"-{process.pid}-" in c["Labels"]["device-runner.owner"]]
