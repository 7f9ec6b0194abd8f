import pytest

from tests.probe.harness import run

pytestmark = pytest.mark.real

TRAIN = """
import os, tempfile
import keras, numpy as np
from keras.callbacks import BackupAndRestore, CSVLogger, ModelCheckpoint
model = keras.Sequential([keras.layers.Dense(1)])
model.compile("sgd", "mse")
def fit(*callbacks):
    model.fit(np.ones((2, 2)), np.ones((2, 1)), verbose=0, callbacks=list(callbacks))
model.build((None, 2))
"""
SAFE = """
fit(ModelCheckpoint("kept.keras"), CSVLogger(os.devnull), BackupAndRestore(tempfile.mkdtemp()))
"""


@pytest.mark.parametrize(
    "callback",
    [
        "ModelCheckpoint('data/best.keras')",
        "BackupAndRestore('../temp/theirs')",
        "CSVLogger('../temp/theirs/best.keras')",
    ],
)
def test_only_callbacks_that_reach_the_users_files_are_refused(tmp_path, callback):
    theirs = tmp_path / "temp" / "theirs"
    theirs.mkdir(parents=True)
    (theirs / "best.keras").write_text("precious")
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "data").symlink_to(theirs)
    script = TRAIN + SAFE + f"try: fit({callback})\nfinally: open('unwound', 'w')"
    env = {"KERAS_BACKEND": "jax", "TMPDIR": theirs.parent}
    result = run(tmp_path, script, env=env, protect_user_files=True)
    cause = result.one("refusal").cause
    assert callback.partition("(")[0] in cause
    assert str(theirs) in cause
    assert (result.exit.code, result.one("epoch").fit) == (1, 0)
    assert {path.name for path in result.workdir.iterdir()} == {"train.py", "data", "kept.keras"}
    assert [path.read_text() for path in theirs.iterdir()] == ["precious"]
