"""Comparisons in which a side did less than it should, or than the other."""

import pytest

from runner.analysis import analyse, missed_speedups
from runner.importers import import_sources
from runner.report import render
from runner.results.reader import read_results
from tests.analysis.build import case, codes, fit, log, report, results, run, runs, target, walls


@pytest.mark.parametrize("format", ["terminal", "markdown", "html"])
def test_a_comparison_stopped_between_runs_is_interrupted(format):
    found = report({"cpu": walls(4, 4), "gpu": walls(2, 2)}, repeats=5)
    assert [t.status for t in found.cases[0].targets.values()] == ["interrupted"] * 2
    assert not found.all_ok
    assert found.cases[0].speedups["gpu"].wall.ratio == 2
    text = render(found, format, colour=False)
    assert "cpu has 2 of 5 runs" in text
    assert "runner resume /results/a" in text


@pytest.mark.parametrize(("made", "ok"), [(0, True), (1, False), (2, True)])
def test_each_merged_folder_answers_for_its_own_repeats(made, ok):
    whole = results({"cpu": walls(1, 1, 1)}, repeats=3)
    other = results({"cpu": walls(*[1] * made)}, "/b", repeats=2)
    assert analyse([whole, other]).all_ok == analyse([other, whole]).all_ok == ok


def test_a_run_that_was_set_aside_is_not_a_repeat():
    assert not report({"cpu": [run(set_aside="download"), run()]}, repeats=2).all_ok


@pytest.mark.parametrize(
    "idle",
    [
        walls(1, 1),
        [run(*fit([]))],
        [run(*fit([1] * 4)), run()],
        target(walls(1), command=("sh", "-c", "python -u ./train.py --fast | tee log")),
    ],
)
@pytest.mark.parametrize("baseline", ["full", "idle"])
def test_a_target_that_trained_nothing_has_no_speedup(idle, baseline):
    found = report({"full": runs([1] * 4), "idle": idle}, baseline=baseline)
    first = found.cases[0].findings[0]
    assert (first.code, first.severity, first.target) == ("unequal-work", "invalid", "idle")
    assert found.cases[0].speedups == {}
    assert "without finishing an epoch" in missed_speedups(found, 0.01)[0]


def test_fits_that_finished_no_epoch_are_no_epochs():
    targets = {name: [run(*fit([], overhead=1))] for name in "ab"}
    assert codes(targets) == ["no-epochs"] * 2
    assert case(targets)["speedups"]["b"]["train"] is None


def test_epoch_counts_that_params_set_are_in_the_verdict():
    found = case({"slow": runs([4] * 3), "fast": target(runs([1] * 30), params={"n": "30"})})
    assert found["speedups"]["fast"]["headline"] == "wall"
    assert found["verdict"][1].startswith(
        "But fast did 30 epochs and slow did 3. For each steady epoch, fast is 4.00x faster"
    )


def test_logs_with_other_step_counts_name_both():
    logs = {"a": [log([4, 4], steps=1875)], "b": [log([1, 1], steps=59)]}
    assert "59 steps on b and 1875 on a" in case(logs, imported=True)["verdict"][-2]


def from_logs(folder, lines, repeats=1):
    sources = []
    for name, line in zip(("cpu", "gpu"), lines, strict=True):
        (folder / name).write_text("".join(f"Epoch {n}/5\n{line} - loss: 1\n" for n in range(1, 6)))
        sources += [f"{name}={folder / name}"] * repeats
    return analyse([read_results(import_sources(sources, folder / "out", warn=print))])


@pytest.mark.parametrize(("repeats", "words"), [(3, "95%: 1.00-2.33"), (1, "allows 1.00-2.33")])
def test_rounding_widens_the_interval(tmp_path, repeats, words):
    found = from_logs(tmp_path, [f"422/422 - 1s - {ms}ms/step" for ms in (3, 2)], repeats)
    assert "no clear difference" in found.verdict[0]
    assert words in found.verdict[0]


def test_a_coarse_first_epoch_leaves_the_steady_ratio(tmp_path):
    found = from_logs(tmp_path, [f"25/25 {'━' * 20} 0s {ms}ms/step" for ms in (9, 3)])
    speedup = found.cases[0].speedups["gpu"]
    assert (speedup.headline, speedup.train) == ("steady", None)
    assert speedup.main.ratio == pytest.approx(3)
    assert "(steady 34.0 ms)" in render(found, "markdown", colour=False)
