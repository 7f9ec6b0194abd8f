"""`judge` on real runs of each framework, which --quick stops at different steps."""

import pytest

from runner.results.events import Stop
from runner.tuning.sameness import Sameness, judge
from tests.tuning.users import script_of, train

HARMLESS = {
    "torch": {"loader_workers": 2, "autocast": "bf16", "fused_optimizer": True},
    "lightning": {"loader_workers": 2, "autocast": "bf16"},
    "transformers": {"fused_optimizer": True, "autocast": "bf16"},
    "keras": {"steps_per_execution": 16, "compile": True},
    "pydataset": {"loader_workers": 2, "autocast": "bf16"},
    "jax": {"threads": 1},
}
RATES = ("0.003", "0.005", "0.01", "0.02")


@pytest.mark.slow
@pytest.mark.parametrize("name", HARMLESS)
def test_harmless_settings_pass_and_a_training_that_stands_still_does_not(name, request, tmp_path):
    def stopped(folder, text=None, **options):
        options |= {"epochs": 100_000, "quick_seconds": 1, "timeout_seconds": 300}
        run = train(request, tmp_path / folder, name, text, **options)
        assert run.last(Stop)
        return run

    originals = [stopped(f"seed-{seed}", seed=seed) for seed in (0, 1)]
    verdict = judge(originals, [stopped("harmless", settings=HARMLESS[name])])
    assert verdict.outcome == "same", verdict
    text = script_of(name).read_text()
    (rate,) = (each for each in RATES if each in text)
    verdict = judge(originals, [stopped("still", text.replace(rate, "1e-6"))])
    assert verdict.outcome == "differs", verdict


HIDDEN_LOSS = {
    "torch": ("loss.backward()", "(out := net(x)).backward(out.detach().softmax(1) / 16)"),
    "keras": (
        "model.fit(",
        "step = model.train_step\nmodel.train_step = lambda data: step(data) and {}\nmodel.fit(",
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", HIDDEN_LOSS)
def test_a_training_whose_loss_is_hidden_is_not_called_the_same(name, request, tmp_path):
    text = script_of(name).read_text().replace(*HIDDEN_LOSS[name])
    runs = [train(request, tmp_path, name, text, epochs=2)]
    assert judge(runs, runs) == Sameness("unknown", 0, "the probe cannot see this job's loss")
