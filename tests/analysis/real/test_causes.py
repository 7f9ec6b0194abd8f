"""Each cause is found in a real Keras job, and not in its healthy twin.

`fit-in-loop` has its twins in jobs/fit-loop.yaml, and its test in tests/examples.
"""

import pytest

from runner.analysis import analyse
from runner.report import render
from runner.results.reader import read_results
from tests.analysis.real.running import (
    as_if_on_a_gpu,
    assert_split_adds_up,
    causes,
    compare,
    compare_twins,
    only_fit,
)
from tests.examples.running import compare_example, found
from tests.support.workspace import InProcessWorkspace

pytestmark = [pytest.mark.real, pytest.mark.xdist_group("planted")]

TWINS = ["tf_data", "growing_history", "batch_shapes", "recurrent"]
JOBS = [*TWINS, "tiny_steps", "stalls"]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    """The results of each job, by name. They share one comparison, as TensorFlow starts slowly."""
    work = InProcessWorkspace(tmp_path_factory.mktemp("planted"))
    targets = {
        "healthy": {"params": {"jobs": ",".join(JOBS), "health": "healthy"}},
        "sick": {"params": {"jobs": ",".join(TWINS), "health": "sick"}},
    }
    compare(work, "${jobs}", targets, "--diagnose")
    results = read_results(work.out)
    return {name: only_fit(results, number) for number, name in enumerate(JOBS)}


def case_of(results):
    return analyse([results]).to_dict()["cases"][0]


def assert_only_the_sick_twin_is_input_bound(case, kind):
    ((target, finding),) = found(case, "input-bound").items()
    assert (target, finding["evidence"]["input_kind"]) == ("sick", kind)
    assert finding["evidence"]["real_step_seconds"] > 0.1


def test_a_slow_tf_data_pipeline_is_input_bound(planted):
    assert_only_the_sick_twin_is_input_bound(case_of(planted["tf_data"]), "tf.data")


@pytest.mark.slow
@pytest.mark.parametrize(("job", "kind"), [("py_dataset", "PyDataset"), ("generator", "generator")])
def test_slow_python_input_is_input_bound(cli, job, kind):
    assert_only_the_sick_twin_is_input_bound(compare_twins(cli, job, "--diagnose").case, kind)


def test_a_growing_list_is_a_slowdown_in_time_and_memory(planted):
    case = case_of(planted["growing_history"])
    assert causes(case) == {("slowdown", "sick")}
    evidence = found(case, "slowdown")["sick"]["evidence"]
    assert evidence["late_epoch_seconds"] > evidence["early_epoch_seconds"] + 0.2
    assert evidence["late_memory_bytes"] > evidence["early_memory_bytes"] + 150e6


def test_compiling_for_each_new_shape_is_a_slow_warmup(planted):
    case = case_of(planted["batch_shapes"])
    assert causes(case) == {("slow-warmup", "sick")}
    assert found(case, "slow-warmup")["sick"]["evidence"]["slow_epochs"] >= 3
    # Both leave out the longer warm-up.
    assert case["targets"]["healthy"]["runs"][0]["warmup_epochs"][:3] == [0, 1, 2]


def test_recurrent_dropout_rules_out_cudnn_only_on_a_gpu(planted):
    results = planted["recurrent"]
    assert not found(case_of(results), "rnn-without-cudnn")
    ((target, finding),) = found(as_if_on_a_gpu(results, 90), "rnn-without-cudnn").items()
    assert (target, finding["evidence"]["layers"]) == ("sick", {"memory": "recurrent_dropout=0.2"})


def test_a_tiny_network_makes_small_steps_only_on_an_idle_gpu(planted):
    results = planted["tiny_steps"]
    assert causes(case_of(results)) == set()
    assert causes(as_if_on_a_gpu(results, 10)) == {("small-steps", "healthy")}
    assert causes(as_if_on_a_gpu(results, 90)) == set()


def test_the_cnn_has_no_cause_on_the_cpu_and_no_small_steps(cli):
    done = compare_example(cli, "cnn", "--only=all-cores")
    assert causes(done.case) == set()
    assert_split_adds_up(done.runs("all-cores")[0])
    assert causes(as_if_on_a_gpu(read_results(cli.out), 10)) == set()


@pytest.mark.slow
def test_the_cnn_is_not_input_bound_and_learns_the_same_on_one_core(cli):
    done = compare_example(cli, "cnn", "--only=one-core", "--only=all-cores", "--diagnose")
    assert done.findings <= {"noisy"}


def test_idle_stalls_are_shown_as_waiting_and_nothing_else(planted):
    case = case_of(planted["stalls"])
    (run,) = case["targets"]["healthy"]["runs"]
    assert causes(case) == set()
    assert run["split"]["waiting"] > 2.4
    assert_split_adds_up(run)
    assert "healthy stalled for" in render(analyse([planted["stalls"]]), "terminal", details=True)
