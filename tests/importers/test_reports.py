"""What the command reports about imported logs, and about printed epochs."""

import pytest

from runner.results.events import Epoch
from tests.analysis import build
from tests.importers.reading import CASES


def run_import(cli, *flags, **sources):
    arguments = [f"{name}={CASES / path}" for name, path in sources.items()]
    return cli.runner("import", *arguments, *flags, "--out", cli.out, "--format", "json")


def test_a_warning_is_in_every_format_of_a_later_report(cli):
    run_import(cli, a="every-fifth-epoch/every5.csv")
    for name in ("terminal", "markdown", "html", "json", "csv"):
        text = " ".join(cli.runner("report", cli.out, "--format", name).stdout.split())
        assert "epoch 5 follows epoch 1" in text, name


def test_a_pattern_is_taken_from_the_command_line(cli):
    done = run_import(cli, "--pattern", r"in (?P<time>.+)", a="printed-epoch-seconds/c.log")
    assert done.runs()[0]["epoch_seconds"] == [60.5, 40.25]


def test_tables_of_a_sweep_become_its_cases(cli):
    done = run_import(
        cli, **{name: f"sweep-spreadsheet/{name}.csv" for name in ("laptop", "server")}
    )
    ratios = [
        (case["params"]["batch_size"], case["speedups"]["server"]["train"]["ratio"])
        for case in done.report["cases"]
    ]
    assert ratios == [(32, 8), (64, 10), (128, 12)]


def test_a_sweep_is_not_compared_with_one_run(cli):
    done = run_import(cli, a="sweep-spreadsheet/laptop.csv", b="yolo-results/results.csv")
    assert done.code == 2
    assert "do not have the same cases" in done.stderr


def test_a_row_of_one_epoch_fits_is_no_warm_up(cli):
    done = run_import(cli, a="batch-sweep-log/sweep.log")
    assert (done.runs()[0]["train_seconds"], done.findings) == (815, set())
    assert "holds 7 fits whose epochs differ" in done.stderr


@pytest.mark.parametrize("name", ["trainer_state.json", "train_results.json", "job.out"])
@pytest.mark.parametrize(("epochs", "findings"), [("2.0", set()), ("1.0", {"unequal-work"})])
def test_whole_trainings_are_compared_by_their_epochs(cli, tmp_path, name, epochs, findings):
    text = (CASES / "hf-trainer" / name).read_text().replace("120.5", "241.0")
    (tmp_path / name).write_text(text.replace(": 2.0", f": {epochs}"))
    done = run_import(cli, slow=tmp_path / name, a="hf-trainer/trainer_state.json")
    assert (done.runs()[0]["train_seconds"], done.runs()[0]["steady_epoch_seconds"]) == (
        120.5,
        None,
    )
    assert (done.case["speedups"]["a"]["train"]["ratio"], done.findings) == (2, findings)
    assert "Traceback" not in cli.runner("report", cli.out, "--format", "html").stderr


def test_start_up_under_a_pattern_without_a_time_is_not_training():
    def run(seconds):
        first = Epoch(seconds=3 + seconds, includes_startup=True)
        return build.run(first, *[Epoch(seconds=seconds)] * 3, startup=0)

    case = build.case({"slow": [run(0.5)], "fast": [run(0.1)]})
    speedup, split = case["speedups"]["fast"], case["targets"]["fast"]["split"]
    assert (speedup["train"], speedup["steady"]["ratio"]) == (None, pytest.approx(5))
    assert (split["startup"], split["steps"]) == pytest.approx((3, 0.4))


def test_a_time_that_the_pattern_could_not_read_is_pointed_out():
    case = build.case({"a": [build.run(Epoch(seconds=2), Epoch(seconds=2, unread_time="1,5"))]})
    assert any("text such as '1,5'" in note["text"] for note in case["notes"])


def test_unlike_fits_of_one_file_are_shown_apart_and_never_pooled(cli):
    path = "notebook-two-fits/bench.ipynb"
    case = run_import(cli, a=path, b=path).case
    target, speedup = case["targets"]["b"], case["speedups"]["b"]
    assert [fit["steady"]["seconds"] for fit in target["fits"]] == [40, 4]
    assert (target["steady"], target["steady_step"], speedup["steady"]) == (None, None, None)
    assert [fit["steady"]["ratio"] for fit in speedup["fits"]] == [1, 1]


def log_of(*fits):
    events = [event for n, fit in enumerate(fits) for event in build.log(fit, number=n)["events"]]
    return [build.log([]) | {"events": events}]


def test_unlike_fits_are_compared_in_their_order():
    logs = {"a": log_of([40] * 2, [4] * 2, [4] * 2), "b": log_of([8] * 2, [8] * 2, [2] * 3)}
    case = build.case(logs, imported=True)
    assert [fit["steady"]["ratio"] for fit in case["speedups"]["b"]["fits"]] == [5, 0.5, 2]
    assert "Each kind counts as much as it does on a." in " ".join(case["verdict"])


@pytest.mark.parametrize(
    ("fits", "steady"),
    [
        ([[12, 10, 10], [13, 11, 11]], 10.5),
        ([[30], [10], [10], [10]], 10),
        ([[10]] * 10 + [[30]], 12),
        ([[44], [3]], None),
        ([[44], [44], [3], [3]], None),
        ([[3, 3], [44, 44], [3, 3]], None),
    ],
)
def test_only_alike_fits_of_a_log_share_a_steady_epoch(fits, steady):
    case = build.case({"a": log_of(*fits)}, imported=True)
    assert case["targets"]["a"]["runs"][0]["steady_epoch_seconds"] == steady


def test_a_stored_warning_names_its_target_once(cli):
    done = cli.runner("import", "a=6:34", "--out", cli.out, "--format", "json")
    assert [note["text"] for note in done.report["notes"]] == [
        "When a was imported: 6:34 is read as minutes and seconds."
    ]
