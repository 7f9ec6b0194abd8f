import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.probe.harness import SCRIPTS, run

pytestmark = pytest.mark.real

DELAY = 0.05
SLOW, HEALTHY = True, False


def diagnose(folder, flavour, backend, kind, python=sys.executable):
    options = {"args": [flavour, kind, str(DELAY)], "env": {"KERAS_BACKEND": backend}}
    result = run(folder, SCRIPTS / "fed.py", python=python, diagnose=True, **options).ok()
    assert [path.name for path in result.workdir.iterdir()] == ["train.py"]
    assert (result.exit.stopped, result.all("epoch")) == (None, [])
    return result.one("diagnosis")


def check(diagnosis, is_slow):
    assert diagnosis.declined is None
    assert diagnosis.held_step_seconds < DELAY / 3
    if is_slow:
        assert diagnosis.real_step_seconds > 0.9 * DELAY
    else:
        assert diagnosis.real_step_seconds < DELAY / 3


def test_each_kind_of_input_is_measured(tmp_path):
    cases = [
        ("tensorflow", "tf.data", SLOW),
        ("jax", "PyDataset", SLOW),
        ("jax", "generator", SLOW),
        ("jax", "arrays", HEALTHY),
    ]
    # Together, since the slow ones mostly sleep.
    with ThreadPoolExecutor() as pool:
        found = list(pool.map(lambda c: diagnose(tmp_path / c[1], "keras", *c[:2]), cases))
    for diagnosis, (_, kind, is_slow) in zip(found, cases, strict=True):
        assert diagnosis.input_kind == kind
        check(diagnosis, is_slow)


def test_batches_of_many_shapes_are_declined(tmp_path):
    diagnosis = diagnose(tmp_path, "keras", "jax", "ragged")
    assert "shape" in diagnosis.declined
    assert (diagnosis.real_step_seconds, diagnosis.held_step_seconds) == (None, None)


@pytest.mark.images
@pytest.mark.parametrize(
    ("flavour", "backend", "kind", "is_slow"),
    [
        ("keras", "tensorflow", "arrays", HEALTHY),
        ("keras", "tensorflow", "cached", HEALTHY),
        ("keras", "tensorflow", "PyDataset", SLOW),
        ("keras", "tensorflow", "generator", SLOW),
        ("keras", "jax", "tf.data", SLOW),
        ("keras", "torch", "arrays", HEALTHY),
        ("keras", "torch", "PyDataset", SLOW),
        ("tf_keras", "tensorflow", "arrays", HEALTHY),
        ("tf_keras", "tensorflow", "PyDataset", SLOW),
    ],
)
def test_the_other_pairs_of_keras_and_input(
    tmp_path, torch_python, flavour, backend, kind, is_slow
):
    python = torch_python if backend == "torch" else sys.executable
    check(diagnose(tmp_path, flavour, backend, kind, python), is_slow)
