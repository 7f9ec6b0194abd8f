"""Real trainings in several processes: ranks are one training, and folds are several."""

import pytest

from tests.probe.harness import SCRIPTS, run

pytestmark = pytest.mark.real
TORCHRUN = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone"]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}


@pytest.mark.parametrize(
    ("way", "launcher"),
    [
        ("rank_of_ddp", [*TORCHRUN, "--local-addr=127.0.0.1"]),
        ("spawn", []),
        pytest.param("lightning_ddp", [], marks=pytest.mark.slow),
        pytest.param(
            "accelerate_ddp", [*TORCHRUN, "--local-addr=127.0.0.1"], marks=pytest.mark.slow
        ),
    ],
    ids=["torchrun", "spawn", "lightning", "accelerate"],
)
def test_two_ranks_of_four_epochs_are_four_epochs(tmp_path, torch_python, way, launcher):
    command = [str(torch_python), *launcher, "train.py", way]
    events = run(tmp_path, SCRIPTS / "processes.py", command=command, env=LOOPBACK).ok()

    assert sorted(events.each("fit-end", "rank")) == [0, 1]
    timed = events.timed
    assert [(epoch.steps, epoch.samples) for epoch in timed.epochs] == [(8, 64)] * 4
    assert (timed.step_count, timed.ranks) == (32, 2)


def test_the_last_epoch_of_a_pools_worker_is_not_lost(tmp_path, torch_python):
    events = run(tmp_path, SCRIPTS / "processes.py", python=torch_python, args=["pool"]).ok()

    assert events.each("epoch", "steps") == [16] * 8
    assert events.each("fit-end", "rank") == [None, None]
