"""Real output of Keras 3.16 and tf_keras 2.22, against a callback's clock. See capture.py."""

import gzip
import json
from pathlib import Path

import pytest

from tests.importers.reading import imported

CAPTURES = Path(__file__).parent / "captures"
NAMES = [
    f"{keras}_{how}" for keras in ("keras", "tf_keras") for how in ("piped", "terminal", "verbose2")
]


@pytest.mark.parametrize("name", NAMES)
def test_every_epoch_is_within_its_stated_resolution_of_the_truth(name):
    fits = json.loads((CAPTURES / f"{name}.json").read_text())
    truth = [(number, epoch) for number, fit in enumerate(fits) for epoch in fit]
    epochs = imported((CAPTURES / f"{name}.log.gz").read_bytes()).epochs
    for epoch, (fit, true) in zip(epochs, truth, strict=True):
        assert abs(epoch.seconds - true["seconds"]) <= epoch.resolution_seconds
        assert epoch.fit == fit
        assert epoch.loss == pytest.approx(true["loss"], abs=1e-4)
        assert epoch.steps == true["steps"]


@pytest.mark.parametrize("name", ["keras_piped", "tf_keras_piped"])
def test_redraws_that_a_collector_spelled_out_give_the_same_epochs(name):
    raw = gzip.decompress((CAPTURES / f"{name}.log.gz").read_bytes()).decode()
    spelled = raw.replace("\b", "#010").replace("\r", "#015").replace("\x1b", "#033")
    assert imported(spelled).epochs == imported(raw).epochs
    as_json = "\n".join(json.dumps({"log": line + "\n"}) for line in raw.split("\n"))
    assert imported(as_json).epochs == imported(raw).epochs
