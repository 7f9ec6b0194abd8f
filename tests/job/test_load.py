import re
from pathlib import Path

import pytest

from runner.devices.choice import CPU, DeviceOption
from runner.errors import UsageError
from runner.job import Cloud, Target, load_job
from tests.job.samples import EVERY_KEY, RUN, devices, launch


def test_every_key_reaches_the_job(load, folder):
    job = load(EVERY_KEY)
    assert (job.name, job.repeats, job.baseline, job.warmup, job.seed) == ("café", 5, "big", 2, 7)
    assert job.timeout_seconds == 5400
    assert re.search(job.epoch_pattern, "done in 1.5s")["seconds"] == "1.5"
    assert job.data == {"sets/train": folder / "train.py"}
    assert job.outputs == ("model.keras", "logs/*.csv")
    assert job.targets == (
        Target(
            "small",
            CPU,
            engine="docker",
            host="ssh://me@[::1]:2222",
            python_version="3.10",
            requirements=("numpy==1.26.4",),
            cpus=2,
            memory_bytes=1536 * 2**20,
            network=False,
        ),
        Target(
            "big",
            DeviceOption("index", "1"),
            engine="docker",
            cloud=Cloud({"accelerators": {"T4": 1}, "use_spot": False}, 0.5),
            image="example/keras:3",
            precision="mixed",
            xla=True,
            price_per_hour=0.35,
        ),
    )


def test_a_command_alone_gets_the_defaults(load, folder):
    job = load(RUN)
    assert devices(job) == {"cpu": "cpu", "gpu": "auto"}
    assert (job.name, job.baseline, job.repeats) == (folder.name, "cpu", 3)
    assert (job.seed, job.warmup, job.timeout_seconds) == (0, None, None)
    assert [case.sweep for case in job.cases] == [{}]


@pytest.mark.parametrize(
    ("script", "word"),
    [("train.py", "train.py"), ("my ${x} é.py", "my ${x} é.py"), ("-c.py", "./-c.py")],
)
def test_a_bare_script_is_a_job(folder, script, word):
    (folder / script).touch()
    job = load_job(folder / script)
    assert launch(job).command == ("python", word)
    assert (job.name, job.folder) == (script[:-3], folder)


def test_paths_are_relative_to_the_job_file_and_not_to_the_caller(folder, monkeypatch):
    home = folder / "mes données"
    (home / "sets").mkdir(parents=True)
    (home / "go.py").touch()
    (home / "job.yaml").write_text("command: python go.py\ndata: {a: sets, b: ~/train.py}")
    monkeypatch.setenv("HOME", str(folder))
    job = load_job(Path("mes données"))
    assert job.source == home / "job.yaml"
    assert job.data == {"a": home / "sets", "b": folder / "train.py"}


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("trian.py", "did you mean 'train.py'"),
        (".", "no job.yaml"),
        ("my book.ipynb", "cannot be read as a notebook"),
        ("x" * 5000, "does not exist"),
    ],
    ids=["misspelt", "folder", "notebook", "too-long"],
)
def test_a_path_that_is_no_job_says_why(folder, name, said):
    (folder / "my book.ipynb").write_text("{}")
    with pytest.raises(UsageError, match=said):
        load_job(Path(name))


def test_null_turns_the_seed_off_and_is_the_default_elsewhere(load):
    job = load(RUN + "seed: null\nrepeats:\nwarmup: Auto\nenv:")
    assert (job.seed, job.repeats, job.warmup) == (None, 3, None)
    assert load(RUN + "warmup: 0").warmup == 0


def test_every_mistake_is_listed_in_order_with_its_line(mistakes):
    lines = mistakes(
        """
        command: python train.py ${epoch}
        parms:
          epochs: 5
          lr: [1]
        repeats: many
        baseline: cpuu
        data: {sets: nowhere}
        targets:
          cpu: {device: cpo}
          gpu:
            engin: docker
            timeout: 5m
        repeats: 2
        """,
        only=("gpuu",),
    )
    expected = [
        "job.yaml:1: .*'\\${epoch}' is not a param; did you mean 'epochs'",
        "job.yaml:2: unknown key 'parms'; did you mean 'params'",
        "job.yaml:4: params.lr: expected one value",
        "job.yaml:5: repeats: 'many' is not a whole number",
        "job.yaml:6: .*did you mean 'cpu'",
        "job.yaml:7: .*nowhere does not exist",
        "job.yaml:9: .*did you mean 'cpu'",
        "job.yaml:11: .*did you mean 'engine'",
        "job.yaml:12: .*move it to the top level",
        "job.yaml:13: 'repeats' is already set on line 5",
        "--only: .*did you mean 'gpu'",
    ]
    for line, pattern in zip(lines, expected, strict=True):
        assert re.match(pattern, line)
