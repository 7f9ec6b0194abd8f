"""Runs the probe as an engine does, and checks all that it says against the stored format."""

import base64
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

from pydantic import TypeAdapter

from runner.analysis.runs.timed_run import TimedRun
from runner.results.events import Event
from runner.results.model import Run as StoredRun

PACKAGE = Path(__file__).parents[2] / "images" / "runner_probe"
MAIN = PACKAGE / "__main__.py"
SCRIPTS = Path(__file__).parent / "scripts"
KERASES = ["keras-tensorflow", "keras-jax", "tf_keras-tensorflow"]
EVENT = TypeAdapter(Event)


def reject(constant):
    raise AssertionError(f"{constant} is not JSON")


def stored_events(sent, started=0.0):
    """Turns what a recorder sent into stored events, as the supervisor would."""
    events, numbers = [], {"fit": {}, "loop_pass": {}}
    for fields in sent:
        fields = {name: value for name, value in fields.items() if value is not None}
        for name in numbers.keys() & fields.keys():
            fields[name] = numbers[name].setdefault(fields[name], len(numbers[name]))
        if fields.pop("provisional", False):
            continue
        fields["t"] = fields.pop("at", started) - started
        events.append(EVENT.validate_json(json.dumps(fields)))
    return events


class Events:
    def __init__(self, events):
        self.events, self.output = events, ""

    def all(self, kind):
        return [event for event in self.events if event.type == kind]

    def one(self, kind):
        events = self.all(kind)
        assert len(events) == 1, (events, self.output[-3000:])
        return events[0]

    def each(self, kind, field):
        return [getattr(event, field) for event in self.all(kind)]

    @property
    def timed(self):
        """The run as the analysis sees it, with its projection."""
        return TimedRun.of(StoredRun(None, None, self.events))


class Run(Events):
    def __init__(self, folder, stdout):
        self.workdir, self.scratch = folder / "work", folder / "scratch"
        lines = [json.loads(line, parse_constant=reject) for line in stdout.splitlines()]
        assert [line["seq"] for line in lines] == list(range(len(lines)))
        self.raw = b"".join(base64.b64decode(x["data"]) for x in lines if x["type"] == "output")
        self.output = self.raw.decode(errors="replace")
        self.events = []
        for line in lines:
            if line["type"] != "output":
                event = EVENT.validate_json(json.dumps(line))
                assert set(line) <= set(type(event).model_fields)
                self.events.append(event)
        assert lines[-1]["type"] == "exit"
        self.exit = self.events[-1]

    def ok(self):
        assert self.exit.code == 0, self.output[-3000:]
        assert "runner: the probe" not in self.output, self.output[-3000:]
        return self

    @property
    def said(self):
        """What the script printed as `SAID {json}`."""
        return json.loads(self.output.rpartition("SAID ")[2].splitlines()[0])

    def case(self, name):
        """The events of one case of a script that runs several, with what it returned."""
        said = self.said[name]
        events = Events(stored_events(said["sent"], said["started"]))
        events.result = said.get("result")
        return events


def start(folder, script=None, *, python=sys.executable, args=(), files=None, env=None, **spec):
    """`script` is a program's text, or the path of one."""
    workdir = folder / "work"
    workdir.mkdir(parents=True, exist_ok=True)
    files = dict(files or {})
    if (env or {}).get("KERAS_BACKEND") == "jax" and not {"tf.data", "tf_data"} & set(args):
        # Keras would spend seconds importing it.
        (folder / "hidden").mkdir(exist_ok=True)
        (folder / "hidden" / "tensorflow.py").write_text("raise ImportError")
        env = env | {"PYTHONPATH": folder / "hidden"}
    if script is not None:
        files["train.py"] = script.read_text() if isinstance(script, Path) else script
    for name, text in files.items():
        (workdir / name).parent.mkdir(parents=True, exist_ok=True)
        (workdir / name).write_text(textwrap.dedent(text))
    spec.setdefault("command", [str(python), "train.py", *args])
    spec.update(workdir=str(workdir), scratch=str(folder / "scratch"))
    (folder / "spec.json").write_text(json.dumps(spec))
    return subprocess.Popen(
        [python, MAIN, "run", folder / "spec.json"],
        stdout=subprocess.PIPE,
        env=environment(folder, env),
    )


def environment(folder, env=None):
    """With a home of its own, so that no test touches the real ~/.keras."""
    inherited = {name: value for name, value in os.environ.items() if "KERAS" not in name}
    own = {"HOME": str(folder / "home"), "CUDA_VISIBLE_DEVICES": "-1", "TF_CPP_MIN_LOG_LEVEL": "2"}
    return inherited | own | {name: str(value) for name, value in (env or {}).items()}


def finish(folder, process):
    stdout, _ = process.communicate()
    assert process.returncode == 0
    return Run(folder, stdout)


def run(folder, script=None, **options):
    return finish(folder, start(folder, script, **options))


def run_paced(folder, name, **options):
    """Runs a script whose cases use the fake clock of scripts/paced.py."""
    files = {"paced.py": (SCRIPTS / "paced.py").read_text()}
    return run(folder, SCRIPTS / name, files=files, **options).ok()


def run_cases(folder, name, args, settings, **options):
    """Returns what each case of a script that uses scripts/settings_cases.py said."""
    files = {"settings_cases.py": (SCRIPTS / "settings_cases.py").read_text()}
    options |= {"files": files, "args": args, "settings": settings}
    return run(folder, SCRIPTS / name, **options).ok().said


def ask(folder, command, *, python=sys.executable, env=None):
    """Runs `facts` or `check`."""
    stdout = subprocess.check_output([python, MAIN, command], env=environment(folder, env))
    return json.loads(stdout)
