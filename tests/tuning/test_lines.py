"""The lines that `runner tune` gives for a script, and where it says that they go."""

import textwrap

import pytest

from runner.job.settings import SETTINGS
from runner.tuning.lines import lines_for

KEYS = '# This adds "_orig_mod." to the keys of the state_dict.'
TORCH = """\
    import torch
    from torch.utils.data import DataLoader
    torch.set_num_threads(8)
    loader = DataLoader(data, num_workers=0)
    net = Net()
    optimizer = torch.optim.Adam(net.parameters())
    for x, y in loader:
        loss = criterion(net(x), y)
"""
KERAS = """\
    import re
    from tensorflow import keras
    pattern = re.compile("a")
    train = (source
        .map(decode)
        .batch(32))
    names = map(str, train)
    model.compile("adam", "mse")
    model.fit(x=train)
"""


@pytest.fixture
def edits(tmp_path):
    def edits(text, framework, backend=None, on_gpu=False, **settings):
        script = tmp_path / "train.py"
        script.write_text(textwrap.dedent(text))
        found = lines_for(settings, framework, script, on_gpu=on_gpu, backend=backend)
        return [(edit.where, edit.code) for edit in found]

    return edits


def test_a_plain_loop_gets_its_own_names_and_lines(edits):
    assert edits(TORCH, "torch", loader_workers=4, fused_optimizer=True, compile=True) == [
        (
            "in the call of each `DataLoader` (train.py, line 4), in place of `num_workers=0`",
            "num_workers=4",
        ),
        ("in the call of the optimizer (train.py, line 6)", "fused=True"),
        (
            "before its optimizer is made (train.py, line 6)",
            f"{KEYS}\nnet = torch.compile(net)",
        ),
    ]


def test_a_call_that_would_undo_the_setting_is_replaced(edits):
    assert edits(TORCH, "torch", threads=1) == [
        ("in place of the script's own call (train.py, line 3)", "torch.set_num_threads(1)")
    ]


def test_autocast_covers_the_forward_pass_and_not_the_loss(edits):
    assert edits(TORCH, "torch", autocast="bf16") == [
        (
            "in place of the forward pass (train.py, line 8), "
            "with `output` where its result was used",
            'with torch.autocast("cpu", dtype=torch.bfloat16):\n'
            "    output = net(x)\noutput = output.float()",
        )
    ]


def test_autocast_does_not_take_every_result_for_one_tensor(edits):
    script = "import torch\nout, hidden = model(x, hidden)"
    ((_, code),) = edits(script, "torch", on_gpu=True, autocast=True)
    assert code.startswith('with torch.autocast("cuda", dtype=torch.bfloat16):\n    out, hidden = ')
    assert "out, hidden = tree_map_only(" in code


def test_each_of_several_models_gets_its_lines(edits):
    script = """\
        import torch
        first = Adam(maker.parameters())
        second = Adam([{"params": critic.body.parameters()}, {"params": critic.head.parameters()}])
        fake = maker(noise)
        score = critic(fake)
    """
    assert edits(script, "torch", compile=True) == [
        (f"before its optimizer is made (train.py, line {n})", f"{KEYS}\n{m} = torch.compile({m})")
        for n, m in ((2, "maker"), (3, "critic"))
    ]
    forwards = [code.splitlines()[1] for _, code in edits(script, "torch", autocast="bf16")]
    assert forwards == ["    fake = maker(noise)", "    score = critic(fake)"]


def test_workers_are_not_advised_for_a_dataset_that_they_would_repeat(edits):
    ((where, _),) = edits("class Rows(IterableDataset): ...", "torch", loader_workers=2)
    assert where.endswith("unless it reads an IterableDataset that does not shard its data")


def test_the_optimizer_that_a_script_gives_to_transformers_is_the_one_to_fuse(edits):
    assert edits("own = AdamW(weights)", "transformers", fused_optimizer=True) == [
        ("in the call of the optimizer (train.py, line 1)", "fused=True")
    ]


def test_lightning_compiles_the_modules_that_its_training_step_calls(edits):
    script = """\
        import torch
        class Lit(L.LightningModule):
            def __init__(self):
                self.teacher = Encoder()
                self.encoder = Encoder()
                self.criterion = Loss()
            def training_step(self, x):
                self.log("loss", self.criterion(self.encoder(x)))
        trainer.fit(lit, loader)
    """
    assert edits(script, "lightning", compile=True) == [
        (
            "before the call of `fit` (train.py, line 9)",
            f"{KEYS}\nlit.encoder = torch.compile(lit.encoder)",
        )
    ]


@pytest.mark.parametrize(
    ("input_kind", "code"),
    [
        ("PyDataset", "dataset.workers = 3"),
        ("tf.data", "num_parallel_calls=3"),
        ("DataLoader", "num_workers=3"),
    ],
)
def test_workers_go_to_the_kind_of_input_that_the_probe_saw(input_kind, code):
    (edit,) = lines_for({"loader_workers": 3}, "keras", backend="jax", input_kind=input_kind)
    assert edit.code == code


def test_each_setting_has_lines_wherever_it_has_a_meaning():
    for name, setting in SETTINGS.items():
        for framework in setting.frameworks:
            backend = "tensorflow" if framework == "keras" else None
            value = 2 if setting.kind == "count" else True
            assert lines_for({name: value}, framework, backend=backend), (name, framework)


def test_calls_that_only_share_a_name_are_not_taken_for_those_of_keras(edits):
    assert edits(KERAS, "keras", "tensorflow", steps_per_execution=8, loader_workers=2) == [
        ("in the call of the model's `compile` (train.py, line 8)", "steps_per_execution=8"),
        ("in the call of each `map` of the dataset (train.py, line 5)", "num_parallel_calls=2"),
    ]


def test_the_lines_import_what_the_script_does_not(edits):
    (_, policy), (where, prefetch) = edits(
        KERAS, "keras", "tensorflow", autocast="bf16", prefetch=True
    )
    assert policy.startswith("import tensorflow as tf\ntf.keras.mixed_precision.")
    assert where == "before the call of `fit` (train.py, line 9)"
    assert prefetch == "import tensorflow as tf\ntrain = train.prefetch(tf.data.AUTOTUNE)"


def test_a_loop_of_tensorflow_gets_a_line_for_prefetch():
    (edit,) = lines_for({"prefetch": True}, "tensorflow")
    assert edit.code == ".prefetch(tf.data.AUTOTUNE)"


def test_only_the_fit_of_the_model_gets_workers_and_its_validation_is_named(edits):
    script = """\
        class Batches(PyDataset): ...
        scaler.fit(table)
        model.compile("adam")
        model.fit(train, validation_data=held_out)
    """
    ((where, code),) = edits(script, "keras", "tensorflow", loader_workers=2)
    assert where == "before the call of `fit` (train.py, line 4)"
    assert code.startswith("train.workers = 2  # Set it for the validation data too")


def test_trainers_get_their_own_arguments(edits):
    assert edits("t = L.Trainer(precision=32)", "lightning", autocast="bf16") == [
        (
            "in the call of `Trainer` (train.py, line 1), in place of `precision=32`",
            'precision="bf16-mixed"',
        )
    ]
    ((where, code),) = edits("a = Seq2SeqTrainingArguments()", "transformers", loader_workers=2)
    assert where == "in the call of `TrainingArguments` (train.py, line 1)"
    assert code == "dataloader_num_workers=2"


@pytest.mark.parametrize("content", [None, b"print 'old'", b"\x00\xff", b"x = '\\d'"])
def test_a_script_that_cannot_be_read_still_gets_lines(tmp_path, content, recwarn):
    script = tmp_path / "train.py"
    if content is not None:
        script.write_bytes(content)
    (edit,) = lines_for({"threads": 2}, "torch", script)
    assert (edit.where, edit.code) == (
        "after the imports",
        "import torch\ntorch.set_num_threads(2)",
    )
    assert not recwarn
