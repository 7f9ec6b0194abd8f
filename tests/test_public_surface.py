"""Uses everything that docs/commands.md promises, as a program written for release 0.1.0 would.

The names here are typed out on purpose. Add to them, and never remove one.
"""

import csv
import inspect
import io
import json
import logging
import re
import subprocess
import sys
from pathlib import Path

import pytest
from typer.main import get_command

import runner
from runner.cli import app

SAMPLE = Path(__file__).parent / "results" / "formats" / "v1" / "cnn-jax"
REPORT_FLAGS = "--format --price --baseline --min-speedup"
FLAGS = {
    "compare": "--device --only --set --repeats --engine --quick --diagnose --dry-run --host "
    f"--yes --verbose --out {REPORT_FLAGS}",
    "init": "",
    "report": REPORT_FLAGS,
    "import": f"--out {REPORT_FLAGS}",
    "resume": f"--allow-changed --yes --verbose {REPORT_FLAGS}",
    "doctor": "--host",
    "build": "--host",
    "clean": "--host --caches",
}
CSV_COLUMNS = """job case target device device_name fell_back price_per_hour run status projected
    wall_seconds train_seconds steady_epoch_seconds epoch fit warmup epoch_seconds steps loss"""
FINDING_CODES = """wrong-device gpu-fallback device-unverified price-assumed no-epochs unequal-work
    loss-mismatch settings-differ noisy input-bound small-steps fit-in-loop slow-warmup slowdown
    rnn-without-cudnn"""
SCRIPT = """
import sys, runner_probe
for epoch in runner_probe.epochs(range(int(sys.argv[1]))):
    with runner_probe.phase("load"):
        sum(range(1000))
    runner_probe.log(loss=1 / (epoch + 1), steps=5, accuracy=0.5)
"""


@pytest.mark.parametrize("command", FLAGS)
def test_each_command_keeps_its_flags(command):
    parameters = get_command(app).commands[command].params
    assert set(FLAGS[command].split()) <= {flag for each in parameters for flag in each.opts}


def test_each_job_key_is_still_in_the_schema():
    released = json.loads((Path(__file__).parent / "released_job_keys.json").read_text())
    schema = json.loads((Path(__file__).parents[1] / "docs" / "job.schema.json").read_text())
    for name, keys in released.items():
        model = schema if name == "job" else schema["$defs"][name]
        assert set(keys) <= set(model["properties"])


def test_each_finding_code_is_still_given_and_documented():
    package = Path(runner.__file__).parent
    source = "".join(path.read_text() for path in package.glob("analysis/**/*.py"))
    documented = re.findall(
        r"(?m)^\| `([\w-]+)`", (package.parent / "docs/findings.md").read_text()
    )
    for code in FINDING_CODES.split():
        assert f'"{code}"' in source
        assert code in documented


def test_the_functions_keep_their_arguments():
    compare = inspect.signature(runner.compare)
    compare.bind(job="job.yaml")
    keywords = "out devices only params repeats engine host baseline prices quick diagnose yes"
    compare.bind("job.yaml", **dict.fromkeys(keywords.split()))
    inspect.signature(runner.load_results).bind("one", "two", baseline="cpu", prices={})


def test_the_errors_keep_their_family_and_exit_codes():
    assert issubclass(runner.JobError, runner.UsageError)
    assert issubclass(runner.ResultsError, runner.UsageError)
    assert issubclass(runner.Interrupted, KeyboardInterrupt)
    for kind, code in [(runner.UsageError, 2), (runner.NotReadyError, 3)]:
        error = kind("the cause", "the remedy")
        assert isinstance(error, runner.RunnerError)
        assert (error.cause, error.remedy, error.exit_code) == ("the cause", "the remedy", code)
    assert runner.Interrupted(Path("results")).results_dir == Path("results")


@pytest.mark.real
def test_a_program_compares_a_job_and_loads_its_results(work, monkeypatch, caplog):
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    monkeypatch.setenv("XDG_CACHE_HOME", work.env["XDG_CACHE_HOME"])
    targets = {"a": {}, "b": {}, "left-out": {}}
    job = work.job(SCRIPT, command="python train.py ${n}", params={"n": 9}, targets=targets)
    options = {"baseline": "b", "prices": {"a": 1.0, "b": 2.0}}
    with caplog.at_level(logging.INFO, "runner"):
        report = runner.compare(
            job,
            out=work.out,
            only=["a", "b"],
            params={"n": 2},
            repeats=1,
            engine="process",
            **options,
        )

    assert isinstance(report, runner.Report)
    data = report.to_dict()
    assert data == runner.load_results(work.out, **options).to_dict()
    assert data["sources"][0]["runner_version"] == runner.__version__
    (case,) = data["cases"]
    assert (list(case["targets"]), list(case["speedups"])) == (["a", "b"], ["a"])
    assert case["targets"]["b"]["price_per_hour"] == 2
    (run,) = case["targets"]["a"]["runs"]
    assert (run["loss"], run["final_metrics"]) == ([1, 0.5], {"accuracy": 0.5})
    assert list(run["phase_seconds"]) == ["load"]
    assert {record.name for record in caplog.records} == {"runner"}


def test_a_program_catches_the_errors(work, tmp_path):
    with pytest.raises(runner.JobError):
        runner.compare(work.write("bad.yaml", "repeets: 3"))
    with pytest.raises(runner.ResultsError):
        runner.load_results(tmp_path / "missing")
    with pytest.raises(runner.NotReadyError):
        runner.compare(work.job(), out=work.out, devices=["cpu"], engine="docker")


@pytest.mark.real
def test_the_probe_does_nothing_outside_a_run():
    script = SCRIPT + "print(epoch)"
    assert subprocess.check_output([sys.executable, "-c", script, "3"], text=True) == "2\n"


@pytest.mark.real
def test_a_script_reads_the_csv_and_the_gates_exit_code(work):
    flags = ["--format", "csv", "--price", "gpu=6.88", "--baseline", "cpu"]
    done = work.runner("report", SAMPLE, *flags, "--min-speedup", "100")

    assert done.code == 4
    rows = list(csv.DictReader(io.StringIO(done.stdout)))
    assert set(CSV_COLUMNS.split()) <= set(rows[0])
    assert {row["price_per_hour"] for row in rows if row["target"] == "gpu"} == {"6.88"}


@pytest.mark.real
def test_a_script_imports_totals(work):
    done = work.runner("import", "cpu=394s", "gpu=151s", "--out", work.out, "--format", "json")
    assert done.code == 0
    assert done.case["speedups"]["gpu"]["wall"]["ratio"] == pytest.approx(394 / 151)
