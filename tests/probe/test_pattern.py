import math
import re
import sys
import time
from types import SimpleNamespace

import pytest

from runner_probe.supervisor.output import EpochPattern
from tests.probe.harness import Run, run, start


def epochs_in(text, pattern):
    finder = EpochPattern(re.compile(pattern), 0.0)
    return [SimpleNamespace(**event) for event in finder.feed(text.encode(), 1.0) + finder.close()]


def test_groups_give_seconds_and_loss_through_colours():
    text = "start\n\x1b[1mEpoch 1\x1b[0m: \x1b[32m2.5\x1b[0ms loss 0.5\r\nEpoch 2: 1e1s loss nan"
    first, second = epochs_in(text, r"^Epoch \d+: (?P<seconds>\S+)s loss (?P<loss>\S+)$")
    assert (first.seconds, first.loss, second.seconds) == (2.5, 0.5, 10)
    assert math.isnan(second.loss)


@pytest.mark.parametrize(
    "text",
    [
        "\repoch 1 loss 0.9\repoch 1 loss 0.5\n\repoch 2 loss 0.4\repoch 2 loss 0.3\n",
        "\repoch 1 loss 0.5\repoch 2 loss 0.3",
        "\r50% Epoch 1 loss 0.9\r99% Epoch 1 loss 0.5\r99% Epoch 2 loss 0.3",
        "\r[2024-01-01] Epoch 1 loss 0.5\r[2024-01-01] Epoch 2 loss 0.3",
        "loss 0.5\rloss 0.3\r",
        "epoch 1 loss 0.5\nepoch 1 loss 0.3\n",
    ],
)
def test_redraws_count_once_for_each_epoch(text):
    assert [each.loss for each in epochs_in(text, r"loss (?P<loss>\S+)")] == [0.5, 0.3]


@pytest.mark.parametrize("line", ["epoch %d\n", "\repoch %d"])
def test_without_a_seconds_group_an_epoch_lasts_from_one_match_to_the_next(line):
    finder = EpochPattern(re.compile("epoch"), 100.0)
    events = []
    for epoch, now in enumerate([101.0, 103.0, 111.0]):
        events += finder.feed((line % epoch).encode(), now)
    timed = [(e["at"], e["seconds"], e["includes_startup"]) for e in events + finder.close()]
    assert timed == [(101, 1, True), (103, 2, None), (111, 8, None)]


@pytest.mark.real
@pytest.mark.parametrize("line", ["epoch %d\\n", "\\repoch %d"])
def test_a_program_that_buffers_is_timed_as_it_goes(tmp_path, line):
    # -E makes Python ignore PYTHONUNBUFFERED, so it flushes only to a terminal.
    script = f"""
        import os, time
        for epoch in range(3):
            print("{line}" % epoch, end="")
            while not os.path.exists(f"seen-{{epoch}}"):
                time.sleep(0.01)
    """
    command = [sys.executable, "-E", "train.py"]
    with start(
        tmp_path, script, command=command, epoch_pattern="epoch", timeout_seconds=60
    ) as probe:
        lines = []
        for epoch in range(3):
            for said in probe.stdout:
                lines.append(said)
                if b'"output"' in said:
                    break
            time.sleep(0.05)
            (tmp_path / "work" / f"seen-{epoch}").touch()
        result = Run(tmp_path, b"".join([*lines, *probe.stdout])).ok()
    _, second, third = result.all("epoch")
    assert min(second.seconds, third.seconds) >= 0.05


@pytest.mark.real
def test_the_pattern_is_the_only_source_of_epochs(tmp_path):
    script = (
        "import runner_probe\nfor _ in runner_probe.epochs(range(3)): pass\nprint('took 4 nan')"
    )
    epoch = (
        run(tmp_path, script, epoch_pattern=r"took (?P<seconds>\d) (?P<loss>\w+)").ok().one("epoch")
    )
    assert epoch.seconds == 4
    assert math.isnan(epoch.loss)
