"""`--quick`, through the command."""

import re

import pytest
import yaml

from runner.resources import EXAMPLES
from runner.results.events import Epoch, Exit, FitBegin, Stop, Unstopped
from tests.support.scripted import trains

SAVES = """
    import sys, time, runner_probe
    try:
        for epoch in runner_probe.epochs(range(int(sys.argv[1]))):
            time.sleep(0.2)
            open("model.txt", "w").write("half-trained")
    finally:
        print("unwound")
"""
OLD = """
    import sys, time, numpy as np, tensorflow as tf
    class Paced(tf.keras.callbacks.Callback):
        def on_batch_end(self, batch, logs=None):
            time.sleep(0.05)
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, input_shape=(3,))])
    model.compile("sgd", "mse")
    x = np.ones((int(sys.argv[1]), 3))
    model.fit(x, x[:, :1], 1, epochs=200, callbacks=[Paced()], validation_split=0.2, verbose=0)
"""


def stops_after(*epoch_seconds, epochs_left):
    """The script of a loop that --quick stops, after a start of 1 s."""
    epochs = [Epoch(seconds=seconds, loop="train.py:3", loop_pass=0) for seconds in epoch_seconds]
    stop = Stop(loop="train.py:3", loop_pass=0, epochs_left=epochs_left, steady_epochs=4)
    return [1, *epochs, stop, Exit(code=0, wall_seconds=1 + sum(epoch_seconds))]


def test_ten_hours_are_projected_from_seconds(scripted):
    scripted.job(outputs=["model.txt"], price_per_hour=2, targets={"a": {}, "brief": {}})
    scripted.script("a", stops_after(3, 2, 2, 2, 2, epochs_left=17_994))
    done = scripted.compare("--quick")

    (run,), (brief,) = done.runs("a"), done.runs("brief")
    assert (done.code, run["projected"], brief["projected"]) == (0, True, False)
    assert (run["wall_seconds"], done.case["targets"]["a"]["cost"]) == pytest.approx((36_000, 20))
    assert (run["outputs"], bool(brief["outputs"])) == (None, True)
    assert "a, run 1: stopped after 12.00 s" in done.stderr
    notes = " ".join(note["text"] for note in done.case["notes"])
    assert "keeps no `outputs`" in notes
    assert "brief was timed to its end" in notes
    assert done.report["sources"][0]["invocation"][-1] == "--quick"


def test_only_quick_gives_the_probe_a_window(scripted):
    scripted.job()
    scripted.compare("--quick")
    scripted.compare()
    assert [each.options.quick_seconds for each in scripted.engines["a"].requests] == [2, None]


def test_the_time_left_does_not_count_the_epochs_that_will_be_skipped(scripted):
    scripted.job(repeats=2)
    plan = FitBegin(fit=0, planned_epochs=18_000)
    scripted.script("a", [plan, *stops_after(3, 2, 2, 2, 2, epochs_left=17_995)])
    stderr = scripted.compare("--quick").stderr
    assert re.findall(r"about (\S+) left", stderr) == ["0:12", "0:08", "0:02"]


def test_each_reason_not_to_stop_is_given_once_for_a_target(scripted):
    scripted.job(repeats=2)
    reasons = [Unstopped(reason="it caches", for_now=True), Unstopped(reason="it has no length")]
    scripted.script("a", [*reasons, *trains(2, 2)])
    lines = scripted.compare("--quick").stderr.splitlines()

    assert [line for line in lines if "--quick" in line] == [
        "--quick cannot stop a yet: it caches.",
        "Warning: --quick does not stop a: it has no length.",
    ]


def test_a_job_that_cannot_be_stopped_is_told_so_before_it_runs(scripted):
    scripted.job(epoch_pattern="finished epoch")
    done = scripted.compare("--quick")
    assert done.stderr.index("--quick cannot stop") < done.stderr.index("run 1: started")
    assert (done.code, done.runs()[0]["projected"]) == (0, False)


@pytest.mark.real
def test_a_real_job_is_stopped_without_unwinding_and_keeps_no_outputs(cli, engine, monkeypatch):
    monkeypatch.setattr("runner.execution.run.QUICK_WINDOW_SECONDS", 1)
    targets = {"a": {}, "brief": {"command": "python train.py 2"}}
    keys = {"outputs": ["model.txt"], "engine": engine, "targets": targets}
    cli.job(SAVES, command="python train.py 180000", **keys)
    done = cli.compare("--quick")

    (run,), (brief,) = done.runs("a"), done.runs("brief")
    assert (done.code, run["projected"], brief["projected"]) == (0, True, False)
    assert run["wall_seconds"] >= 36_000
    assert run["wall_seconds"] == pytest.approx(180_000 * run["steady_epoch_seconds"], rel=0.05)
    assert (run["outputs"], "unwound" in done.log("a")) == (None, False)
    assert brief["outputs"]


@pytest.mark.real
def test_a_real_job_with_an_epoch_pattern_runs_whole(cli):
    cli.job(epoch_pattern="finished epoch", engine="process")
    done = cli.compare("--quick")
    assert (done.code, done.runs()[0]["projected"]) == (0, False)


@pytest.mark.images
@pytest.mark.docker
def test_old_tensorflows_are_stopped_in_short_and_long_epochs(work):
    old = list(yaml.safe_load((EXAMPLES / "tf-versions.yaml").read_text())["targets"].items())[:2]
    keys = {"targets": dict(old), "sweep": {"samples": [25, 2500]}, "engine": "docker"}
    work.job(OLD, command="python train.py ${samples}", **keys)
    done = work.compare("--quick")
    assert done.code == 0, done.stderr
    for case, steps in zip(done.report["cases"], (20, 2000), strict=True):
        for target in case["targets"].values():
            assert target["train"]["projected"]
            assert target["train"]["seconds"] > 0.97 * 200 * steps * 0.05
            assert target["runs"][0]["projection"]["epochs"] == 200
