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


@pytest.mark.parametrize(
    ("line", "pattern", "seconds", "resolution"),
    [
        ("took 0.3s", r"took (?P<seconds>\S+)s", 0.3, 0.1),
        ("took 2.50.", r"took (?P<seconds>\S+)", 2.5, 0.01),
        ("took 450", r"took (?P<milliseconds>\d+)", 0.45, 0.001),
        ("took 1.5", r"took (?P<minutes>\S+)", 90, 6),
        ("took 2m 5s", r"took (?P<minutes>\d+)m (?P<seconds>\d+)s", 125, 1),
        ("took 2m 5s", r"took (?P<time>.+)", 125, 1),
        ("took 1:02:03", r"took (?P<time>.+)", 3723, 1),
        ("14:05:22 took 7", r"(?P<time>\S+) took (?P<seconds>\d+)", 7, 1),
        ("loss 0.4, time 50.00ms", r"time (?P<seconds>[\d.]+)ms", 0.05, 1e-5),
        ("time 12 min 3 max 4", r"time (?P<seconds>\d+)", 12, 1),
    ],
)
def test_a_printed_time_has_its_unit_and_its_resolution(line, pattern, seconds, resolution):
    (epoch,) = epochs_in(line, pattern)
    assert (epoch.seconds, epoch.resolution_seconds) == pytest.approx((seconds, resolution))


@pytest.mark.parametrize("text", ["1,5", "n/a", "-3", "nan", "1e99"])
def test_a_time_that_cannot_be_read_is_kept_beside_the_clocks(text):
    (epoch,) = epochs_in(f"took {text}", r"took (?P<seconds>\S+)")
    assert (epoch.unread_time, epoch.seconds) == (text, 1)


@pytest.mark.parametrize(
    ("text", "kept"),
    [("4,5 s", "4,5"), ("1:02", "1:02"), ("1.5 min, loss 3", "1.5 min"), ("2m 5s", "2m")],
)
def test_a_time_that_goes_on_after_the_match_is_not_read_as_too_short(text, kept):
    (epoch,) = epochs_in(f"took {text}", r"took (?P<seconds>[\d.]+)")
    assert (epoch.unread_time, epoch.seconds) == (kept, 1)


@pytest.mark.parametrize("text", ["4 seconds", "4, 5", "4,0.35", "4.0,3", "4 min: 3"])
def test_what_follows_a_whole_time_changes_nothing(text):
    (epoch,) = epochs_in(f"took {text}", r"took (?P<seconds>[\d.]+)")
    assert (epoch.unread_time, epoch.seconds) == (None, 4)


def ends_of_epochs(drawings, pattern):
    """Feeds one drawing a second, and returns when each epoch ended."""
    finder = EpochPattern(re.compile(pattern), 0.0)
    events = [e for now, text in enumerate(drawings, 1) for e in finder.feed(text.encode(), now)]
    return [event["at"] for event in events + finder.close()]


def rich_frames(*frames):
    """Draws each frame over the last, with the codes that Rich uses."""
    heights = [0, *(frame.count("\n") for frame in frames)]
    erased = ["\r\x1b[2K" + "\x1b[1A\x1b[2K" * height for height in heights]
    drawn = [erase + frame for erase, frame in zip(erased, frames, strict=False)]
    return ["\x1b[?25l" + drawn[0], *drawn[1:], "\n\x1b[?25h"]


@pytest.mark.parametrize(
    "frames",
    [
        [f"Epoch {n} {share}%\nValidation 0%" for n in range(4) for share in (50, 100)],
        [
            "".join(f"Epoch {done} 100%\n" for done in range(n)) + f"Epoch {n} {share}%"
            for n in range(4)
            for share in (50, 100)
        ],
    ],
)
def test_a_rich_display_of_several_lines_gives_each_epoch_once(frames):
    assert ends_of_epochs(rich_frames(*frames), r"Epoch \d") == [2, 4, 6, 8]


def test_lines_printed_above_a_rich_display_each_count():
    frames = rich_frames("took 2\n50%", "took 2\n100%")
    assert len(ends_of_epochs(frames, r"took (?P<seconds>\d)")) == 2


def test_the_bar_that_lightning_draws_again_at_the_end_is_no_epoch():
    bars = [f"Epoch {n}/2 {done}/4" for n in range(3) for done in (2, 4)]
    stopped = "`Trainer.fit` stopped: `max_epochs=3` reached.\n"
    rich = rich_frames(*bars[:-1], bars[-1] + stopped, bars[-1])
    tqdm = [f"\r{bar}" for bar in bars] + [stopped + f"\r{bars[-1]}\n"]
    assert ends_of_epochs(rich, r"Epoch \d+/\d+") == [2, 4, 7]
    assert ends_of_epochs(tqdm, r"Epoch \d+/\d+") == [2, 4, 7]


def test_a_bar_keeps_its_time_through_validation_and_through_its_reset():
    text = "".join(
        f"\rEpoch {n}: 4/4 [00:20<\n\rValidation: 2/2 [00:05<\x1b[A"
        f"\rEpoch {n}: 4/4 [00:25<\rEpoch {n}: 0/4 [00:00<"
        for n in range(2)
    )
    assert [e.seconds for e in epochs_in(text, r"Epoch.*\[(?P<time>[\d:]+)<")] == [25, 25]


def test_full_bars_without_an_epoch_number_each_count():
    text = "\r0% 0/4 [00:00<\r100% 4/4 [00:09<\r100% 4/4 [00:09<" * 3
    assert [e.seconds for e in epochs_in(text, r"4/4 \[(?P<time>[\d:]+)<")] == [9, 9, 9]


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
