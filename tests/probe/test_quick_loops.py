"""`--quick` in the real frameworks' loops. They run on a fake clock, so times are exact."""

import sys

import pytest

from tests.probe.harness import SCRIPTS, run

SLOW = pytest.mark.slow
pytestmark = pytest.mark.real
FILES = {"paced.py": (SCRIPTS / "paced.py").read_text()}
STEPS_SECONDS, VALIDATION_SECONDS = 400 * 0.1, 40 * 0.05


def stopped(folder, python, name, launcher=(), **options):
    command = [str(python), *launcher, "train.py", name]
    script = SCRIPTS / "quick_loops.py"
    return run(folder, script, files=FILES, command=command, quick_seconds=2, **options)


def assert_projected(events, validations, steps=400):
    timed, stop = events.ok().timed, events.one("stop")
    written = {path.name for path in events.workdir.rglob("*") if path.is_file()}

    assert timed.train == pytest.approx(STEPS_SECONDS + validations * VALIDATION_SECONDS, rel=0.02)
    assert (timed.step_count, timed.epoch_count, timed.epochs) == (steps, 4, [])
    assert stop.by_steps.steps_done < 50
    assert {name for name in written if not name.endswith(".pyc")} == {"train.py", "paced.py"}


@pytest.mark.parametrize(
    ("name", "validations"),
    [
        ("plain", 4),
        pytest.param("lightning", 4, marks=SLOW),
        pytest.param("transformers", 3, marks=SLOW),
        pytest.param("jax", 4, marks=SLOW),
        pytest.param("tape", 4, marks=SLOW),
    ],
)
def test_a_loop_is_projected_and_saves_nothing(tmp_path, torch_python, name, validations):
    python = sys.executable if name == "tape" else torch_python
    events = stopped(tmp_path, python, name)

    assert_projected(events, validations)
    assert ("early-stopping" in events.one("stop").caveats) == (name == "lightning")


@SLOW
@pytest.mark.parametrize("name", ["plain", "lightning", "transformers"])
def test_a_validation_that_ends_before_it_is_cut_short_is_timed(tmp_path, torch_python, name):
    stop = stopped(tmp_path, torch_python, name, env={"VALIDATION_STEPS": "4"}).ok().one("stop")
    (validation,) = (each for each in stop.by_steps.pauses if each.kind == "validation")
    assert (validation.seconds, stop.unseen) == (pytest.approx((4 * 0.05,), rel=0.02), ())


@SLOW
@pytest.mark.parametrize(
    ("name", "validations"), [("plain", 4), ("lightning", 4), ("transformers", 3)]
)
def test_ranks_validate_together_and_none_saves(tmp_path, torch_python, name, validations):
    launcher = "-m", "torch.distributed.run", "--standalone", "--nproc-per-node=2"
    events = stopped(tmp_path, torch_python, name, launcher)

    assert_projected(events, validations)
    assert events.timed.ranks == 2


@SLOW
def test_lightnings_steps_are_counted_when_the_script_accumulates_by_hand(tmp_path, torch_python):
    assert_projected(stopped(tmp_path, torch_python, "lightning_by_hand"), 4, steps=200)


@SLOW
def test_a_checkpoint_outside_the_runs_copy_is_refused(tmp_path, torch_python):
    own = tmp_path / "checkpoints"
    own.mkdir()
    env = {"OUTPUT": own, "SAVE_STEPS": 5}
    events = stopped(tmp_path, torch_python, "transformers", env=env, protect_user_files=True)

    assert events.one("refusal").cause.endswith(f"a half-trained model in {own}")
    assert not list(own.iterdir())


@SLOW
@pytest.mark.parametrize("way", ["orbax", "safetensors", "checkpoint-manager", "keras"])
def test_other_savers_are_refused_outside_the_runs_copy_too(tmp_path, torch_python, way):
    own = tmp_path / "checkpoints"
    own.mkdir()
    python = torch_python if way in ("orbax", "safetensors") else sys.executable
    options = {"env": {"OUTPUT": own}, "protect_user_files": True, "quick_seconds": 2}
    events = run(tmp_path, SCRIPTS / "savers.py", python=python, args=[way], files=FILES, **options)

    assert f"a half-trained model in {own}" in events.one("refusal").cause
    assert not list(own.iterdir())
