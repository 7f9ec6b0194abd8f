"""Trains in many styles with float32 data, and says in which type each one's layers computed."""

import collections
import copy
import dataclasses
import json
import sys

import numpy as np
import torch
from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

X = torch.from_numpy(np.random.rand(8, 4).astype("float32"))
Y = torch.from_numpy(np.random.rand(8, 1).astype("float32"))
seen = []


class Spy(nn.Linear):
    def forward(self, x):
        result = super().forward(x)
        if not torch.compiler.is_compiling():
            seen.append(str(result.dtype)[6:])
        return result


def network():
    return nn.Sequential(Spy(4, 4), nn.BatchNorm1d(4), nn.Linear(4, 1), nn.Sigmoid())


def train(model, predict=lambda model: model(X), optimizer=torch.optim.Adam):
    optimizer = optimizer(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        loss = functional.binary_cross_entropy(predict(model), Y)
        assert not torch.is_autocast_enabled("cpu")
        loss.backward()
        optimizer.step()
    assert predict(model).detach().numpy().dtype == np.float32


def plain():
    model = network()
    average = copy.deepcopy(model)
    train(model, optimizer=torch.optim.Adagrad)
    with torch.no_grad():
        torch._foreach_lerp_(list(average.parameters()), list(model.parameters()), 0.1)
    nn.CrossEntropyLoss(weight=torch.ones(4))(X, torch.zeros(8, dtype=torch.long)).numpy()


def own_autocast():
    def predict(model):
        with torch.autocast("cpu"):
            return model(X).float()

    train(network(), predict)


def structures():
    pair = collections.namedtuple("pair", "mean spread")
    result = dataclasses.make_dataclass("result", ["value"])

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.embed, self.lstm = nn.Embedding(2, 4), nn.LSTM(4, 4)
            self.lazy, self.head = nn.LazyLinear(4), Spy(4, 1)

        def forward(self, batch, module=None):
            state = (torch.zeros(1, 4), torch.zeros(1, 4))
            hidden = self.lstm(self.embed(batch["ids"]) + batch["x"], state)[0]
            mean = checkpoint(self.head, self.lazy(hidden.float()), use_reentrant=False).sigmoid()
            return {
                "a": [pair(mean, 1)],
                "b": result(mean),
                "c": torch.distributions.Normal(mean, 1),
            }

    def predict(model):
        batch = {"ids": torch.zeros(8, dtype=torch.long), "x": X}
        outputs = model(batch, module=1)
        assert batch["x"] is X
        assert outputs["b"].value.dtype == outputs["c"].sample().dtype == torch.float32
        return outputs["a"][0].mean

    train(Model(), predict)


def compiled(wrap, fullgraph=True, model=network):
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)

        def run(*args):
            with torch.profiler.profile(record_shapes=True) as profile:
                outputs = graph(*args)
            products = [event for event in profile.events() if event.name == "aten::addmm"]
            names = {"float": "float32", "double": "float64", "c10::BFloat16": "bfloat16"}
            seen.extend(names[event.input_dtypes[0]] for event in products[-1:])
            return outputs

        return run

    torch.compiler.reset()
    wrap(model(), lambda target: torch.compile(target, backend=backend, fullgraph=fullgraph))
    return len(graphs)


def compiled_model():
    assert compiled(lambda model, compile: train(compile(model))) == 1


def compiled_function():
    assert compiled(lambda model, compile: train(model, compile(lambda model: model(X)))) == 1


def compiled_with_a_break():
    class Broken(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.rest = nn.Linear(4, 4), network()

        def forward(self, x):
            x = self.first(x)
            torch._dynamo.graph_break()
            return self.rest(x)

    assert compiled(lambda model, compile: train(compile(model)), False, Broken) == 2
    assert (
        compiled(lambda model, compile: train(model, compile(lambda m: m(X))), False, Broken) == 2
    )


def compiled_with_a_constant():
    def predict(model):
        return model(X) * torch.tensor([1.0, 1.0], dtype=torch.float64).prod()

    model = network()
    train(model, torch.compile(predict, backend="aot_eager", fullgraph=True))
    model(X)


def lightning():
    import lightning

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.network = network()

        def training_step(self, batch):
            predicted = self.network(batch[0])
            predicted.detach().numpy()
            return functional.binary_cross_entropy(predicted, batch[1].float())

        def configure_optimizers(self):
            return torch.optim.Adam(self.parameters())

    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = lightning.Trainer(max_epochs=1, enable_model_summary=False, **quiet)
    trainer.fit(Model(), iter([(X, Y)] * 2))
    assert (trainer.precision == "bf16-mixed") == (seen[-1] == "bfloat16")


def transformers():
    import transformers

    sizes = {"hidden_size": 4, "num_attention_heads": 1, "intermediate_size": 4, "vocab_size": 4}
    kind = transformers.BertForSequenceClassification
    kind(transformers.BertConfig(num_hidden_layers=1, **sizes)).float().save_pretrained("saved")
    model = kind.from_pretrained("saved")
    model.classifier.register_forward_hook(lambda *call: seen.append(str(call[2].dtype)[6:]))
    arguments = transformers.TrainingArguments(
        "out", max_steps=2, use_cpu=True, save_strategy="no", disable_tqdm=True, report_to=[]
    )
    data = [{"input_ids": [1, 2, 3], "attention_mask": [1, 1, 0], "labels": 1}] * 8
    trainer = transformers.Trainer(model, arguments, train_dataset=data)
    trainer.train()
    assert (trainer.accelerator.mixed_precision == "bf16") == (seen[-1] == "bfloat16")
    assert trainer.predict(data).predictions.dtype == np.float32


def unable():
    """Works only in float32. It must come last, since the setting is withdrawn for good."""

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.network = network()

        def forward(self, x):
            return torch.lerp(Y, self.network(x), 0.5)

    train(Model())


said = {}
for style in sys.argv[1:]:
    globals()[style]()
    said[style] = seen.pop()
    seen.clear()
print("SAID", json.dumps(said))
