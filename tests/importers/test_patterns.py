import re
import shlex

import pytest

from runner.errors import UsageError
from tests.importers.reading import case, imported, refusal

TOOK = r"took (?P<seconds>\S+)"
BAR = "\r 50%|█ | 5/{0} [00:01<00:01, 1.00it/s]\r100%|██| {0}/{0} [00:{1}<00:00, 1.00it/s]\n"
OUTER = "Epochs: 50%|█ | {0}/2 [0{0}:00<01:00, 60.00s/it]\n"
PARTS = "DONE (t=0.33s).\nDONE (t=0.12s).\n"
DRAWN_TWICE = BAR.format(900, 59) + "100%|██| 900/900 [00:59<00:00, 1.00it/s]\n"


def proposed(content):
    found = re.search(r"add: --pattern (.*)", refusal(content))
    return found and shlex.split(found[1])[0]


@pytest.mark.parametrize(
    ("content", "seconds"),
    [
        (case("printed-epoch-seconds/a.log"), [0.9, 0.02, 0.021]),
        (case("printed-epoch-seconds/b.log"), [4, 4.01, 4.02]),
        (case("printed-epoch-seconds/c.log"), [60.5, 40.25]),
        ("Epoch 1/2\nloss 0.5, took 1m 2s\nEpoch 2/2\nloss 0.4, took 59s\n", [62, 59]),
        ("Epoch 1, time: 12s\nEpoch 2, time: 11s\nTotal time: 23s\n", [12, 11]),
        ("Epoch 1 | data time 1.5 | took 0:01:02\nEpoch 2 | data time 1 | took 0:01:00", [62, 60]),
        ("Epoch 1 forward 2s, all 9s\nEpoch 2 forward 2s, all 8s\n", [9, 8]),
        ("Epoch 1 - 450ms - loss 0.5\nEpoch 2 - 350ms - loss 0.4\n", [0.45, 0.35]),
        ("".join(BAR.format(90, n) + BAR.format(10, "03") for n in (31, 30)), [31, 30]),
        ("Epoch 1 took 4.5 Minutes\nEpoch 2 took 3.5 Minutes\n", [270, 210]),
        ("Epoch 1 took 4 min, 30 sec\nEpoch 2 took 4 minutes and 10 seconds\n", [270, 250]),
        ("Epoch 1 time(ms): 450\nEpoch 2 time(ms): 350\n", [0.45, 0.35]),
        ("Epoch 1 minutes elapsed: 4.5\nEpoch 2 minutes elapsed: 3.5\n", [270, 210]),
        ("Epoch 1 train time 44.1s val time 9s\nEpoch 2 train time 43s val time 9s\n", [44.1, 43]),
        ("".join(f"Epoch: [{n}] Total time: 0:00:5{5 - n}\n{PARTS}" for n in (0, 1)), [55, 54]),
        ("Time / epoch without evaluation: 0.5 min\nTotal time: 0.7 min\n", [30]),
        ("".join(BAR.format(90, n) + OUTER.format(k) for k, n in ((1, 31), (2, 30))), [31, 30]),
    ],
)
def test_the_proposed_pattern_reads_the_log_rightly(content, seconds):
    assert imported(content, pattern=proposed(content)).seconds == seconds


@pytest.mark.parametrize(
    "content",
    [
        "".join(f"Epoch {n}, elapsed: {20 * n}s\n" for n in (1, 2, 3)),
        "".join(f"Epoch 1, step {n}, time: 0.5s\n" for n in (1, 2, 3)),
        "".join(f"Epoch {n} part {part} took 5s\n" for n in (1, 2) for part in (1, 2)),
        "".join(f"Epoch {n}, time: 14:05:{n}0\n" for n in (1, 2, 3)),
        "Total Training Time: 62.15 min\nTotal Training Time: 45.36 min\n",
        "Epoch 1, 5 ms/step\nEpoch 2, 4 ms/step\n",
        BAR.format(900, 59) + BAR.format(10, "03") * 3,
        "Epoch 1, elapsed: 20s\nEpoch 2, elapsed: 40s\n",
        "".join(f"Epoch {n}, time: {20 * n}s\n" for n in (50, 51, 52)),
        "Epoch 1 took 4,5 s\nEpoch 2 took 4,3 s\n",
        "Epoch 1 time: 1,204.5 s\nEpoch 2 time: 1,104.3 s\n",
        "Epoch 1 took 1 hour and 5 min\nEpoch 2 took 1 hour and 4 min\n",
        "Epoch 1 took 4.5 minutos\nEpoch 2 took 3.5 minutos\n",
        "Epoch 1 part 1 took 5s\nEpoch 1 part 2 took 4s\n",
        "Best epoch 7, training took 300s\n",
        "On my old laptop, each epoch of this model took 3 minutes.\n",
        "All 10 epochs took 300s\n",
        PARTS,
        DRAWN_TWICE,
        "".join(f"Epoch {n}/2\n" + BAR.format(90, 31) + BAR.format(90, 10) for n in (1, 2)),
        "".join(f"Loading shards: 100%|██| 2/2 [00:3{n}<00:00, 15.00s/it]\n" for n in (1, 0)),
    ],
)
def test_no_pattern_is_proposed_that_would_misread(content):
    assert proposed(content) is None


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (DRAWN_TWICE, "import its time as a total: 0:59"),
        ("<progress></progress> [300/300 02:10, Epoch 3/3]\n", "as a total: 02:10"),
        (BAR.format(37, "00") * 2, "does not show which epoch it times"),
        ("".join(f"10:0{n},7 Epoch {n}, Time {n}0s\n" for n in (1, 2, 3)), "times only grow"),
    ],
)
def test_a_likely_line_is_shown_where_no_pattern_would_be_right(content, advice):
    assert advice in refusal(content)


@pytest.mark.parametrize(
    ("time", "warns"), [("450ms", True), ("4,5 s", True), ("4 sec", False), ("4, loss 2", False)]
)
def test_a_pattern_that_ends_inside_the_time_gets_a_warning(time, warns):
    result = imported(f"took {time}\n", pattern=r"took (?P<seconds>[\d.]+)")
    assert result.warned("go on after the end") == warns


def test_a_pattern_gives_fits_losses_and_resolutions():
    text = "".join(f"Epoch {n} took 2.5 min, loss 0.{5 - n}\n" for n in (0, 1, 0))
    result = imported(text, pattern=r"took (?P<minutes>\S+) min, loss (?P<loss>\S+)")
    assert (result.seconds, result.each("fit")) == ([150] * 3, [0, 0, 1])
    assert (result.each("loss"), result.each("resolution_seconds")) == ([0.5, 0.4, 0.5], [6] * 3)


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r", '\\n",\n'])
def test_line_ends_change_nothing(line_end):
    text = f"2025 took 5{line_end}2025 took 4{line_end}"
    assert imported(text, pattern=r"took (?P<seconds>\d)").seconds == [5, 4]


@pytest.mark.parametrize(
    ("text", "pattern", "cause"),
    [
        ("took 5\ntook 1,5\n", TOOK, "saved:2: '1,5' is not a time"),
        ("took 10\ntook 20\ntook 30\n", TOOK, "running total"),
        ("took 1000\ntook 1020\ntook 1040\n", TOOK, "running total"),
        ("took 23:59:52\ntook 00:00:04\n", r"took (?P<time>\S+)", "times of day"),
        ("Epoch 2 took 5\nEpoch 2 took 1\n", TOOK, "comes twice"),
        ("done\n", TOOK, "matches no line"),
        ("done\n", "done", "no group for the time"),
        ("done\n", r"done(?P<seconds>\d)?", "finds no time"),
    ],
)
def test_what_a_pattern_cannot_read_is_refused(text, pattern, cause):
    assert cause in refusal(text, pattern=pattern)


def test_a_mistake_in_the_pattern_is_named():
    with pytest.raises(UsageError, match=r"--pattern: .*did you mean 'seconds'"):
        imported("took 5\n", pattern=r"took (?P<second>\d)")


@pytest.mark.parametrize("name", ["batch_time", "step_time", "inference time"])
def test_no_pattern_is_proposed_for_the_time_of_a_part_of_an_epoch(name):
    text = "".join(f"Epoch {n} loss 0.3 {name}: 0.{9 - n}s\n" for n in (1, 2, 3))
    assert proposed(text) is None
