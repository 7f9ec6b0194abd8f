"""Custom loops and `epoch_pattern`, from the job to the report."""

import pytest

from runner.results.events import Epoch
from runner.results.reader import read_results
from tests.analysis.build import case, codes, run


def report_on(cli, script, **keys):
    cli.job(script, engine="process", **keys)
    return cli.compare()


@pytest.mark.real
def test_two_loops_of_a_job_are_two_kinds_of_training(cli):
    script = """
        import runner_probe
        for _ in runner_probe.epochs(range(6)):
            pass
        for _ in runner_probe.epochs(range(5)):
            pass
    """
    fits = report_on(cli, script).case["targets"]["a"]["fits"]
    assert [fit["epochs"] for fit in fits] == [6, 5]


def test_a_slower_second_loop_has_its_own_speedup_and_is_no_slowdown():
    first = [Epoch(seconds=0.02, loop="train.py:2", loop_pass=0)] * 6
    second = [Epoch(seconds=0.15, loop="train.py:4", loop_pass=1)] * 6
    targets = {name: [run(*first, *second)] for name in "ab"}
    assert len(case(targets)["speedups"]["b"]["fits"]) == 2
    assert codes(targets) == []


@pytest.mark.real
def test_a_phase_counts_recursion_once_and_a_generator_while_it_works(cli):
    script = """
        import time, runner_probe

        @runner_probe.phase("recursive")
        def recurse(depth):
            time.sleep(0.02)
            if depth:
                recurse(depth - 1)

        @runner_probe.phase("generator")
        def batches():
            for number in range(3):
                time.sleep(0.02)
                yield number

        began = time.monotonic()
        recurse(4)
        between = time.monotonic()
        assert [time.sleep(0.06) or number for number in batches()] == [0, 1, 2]
        print(between - began, time.monotonic() - between)
    """
    done = report_on(cli, script)
    around_recursion, around_loop = map(float, done.log().split())
    phases = done.runs()[0]["phase_seconds"]
    assert 0.1 <= phases["recursive"] <= around_recursion
    assert 0.06 <= phases["generator"] <= around_loop - 3 * 0.06


@pytest.mark.real
def test_only_the_first_epoch_of_a_pattern_includes_startup(cli):
    done = report_on(cli, "for n in range(4): print('epoch', n)", epoch_pattern="epoch")
    assert len(done.runs()[0]["epoch_seconds"]) == 4
    epochs = read_results(cli.out).runs[0].all(Epoch)
    assert [bool(epoch.includes_startup) for epoch in epochs] == [True, False, False, False]


@pytest.mark.parametrize(("includes_startup", "found"), [(True, []), (None, ["slow-warmup"])])
def test_a_slow_start_under_a_pattern_is_not_called_slow_warmup(includes_startup, found):
    epochs = [Epoch(seconds=3.4, includes_startup=includes_startup), *[Epoch(seconds=0.1)] * 3]
    assert codes({"a": [run(*epochs, startup=0)]}) == found


@pytest.mark.real
def test_impossible_seconds_and_an_output_that_never_came_are_pointed_out(cli):
    pattern = r"took (?P<seconds>\d+)"
    report_on(cli, "print('took 200 ms')", epoch_pattern=pattern, outputs=["modle.keras"])
    text = " ".join(cli.runner("report", cli.out).stdout.split())
    assert "the epochs took 3 min 20 s in a run of" in text
    assert "no file matched modle.keras" in text
