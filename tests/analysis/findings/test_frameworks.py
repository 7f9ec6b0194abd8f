"""Findings for jobs without epochs, and advice in each framework's own terms."""

import math

import pytest

from runner.results import events as ev
from tests.analysis.build import (
    ON_GPU,
    case,
    codes,
    finding,
    gpu,
    run,
    stepped,
    stepped_runs,
    target,
)

IDLE = ev.Usage(gpu=ev.GpuUsage(utilisation_percent=10))


@pytest.mark.parametrize(
    ("framework", "words"),
    [
        ("torch", "DataLoader more `num_workers`"),
        ("lightning", "`train_dataloader` more `num_workers`"),
        ("transformers", "`dataloader_num_workers`"),
        ("jax", "`jax.device_put`"),
        ("tensorflow", "`prefetch`"),
    ],
)
@pytest.mark.parametrize("epochs", [0, 3])
def test_the_measured_wait_shows_slow_input_without_diagnose(framework, words, epochs):
    job = stepped_runs(
        99, 0.1, ON_GPU, IDLE, framework=framework, epochs=epochs, input_wait_share=0.6
    )
    found = finding("input-bound", {"a": gpu(job)})
    assert found["evidence"]["waiting_share"] == pytest.approx(0.6)
    assert found["evidence"]["held_step_seconds"] == pytest.approx(0.04)
    assert words in found["remedy"]
    assert ("prefetch" in found["remedy"]) == (framework == "tensorflow")
    assert case({"a": gpu(job)})["notes"] == []


@pytest.mark.parametrize(("share", "found"), [(0.2, []), (1.0, ["input-bound"])])
def test_a_short_wait_is_no_finding_and_a_whole_one_is(share, found):
    assert codes({"a": stepped_runs(99, 0.1, input_wait_share=share)}) == found


@pytest.mark.parametrize(
    ("framework", "kind", "words"),
    [
        ("jax", "DataLoader", "`num_workers`"),
        ("jax", "tf.data", "`prefetch`"),
        ("torch", "host code", "ahead of time"),
        ("transformers", "DataLoader", "`dataloader_num_workers`"),
    ],
)
def test_advice_follows_the_loader_that_diagnose_names(framework, kind, words):
    seen = ev.Diagnosis(input_kind=kind, real_step_seconds=0.1, held_step_seconds=0.02)
    job = [*stepped_runs(99, 0.1, framework=framework), run(seen, purpose="diagnose")]
    assert words in finding("input-bound", {"a": job})["remedy"]


@pytest.mark.parametrize(
    ("framework", "words"),
    [
        ("torch", "`batch_size` than 32, or `torch.compile"),
        ("transformers", "`per_device_train_batch_size` than 32"),
        ("jax", "`jax.lax.scan`"),
        ("tensorflow", "jit_compile"),
    ],
)
def test_small_steps_are_seen_in_windows(framework, words):
    job = gpu(stepped_runs(999, 0.003, ON_GPU, IDLE, framework=framework))
    found = finding("small-steps", {"a": job})
    assert found["evidence"]["step_seconds"] == pytest.approx(0.003)
    assert words in found["remedy"]


def loop(framework="torch", **series):
    """Two runs of 30 windows of 10 steps. Each of `series` gives a field for a window's number."""
    series = {"seconds": lambda at: 0.5} | series
    made = [
        ev.Steps(fit=0, steps=10, **{key: value(at) for key, value in series.items()})
        for at in range(30)
    ]
    return {
        "a": [run(ev.FitBegin(fit=0, inferred=True), *made, ev.Settings(framework=framework))] * 2
    }


def test_repeated_compiling_is_seen_in_windows():
    found = finding("slow-warmup", loop("jax", traces=lambda at: int(at % 3 == 0)))
    assert found["evidence"]["recompilations"] == 9
    assert "`jax.jit`" in found["remedy"]
    assert "xla: false" not in found["remedy"]
    assert codes(loop(traces=lambda at: int(at in (0, 29)))) == []


def test_a_long_first_step_is_slow_warm_up():
    found = finding("slow-warmup", {"a": stepped_runs(100, 0.1, first_seconds=30.1)})
    assert found["evidence"]["warmup_seconds"] == pytest.approx(30)
    assert found["remedy"].endswith("compare the steady step.")


def test_growing_steps_and_memory_are_seen_in_windows():
    job = loop(seconds=lambda at: 0.5 + at / 20, rss_bytes=lambda at: 10**9 + at * 10**8)
    found = finding("slowdown", job)
    assert "steps keep getting slower, from 65.0 ms to 182 ms, and memory" in found["message"]
    assert "`loss.item()`" in found["remedy"]
    assert codes(loop(seconds=lambda at: 0.5 + (at == 28), rss_bytes=lambda at: 10**9)) == []


@pytest.mark.parametrize(("loss", "found"), [(0.51, 0), (2.0, 1), (math.nan, 1)])
def test_losses_are_compared_without_epochs(loss, found):
    jobs = {"a": stepped_runs(99, 0.1, loss=0.5), "b": stepped_runs(99, 0.1, loss=loss)}
    assert codes(jobs) == ["loss-mismatch"] * found


def test_a_run_that_never_sent_its_end_has_the_loss_of_its_last_windows():
    assert codes(loop(loss=lambda at: math.nan if at > 20 else 1.0)) == ["loss-mismatch"]


def test_runs_of_a_set_time_are_noisy_if_their_steps_disagree():
    job = [run(*stepped(round(10 / step), step)) for step in (0.01, 0.01, 0.03)]
    assert (
        "A steady step of a took from 10.0 ms to 30.0 ms" in finding("noisy", {"a": job})["message"]
    )


def test_many_short_unedited_loops_are_not_calls_of_fit():
    assert codes({"a": [run(*(e for n in range(30) for e in stepped(5, 0.01, number=n)))]}) == []


def test_an_untimed_job_says_why_and_keeps_its_wall_time():
    untimed = target([run(ev.Untimed(reason="it has no optimizer"), wall=8)])
    jobs = {"a": [run(*stepped(100, 0.1))], "b": untimed}
    assert codes(jobs) == ["no-epochs"]
    assert "(it has no optimizer), so only wall time" in finding("no-epochs", jobs)["message"]
    assert case(jobs)["speedups"]["b"]["wall"]["ratio"] == pytest.approx(2)


def test_the_waits_of_whole_runs_count_before_the_short_sample_of_diagnose():
    sample = ev.Diagnosis(real_step_seconds=0.07, held_step_seconds=0.02, input_kind="DataLoader")
    both = [*stepped_runs(200, 0.1, input_wait_share=0.6), run(sample, purpose="diagnose")]
    evidence = finding("input-bound", {"a": both})["evidence"]
    assert evidence["real_step_seconds"] == pytest.approx(0.1)
    assert (evidence["waiting_share"], evidence["input_kind"]) == (pytest.approx(0.6), "DataLoader")
