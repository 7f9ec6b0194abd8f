"""Real DDP and MirroredStrategy, from the job file to the report. The cards are stand-ins."""

import sys
from pathlib import Path

import pytest

from tests.support.nvidia import card, install_cards, python_that_passes_preflight, uuid

pytestmark = [pytest.mark.real, pytest.mark.slow]

HERE = Path(__file__).parent
TORCHRUN = "python -m torch.distributed.run --standalone --nproc-per-node ${gpus} train.py"
ONE_AND_TWO = {"one": {"gpus": 1}, "two": {"gpus": 2}}


@pytest.fixture
def compare(work, nvidia):
    """Card 0 is busy, so two GPUs are cards 1 and 2."""
    install_cards(work, card(0, busy=90), card(1), card(2))
    work.write("cpu_as_gpu.py", (HERE.parent / "probe/stand_ins/cpu_as_gpu.py").read_text())
    (work.root / "card1").write_text("0 0 0")
    env = {name: str(path) for name, path in (nvidia | {"CARD_STATE": work.root / "card"}).items()}

    def compare(script, python, command, targets=ONE_AND_TWO):
        python = python_that_passes_preflight(work, 1, 2, python=python)
        keys = {"command": command, "python": python, "env": env, "targets": targets}
        work.job((HERE / script).read_text(), device="gpu", **keys)
        return work.compare()

    return compare


def trained(done):
    return {gpu["uuid"]: gpu["trained"] for gpu in done.case["targets"]["two"]["gpus"]}


def test_each_rank_is_seen_on_its_card_and_the_slow_one_is_named(compare, torch_python):
    done = compare("ddp.py", torch_python, f"{TORCHRUN} each slow-input", {"two": {"gpus": 2}})
    assert done.code == 0
    assert trained(done) == {uuid(1): True, uuid(2): True}
    assert [gpu["power_watts"] for gpu in done.case["targets"]["two"]["gpus"]] == [70, 70]
    (found,) = [each for each in done.case["findings"] if each["code"] == "straggling-rank"]
    assert found["evidence"]["rank"] == 1


@pytest.mark.parametrize(
    ("batch", "fixed", "size"), [("each", "per-gpu", 32), ("total",) * 2 + (16,)]
)
def test_ddp_scales(compare, torch_python, batch, fixed, size):
    done = compare("ddp.py", torch_python, f"{TORCHRUN} {batch}")
    (row,) = done.case["scaling"]
    assert (row["fixed_batch"], row["samples_per_step"], row["same_work"]) == (fixed, size, True)
    assert row["steady_efficiency"] == pytest.approx(row["steady"]["ratio"] / 2)
    assert not done.findings & {"idle-gpu", "straggling-rank", "unequal-work", "wrong-device"}


def test_two_ranks_on_one_card_leave_the_other_idle(compare, torch_python):
    done = compare("ddp.py", torch_python, f"{TORCHRUN} each one-card", {"two": {"gpus": 2}})
    assert trained(done) == {uuid(1): True, uuid(2): False}
    assert "idle-gpu" in done.findings


def test_a_rank_on_a_card_that_was_not_granted_is_the_wrong_device(compare, torch_python):
    done = compare("ddp.py", torch_python, f"{TORCHRUN} each own-card", {"two": {"gpus": 2}})
    assert (done.code, done.status("two")) == (1, "wrong-device")
    assert done.runs("two")[0]["cause"].endswith(f"rank 1 trained on {uuid(7)}")


@pytest.mark.parametrize(
    ("source", "fixed", "size"),
    [
        ("arrays", "per-gpu", 32),
        ("dataset", "per-gpu", 32),
        ("spread", None, None),
        ("tape", "per-gpu", None),
    ],
)
def test_mirrored_keras_is_seen_on_both_cards(compare, source, fixed, size):
    done = compare("mirrored.py", sys.executable, "python train.py ${gpus} " + source)
    assert done.code == 0
    assert trained(done) == {uuid(1): True, uuid(2): True}
    (row,) = done.case["scaling"]
    assert (row["fixed_batch"], row["samples_per_step"]) == (fixed, size)


def test_keras_on_one_of_two_cards_leaves_the_other_idle(compare):
    done = compare("mirrored.py", sys.executable, "python train.py 1 arrays", {"two": {"gpus": 2}})
    assert trained(done) == {uuid(1): True, uuid(2): False}
    assert "MirroredStrategy" in done.stdout
