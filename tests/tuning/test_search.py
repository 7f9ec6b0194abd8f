"""The search and its budget, simulated many times with no engine."""

import pytest

from runner.analysis.statistics import ratio_of
from runner.tuning.budget import Budget
from runner.tuning.candidates import Diagnosis, candidates_for
from runner.tuning.result import is_clear_gain
from runner.tuning.search import Measured, Search
from tests.support.scripted import Clock
from tests.tuning.simulated import shared_machine

SWITCHES = ("autocast", "tf32", "channels_last", "cudnn_benchmark", "fused_optimizer", "pin_memory")
TORCH = dict.fromkeys(SWITCHES, False) | {"loader_workers": 0, "threads": 8, "compile": False}
KERAS = {"steps_per_execution": 1, "compile": False, "autocast": False, "threads": 8}


def simulate(seed, deviation, speedups):
    """Returns the settings that a search of 5 minutes would claim to be faster."""
    clock = Clock()
    slowdown = shared_machine(seed, clock, deviation)
    search = Search(lambda originals, trials, settings: None)
    budget = Budget(search, 300, clock)

    def run(settings):
        clock.now += 12
        seconds = 600 * slowdown()
        for name in settings:
            seconds /= speedups.get(name, 1)
        seen = Diagnosis(TORCH | settings, on_gpu=True, cores=8, step_seconds=0.05)
        return Measured(12, seconds, diagnosis=seen)

    for proposal, _ in budget.runs():
        search.read(run(proposal.settings))
    before, after = [], []
    for repeat in range(budget.repeats_to_confirm()):
        for times, settings in [(before, {}), (after, search.best)][:: -1 if repeat % 2 else 1]:
            times.append(run(settings).seconds)
    assert clock.now <= 300
    assert bool(before) == bool(search.best)
    return search.best if before and is_clear_gain(ratio_of(before, after)) else {}


@pytest.mark.parametrize("deviation", [0.01, 0.04, 0.1])
def test_a_tuned_job_gets_a_claim_in_at_most_1_of_20_searches(deviation):
    assert sum(bool(simulate(seed, deviation, {})) for seed in range(60)) <= 3


@pytest.mark.slow
@pytest.mark.parametrize("deviation", [0.01, 0.04, 0.1])
def test_the_same_holds_over_many_searches(deviation):
    assert sum(bool(simulate(seed, deviation, {})) for seed in range(1000)) <= 50


def test_real_gains_are_found_among_noise_and_a_loss_is_left_out():
    speedups = {"autocast": 2, "fused_optimizer": 1.2, "channels_last": 0.8}
    found = [simulate(seed, 0.03, speedups) for seed in range(40)]
    assert all("autocast" in each for each in found)
    assert sum("fused_optimizer" in each for each in found) >= 34
    assert sum("channels_last" in each for each in found) == 0


@pytest.mark.parametrize(
    ("seen", "first"),
    [
        (Diagnosis(TORCH, cores=8, step_seconds=0.1, input_wait_share=0.7), ("loader_workers", 4)),
        (Diagnosis(KERAS, cores=8, step_seconds=0.001), ("steps_per_execution", 32)),
        (Diagnosis(KERAS, step_seconds=0.001, epoch_steps=100), ("steps_per_execution", 25)),
        (
            Diagnosis(TORCH, on_gpu=True, step_seconds=0.2, input_wait_share=0, gpu_percent=99),
            ("autocast", True),
        ),
        (
            Diagnosis(TORCH, cores=8, step_seconds=0.001, input_wait_share=0),
            ("fused_optimizer", True),
        ),
    ],
)
def test_the_diagnosis_chooses_the_first_trial(seen, first):
    candidate = candidates_for(seen)[0]
    assert (candidate.name, candidate.value) == first


def test_a_cpu_gets_no_setting_of_a_gpu_and_a_fed_job_no_workers():
    seen = Diagnosis(TORCH, backend="torch", cores=8, step_seconds=1, steps=10, input_wait_share=0)
    names = {each.name for each in candidates_for(seen)}
    assert names == {"autocast", "channels_last", "fused_optimizer", "threads"}
