"""The search and its budget, simulated many times with no engine."""

import pytest

from benchmarks.tune_claims import DEVIATIONS, TORCH, false_claims, simulate
from runner.tuning.candidates import Diagnosis, candidates_for

KERAS = {"steps_per_execution": 1, "compile": False, "autocast": False, "threads": 8}


@pytest.mark.parametrize("deviation", DEVIATIONS)
def test_a_tuned_job_gets_a_claim_in_at_most_1_of_20_searches(deviation):
    assert false_claims(deviation, 60) <= 3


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
        (
            Diagnosis(KERAS | {"loader_workers": 0}, cores=2, step_seconds=0.1),
            ("loader_workers", 4),
        ),
        (
            Diagnosis(TORCH | {"loader_workers": 2}, step_seconds=0.001, input_wait_share=0.15),
            ("loader_workers", 4),
        ),
        (Diagnosis(KERAS, cores=8, step_seconds=0.001), ("steps_per_execution", 128)),
        (Diagnosis(KERAS, step_seconds=0.001, epoch_steps=469), ("steps_per_execution", 67)),
        (Diagnosis(KERAS, step_seconds=0.001, epoch_steps=20), ("steps_per_execution", 20)),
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
