"""The order of runs, and what follows each, on scripted machines."""

import json

import pytest

from runner.engines.base import Ending
from runner.errors import NotReadyError
from runner.hosts.base import EngineLost
from runner.hosts.sky import VmNotEndedError
from runner.lifetime.threads import OutOfTime
from runner.results.events import Device, Epoch, Exit, FitBegin, Refusal, Settings
from tests.analysis.build import windows
from tests.support.scripted import GPU, crashes, trains

TWO = {"a": {}, "b": {}}
T4 = {"accelerators": "T4", "max_hours": 1}
TORCHRUN_SUMMARY = (
    """\
W0101 10:00:00 7 api.py:1] Sending process 9 closing signal SIGTERM
E0101 10:00:00 7 api.py:2] failed (exitcode: {code}) local_rank: 0 (pid: 8) of binary: python
Traceback (most recent call last):
torch.distributed.elastic.multiprocessing.errors.ChildFailedError:
"""
    + "  rank      : 0 (local_rank: 0)\n" * 20
)


def ended(work, key):
    return [entry.get(key) for entry in work.journal("run-ended")]


def test_targets_take_turns_in_each_case_and_rotate_at_each_repeat(scripted):
    scripted.job(command="python train.py ${n}", sweep={"n": [1, 2]}, repeats=2, targets=TWO)
    assert scripted.compare("--diagnose").code == 0

    assert scripted.started() == "a0 b0 a0 b0 b1 a1 b1 a1 a0 b0 a0 b0"
    purposes = [run["purpose"] for run in scripted.journal("run-started")]
    assert purposes == ["timed"] * 8 + ["diagnose"] * 4
    requests = scripted.engines["a"].requests
    assert [request.command[-1] for request in requests] == ["1", "2"] * 3
    assert [request.options.seed for request in requests] == [0, 0, 1, 1, 0, 0]
    assert [request.options.diagnose for request in requests] == [False] * 4 + [True] * 2


def test_a_target_with_a_gpu_goes_first_and_the_speedup_is_exact(scripted):
    scripted.job(repeats=2, targets={"cpu": {}, "gpu": {"device": "auto"}})
    scripted.script("cpu", trains(6, 6, 6))
    scripted.script("gpu", [Device(kind="gpu", uuid=GPU.uuid), *trains(2, 2, 2)])
    done = scripted.compare()

    assert scripted.started() == "gpu0 cpu0 cpu1 gpu1"
    speedup = done.case["speedups"]["gpu"]
    assert (speedup["steady"]["ratio"], speedup["wall"]["ratio"]) == pytest.approx((3, 19 / 7))


def test_a_run_that_fills_a_cache_is_set_aside_and_made_again_at_once(scripted):
    scripted.job(targets=TWO)
    scripted.script("a", trains(50, cache_grew=True), trains(2))
    done = scripted.compare()

    assert (done.code, scripted.started()) == (0, "a0 a0 b0")
    assert [run["wall_seconds"] for run in done.runs()] == [3]
    assert scripted.pauses == [0]


def test_a_job_that_always_fills_a_cache_is_timed_at_the_third_attempt(scripted):
    scripted.job()
    scripted.script("a", trains(50, cache_grew=True))
    done = scripted.compare()

    assert [bool(reason) for reason in ended(scripted, "set_aside")] == [True, True, False]
    assert done.code == 0
    assert "a fills a cache every time" in done.stderr


@pytest.mark.parametrize(
    ("first", "is_gone", "repeated"),
    [
        ([59, EngineLost("the engine restarted")], False, True),
        ([60, EngineLost("the engine restarted")], False, False),
        ([Epoch(seconds=1), EngineLost("the engine restarted")], False, False),
        ([*windows(11, 0.1), EngineLost("the engine restarted")], False, False),
        ([EngineLost("the engine restarted")], True, False),
        ([OutOfTime("max_hours were over")], False, False),
    ],
)
def test_only_a_spoilt_start_on_a_live_machine_is_tried_again(scripted, first, is_gone, repeated):
    scripted.job()
    scripted.script("a", first, trains(2))
    scripted.machines["here"].is_gone = is_gone
    done = scripted.compare()

    expected = (0, "ok", [2]) if repeated else (1, "interrupted", [])
    assert (done.code, done.status(), scripted.pauses) == expected


@pytest.mark.parametrize(
    ("scripts", "runs"),
    [
        ([crashes(wall_seconds=59)], 1),
        ([crashes(output="MemoryError")], 1),
        ([[Device(kind="gpu"), *trains(2)]], 1),
        ([crashes(wall_seconds=60)], 3),
        ([crashes(2)], 3),
        ([[*windows(10, 0.1), *windows(10, 0.1, rank=1), *crashes()]], 1),
        ([[FitBegin(fit=0, planned_epochs=2), *windows(11, 0.1), *crashes()]], 1),
        ([[*windows(11, 0.1), *crashes()]], 3),
        ([trains(stopped="timeout")], 3),
        ([trains(2), crashes()], 3),
    ],
)
def test_a_target_is_dropped_only_if_it_would_fail_again(scripted, scripts, runs):
    scripted.job(repeats=3, targets=TWO)
    scripted.script("a", *scripts)
    done = scripted.compare()

    assert (done.code, len(done.runs("a")), len(done.runs("b"))) == (1, runs, 3)
    assert ("Not repeating a" in done.stderr) == (runs == 1)


@pytest.mark.parametrize(
    ("script", "status", "cause"),
    [
        (crashes(2, code=7), "failed", "it exited with code 7"),
        (crashes(2, code=-11), "failed", "it was killed by SIGSEGV"),
        (crashes(output=TORCHRUN_SUMMARY.format(code=-11)), "failed", "it was killed by SIGSEGV"),
        (
            crashes(output="RuntimeError: DefaultCPUAllocator: can't allocate memory"),
            "out-of-memory",
            "the job could not allocate memory",
        ),
        ([Refusal(cause="it would save"), *crashes()], "failed", "it would save"),
        ([Ending(probe_errors="Traceback")], "failed", "the probe crashed"),
        ([Ending(out_of_memory=True)], "out-of-memory", "the machine ran out of memory"),
        (trains(2, stopped="timeout"), "timeout", "it was still running at the timeout"),
        (trains(2, stopped="interrupted"), "interrupted", "it was stopped from outside"),
        ([Epoch(seconds=2)], "interrupted", "it was killed from outside"),
    ],
)
def test_each_ending_gets_its_status_and_cause(scripted, script, status, cause):
    scripted.job()
    scripted.script("a", script)
    scripted.compare()
    assert (ended(scripted, "status"), ended(scripted, "cause")) == ([status], [cause])


def test_under_torchrun_the_ranks_own_error_is_shown_and_gets_its_remedy(scripted):
    error = "[rank0]: ModuleNotFoundError: No module named 'timm'"
    scripted.job()
    scripted.script("a", [error, *crashes(output=TORCHRUN_SUMMARY.format(code=1))])
    (run,) = scripted.compare().runs()
    assert run["last_lines"] == [error]
    assert "requirements: [timm]" in run["remedy"]


LIBRARY_LOGS = [
    "W0000 00:00:1798765911.329848   28233 generator_dataset_op.cc:113] Error when finalizing\n"
    "\t [[{{node PyFunc}}]]\n=== Source Location Trace: === \n"
    "tensorflow/python/lib/core/py_func.cc:368\ntensorflow/core/common_runtime/executor.cc:1156",
    "2024-05-01 10:00:00.123456: W tensorflow/core/kernels/data/generator_dataset_op.cc:108] Error",
    "[rank0]:[W101 10:00:00.123 ProcessGroupNCCL.cpp:1250] Warning: the group was not destroyed",
]


@pytest.mark.parametrize("log", LIBRARY_LOGS)
@pytest.mark.parametrize("traceback", [[], ["Traceback (most recent call last):", "TypeError: no"]])
def test_a_librarys_warning_is_shown_only_if_python_gave_no_error(scripted, traceback, log):
    scripted.job()
    scripted.script("a", crashes(output="\n".join([*traceback, log])))
    (run,) = scripted.compare().runs()
    assert run["last_lines"] == (traceback or [line.rstrip() for line in log.splitlines()])


@pytest.mark.parametrize(("device", "advised"), [("cpu", True), ("auto", False)])
def test_a_script_that_insists_on_cuda_is_told_to_choose_only_without_a_gpu(
    scripted, device, advised
):
    scripted.job(targets={"a": {"device": device}})
    scripted.script("a", crashes(output="RuntimeError: No CUDA GPUs are available"))
    (run,) = scripted.compare().runs()
    assert ("torch.cuda.is_available()" in (run["remedy"] or "")) == advised


@pytest.mark.parametrize(
    ("framework", "backend", "advice"),
    [
        ("torch", "torch", ".to(device)"),
        ("lightning", "torch", "accelerator"),
        ("transformers", "torch", "use_cpu"),
        ("keras", "jax", "JAX_PLATFORMS"),
        ("keras", "torch", "CUDA_VISIBLE_DEVICES"),
        (None, None, "tf.device"),
    ],
)
def test_an_unused_gpu_gets_advice_in_the_frameworks_terms(scripted, framework, backend, advice):
    scripted.job(targets={"a": {"device": "auto"}})
    used = [Settings(framework=framework, backend=backend), Device(kind="cpu")]
    scripted.script("a", [*windows(20, 0.1), *used, *trains()])
    (run,) = scripted.compare().runs()
    assert run["status"] == "wrong-device"
    assert advice in run["remedy"]


def raw_epoch(seq):
    return json.dumps({"type": "epoch", "seq": seq, "seconds": 99}).encode()


def test_replayed_and_foreign_lines_are_skipped_and_a_gap_spoils_the_run(scripted):
    scripted.job(targets=TWO)
    scripted.script("a", [b"welcome!", Epoch(seconds=2), raw_epoch(0), *trains(3)])
    scripted.script("b", [Epoch(seconds=2), raw_epoch(2), Exit(code=0)])
    done = scripted.compare()

    assert done.runs("a")[0]["epoch_seconds"] == [2, 3]
    assert ended(scripted, "cause") == [None, "the probe's message 1 was lost or damaged"]


def test_a_run_whose_outputs_are_lost_still_counts(scripted):
    scripted.job(outputs=["model.txt"])
    scripted.engines["a"].outputs_error = EngineLost("the link broke")
    done = scripted.compare()

    assert (done.code, done.runs()[0]["outputs"]) == (0, None)
    assert "The outputs of a are lost: the link broke" in done.stderr


def test_ctrl_c_reports_the_finished_runs_and_starts_no_more(scripted):
    scripted.job(repeats=2, targets=TWO)
    scripted.script("b", [Epoch(seconds=2), KeyboardInterrupt()])
    done = scripted.compare()

    assert (done.code, scripted.started()) == (130, "a0 b0")
    assert ended(scripted, "status") == ["ok", "interrupted"]
    assert done.runs("a")[0]["wall_seconds"] == 7
    assert f"runner resume {scripted.out}" in done.stderr
    assert (scripted.out / "report.html").exists()
    assert scripted.leftovers() == []


@pytest.mark.parametrize(("epoch_seconds", "warnings"), [(599, 0), (600, 1)])
def test_runs_that_will_outlast_the_vm_are_told_of_once(scripted, epoch_seconds, warnings):
    scripted.job(cloud=T4, repeats=2)
    scripted.script("a", [FitBegin(fit=0, planned_epochs=3), *trains(*[epoch_seconds] * 3)])
    stderr = scripted.compare().stderr

    assert stderr.count("will not fit in max_hours") == warnings
    if warnings:
        assert "the runs need about 50:01 more, and the VM ends in 49:59" in stderr
        assert stderr.index("will not fit") < stderr.index("epoch 2/3")


def test_a_machine_that_is_lost_leaves_the_others_at_work(scripted):
    far = {"host": "ssh://far"}
    scripted.job(repeats=2, targets={"a": {}, "b": far, "c": far})
    scripted.machines["ssh://far"].faults = [None, EngineLost("far is silent")]
    done = scripted.compare()

    assert done.code == 1
    assert [[run["status"] for run in done.runs(name)] for name in "abc"] == [
        ["ok", "ok"],
        ["ok", "interrupted"],
        ["interrupted"],
    ]
    assert "b, c: far is silent" in done.stderr


@pytest.mark.parametrize(
    ("error", "status"), [(NotReadyError("sold out"), "failed"), (OutOfTime("late"), "interrupted")]
)
def test_a_vm_that_cannot_be_rented_exits_3_only_if_nothing_else_ran(scripted, error, status):
    scripted.job(repeats=2, targets={"a": {}, "b": {"cloud": T4}})
    scripted.machines["T4"].hold_error = error
    done = scripted.compare()

    assert (done.code, done.status("a")) == (1, "ok")
    assert [run["status"] for run in done.runs("b")] == [status]
    assert scripted.compare("--only", "b").code == 3


def test_a_vm_that_cannot_be_ended_is_the_last_word_after_the_report(scripted):
    scripted.job(cloud=T4)
    scripted.machines["T4"].release_error = VmNotEndedError("vm-1 may still run")
    done = scripted.compare()

    assert (done.code, done.status()) == (1, "ok")
    assert done.stderr.endswith(f"Error: vm-1 may still run\nThe results are in {scripted.out}\n")


def test_a_vm_that_cannot_be_ended_does_not_hide_why_its_runs_stopped(scripted):
    scripted.job(cloud=T4, repeats=2)
    scripted.machines["T4"].faults = [None, OutOfTime("the VM's max_hours were over")]
    scripted.machines["T4"].release_error = VmNotEndedError("vm-1 may still run")
    done = scripted.compare()

    assert (done.code, ended(scripted, "cause")) == (1, [None, "the VM's max_hours were over"])
    assert "a: the VM's max_hours were over" in done.stderr
    assert "Error: vm-1 may still run" in done.stderr
