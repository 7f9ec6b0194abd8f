"""The lines that give a script each setting for good, and where in the script they go.

They must have the same effect as the probe's appliers, in `runner_probe/job/settings`.
`tests/tuning/test_pasted_lines.py` pastes them into scripts, and compares the two.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from runner.analysis import wording
from runner.results.manifest import SettingValue
from runner.tuning.script import Script, line_of

Lines = Iterator[tuple[str, str]]
"""Yields where some code goes, and that code."""

_IMPORTS = {
    "torch": "import torch",
    "tensorflow": "import tensorflow as tf",
    "keras": "import keras",
    "jax": "import jax",
}
_OPTIMIZERS = "Adam|AdamW|SGD"  # Those to which the probe gives a fused kernel.
_TRAINING_ARGUMENTS = r"\w*TrainingArguments|(?:SFT|DPO|GRPO|Reward)Config"
_TRAINER = r"\w*Trainer"
_COMPILE = r"(?<=\.)(?<!\bre\.)(?<!torch\.)compile"
_MAP = r"(?<=\.)map"  # A method, and not the built-in function.
_TO_FLOAT32 = (
    "from torch.utils._pytree import tree_map_only\n"
    "{names} = tree_map_only(\n"
    "    torch.Tensor, lambda t: t.float() if t.is_floating_point() else t, {values}\n"
    ")"
)
"""For results that may hold several tensors, such as those of an LSTM or of Transformers."""
_DTYPES = {"bf16": "bfloat16", "fp16": "float16"}


@dataclass(frozen=True)
class Edit:
    setting: str
    where: str
    """A phrase with no capital and no full stop, such as "after the imports (train.py, line 3)"."""
    code: str


def lines_for(
    settings: Mapping[str, SettingValue],
    framework: str,
    script: Path | None = None,
    *,
    on_gpu: bool = False,
    backend: str | None = None,
    input_kind: str | None = None,
) -> list[Edit]:
    """Returns one or more edits for each setting. `script` supplies line numbers and names.

    `framework` and `backend` are as in the report's `setup`, and `input_kind` as in `fit-begin`.
    Give `autocast` as the type that was in effect, since `true` depends on the device.
    """
    job = (Script(script), on_gpu, backend or framework, input_kind)
    writer = _WRITERS.get(framework, _Torch)(*job)
    return [
        Edit(name, where, code)
        for name, value in settings.items()
        for where, code in writer.lines(name, value)
    ]


@dataclass
class _Writer:
    """A subclass has a method for each setting that has a meaning in its framework."""

    _script: Script
    _on_gpu: bool
    _backend: str
    _input_kind: str | None

    def lines(self, name: str, value: SettingValue) -> Lines:
        if name == "autocast" and value is True:
            value = "bf16"
        method = getattr(self, name, None)
        edits = list(method(value)) if method else []
        # A script that has only `from torch import nn` lacks the name `torch`.
        uses_torch = any(re.search(r"\btorch\.", code) for _, code in edits)
        is_imported = any(_IMPORTS["torch"] in code.splitlines() for _, code in edits)
        if uses_torch and not is_imported and self._script.lacks_name("torch"):
            yield "at the top of the script", _IMPORTS["torch"]
        yield from edits

    def tf32(self, value: SettingValue) -> Lines:
        if self._backend == "tensorflow":
            call = f"tf.config.experimental.enable_tensor_float_32_execution({value})"
            yield self._at_start("tensorflow", call)
        elif self._backend == "jax":
            precision = "tensorfloat32" if value else "highest"
            code = f'jax.config.update("jax_default_matmul_precision", "{precision}")'
            yield self._at_start("jax", code)
        else:
            flags = (
                f"torch.backends.{part}.allow_tf32 = {value}" for part in ("cuda.matmul", "cudnn")
            )
            yield self._at_start("torch", "\n".join(flags))

    def cudnn_benchmark(self, value: SettingValue) -> Lines:
        yield self._at_start("torch", f"torch.backends.cudnn.benchmark = {value}")

    def threads(self, value: SettingValue) -> Lines:
        if self._backend == "tensorflow":
            call = f"tf.config.threading.set_intra_op_parallelism_threads({value})"
            yield self._at_start("tensorflow", call)
        elif self._backend == "jax":
            code = f'import os\nos.environ["PJRT_NPROC"] = "{value}"'
            yield "at the top of the script, before JAX is imported", code
        else:
            yield self._at_start("torch", f"torch.set_num_threads({value})")

    def loader_workers(self, value: SettingValue) -> Lines:
        if self._input == "tf.data":
            code = f"num_parallel_calls={value or None}"
            yield self._in_call("each `map` of the dataset", self._script.calls(_MAP), code)
        else:
            refused = () if value else ("persistent_workers", "prefetch_factor", "timeout")
            where, code = self._in_loader(f"num_workers={value}", *refused)
            if value and self._script.subclasses("IterableDataset"):
                where += ", unless it reads an IterableDataset that does not shard its data"
            yield where, code

    def prefetch(self, value: SettingValue) -> Lines:
        if value:
            where = "at the end of each tf.data pipeline that the loop reads"
            yield where, ".prefetch(tf.data.AUTOTUNE)"

    def pin_memory(self, value: SettingValue) -> Lines:
        yield self._in_loader(f"pin_memory={value}")

    @property
    def _input(self) -> str:
        """The kind of the training data. If the probe did not say, the script suggests it."""
        if self._input_kind:
            return self._input_kind
        if self._script.subclasses("PyDataset|Sequence"):
            return "PyDataset"
        is_torch = self._backend in ("torch", "lightning") or self._script.calls("DataLoader")
        return "DataLoader" if is_torch else "tf.data"

    def _at_start(self, package: str, code: str) -> tuple[str, str]:
        """Places code that must run first. A call of the same setter would undo it."""
        script = self._script
        function = re.search(r"\.((?:set|enable)_\w+)\(", code)
        own = script.calls(function[1]) if function else []
        end = script.end_of_imports(package, "keras", "tf_keras")
        if not script.has_import(_IMPORTS[package], line_of(own[0]) if own else end or 0):
            code = f"{_IMPORTS[package]}\n{code}"
        if own:
            return f"in place of the script's own call{script.at([*map(line_of, own)])}", code
        return f"after the imports{script.at([end] if end else [])}", code

    def _in_call(
        self, name: str, calls: list[ast.Call], code: str, *refused: str
    ) -> tuple[str, str]:
        """Places keyword arguments in some calls. Those named in `refused` cannot go with them."""
        keys = [*re.findall(r"(\w+)=", code), *refused]
        own = [ast.unparse(each) for call in calls for each in call.keywords if each.arg in keys]
        quoted = [f"`{each}`" for each in dict.fromkeys(own)]
        replaced = f", in place of {wording.listing(quoted)}" if own else ""
        return f"in the call of {name}{self._script.at([*map(line_of, calls)])}{replaced}", code

    def _before(self, pattern: str, name: str) -> str:
        lines = [call.lineno for call in self._script.calls(pattern)]
        return f"before {name}{self._script.at(lines)}"

    def _in_loader(self, code: str, *refused: str) -> tuple[str, str]:
        return self._in_call("each `DataLoader`", self._script.calls("DataLoader"), code, *refused)


class _Torch(_Writer):
    def autocast(self, value: SettingValue) -> Lines:
        device = "cuda" if self._on_gpu else "cpu"
        how = f"dtype=torch.{_DTYPES[str(value)]}" if value else "enabled=False"
        first = f'with torch.autocast("{device}", {how}):'
        calls = self._script.calls("|".join(map(re.escape, self._models())))
        for call in calls:
            where = f"in place of the forward pass{self._script.at([line_of(call)])}"
            if not (outputs := self._script.assigned_from(call)):
                outputs, where = ["output"], f"{where}, with `output` where its result was used"
            names = ", ".join(outputs)
            if self._script.goes_to_a_loss(call):
                cast = f"{names} = {names}.float()"
            else:
                values = names if len(outputs) == 1 else f"({names})"
                cast = _TO_FLOAT32.format(names=names, values=values)
            yield where, f"{first}\n    {names} = {ast.unparse(call)}\n{cast}"
        if not calls:
            where = "in place of each forward pass, with your own names"
            yield where, f"{first}\n    output = model(inputs)\noutput = output.float()"

    def compile(self, value: SettingValue) -> Lines:
        if not value:
            yield self._at_start("torch", 'torch.compiler.set_stance("force_eager")')
            return
        # `Module.compile` would keep the keys, but it does nothing to an `nn.Sequential`.
        note = '# This adds "_orig_mod." to the keys of the state_dict.'
        for model in self._models():
            lines = [f"{name} = torch.compile({name})" for name in self._modules_called(model)]
            yield self._before_training(model), "\n".join([note, *lines])

    def channels_last(self, value: SettingValue) -> Lines:
        layout = "channels_last" if value else "contiguous_format"
        for model in self._models():
            yield self._before_training(model), f"{model}.to(memory_format=torch.{layout})"

    def fused_optimizer(self, value: SettingValue) -> Lines:
        calls, refused = self._script.calls(_OPTIMIZERS), ["foreach"] if value else []
        yield self._in_call("the optimizer", calls, f"fused={value}", *refused)

    def _models(self) -> list[str]:
        return list(self._script.trained_models()) or ["model"]

    def _modules_called(self, model: str) -> list[str]:
        return [model]

    def _before_training(self, model: str) -> str:
        if line := self._script.trained_models().get(model):
            return f"before its optimizer is made{self._script.at([line])}"
        return "for each model, before its optimizer is made"


class _Lightning(_Torch):
    def autocast(self, value: SettingValue) -> Lines:
        precision = {"bf16": "bf16-mixed", "fp16": "16-mixed"}.get(str(value), "32-true")
        calls = self._script.calls("Trainer|Fabric")
        yield self._in_call("`Trainer`", calls, f'precision="{precision}"')

    def _modules_called(self, model: str) -> list[str]:
        """Lightning calls `training_step` and not the model, so these are what that calls."""
        parts = self._script.called_in("training_step") & {"self", *self._script.modules()}
        parts = {"self"} if "self" in parts or not parts else parts
        return sorted(model + part.removeprefix("self") for part in parts)

    def _models(self) -> list[str]:
        return [self._script.first_argument("fit", "model") or "model"]

    def _before_training(self, model: str) -> str:
        return self._before("fit", "the call of `fit`")


class _Transformers(_Torch):
    def autocast(self, value: SettingValue) -> Lines:
        code = f"bf16={value == 'bf16'}, fp16={value == 'fp16'}"
        # Transformers refuses bfloat16 without a GPU, unless it is told to use the CPU.
        yield self._in_arguments(code if self._on_gpu or not value else f"{code}, use_cpu=True")

    def compile(self, value: SettingValue) -> Lines:
        yield self._in_arguments(f"torch_compile={value}")

    def fused_optimizer(self, value: SettingValue) -> Lines:
        chosen = self._script.arguments(_TRAINING_ARGUMENTS, "optim", is_first=False)
        if self._script.calls(_OPTIMIZERS):  # The script makes its own.
            yield from super().fused_optimizer(value)
        elif any("sgd" in ast.unparse(each).lower() for each in chosen):
            trainer = [
                n for c in self._script.calls(_TRAINER) for n in self._script.assigned_from(c)
            ]
            name = trainer[0] if trainer else "trainer"
            loop = f"for group in {name}.create_optimizer().param_groups:"
            yield (
                self._before("train", "the call of `train`"),
                f'{loop}\n    group["fused"] = {value}',
            )
        else:
            yield self._in_arguments(f'optim="adamw_torch{"_fused" if value else ""}"')

    def loader_workers(self, value: SettingValue) -> Lines:
        refused = () if value else ("dataloader_persistent_workers", "dataloader_prefetch_factor")
        yield self._in_arguments(f"dataloader_num_workers={value}", *refused)

    def pin_memory(self, value: SettingValue) -> Lines:
        yield self._in_arguments(f"dataloader_pin_memory={value}")

    def _models(self) -> list[str]:
        return [self._script.first_argument(_TRAINER, "model") or "model"]

    def _before_training(self, model: str) -> str:
        return self._before(_TRAINER, "the `Trainer` is made")

    def _in_arguments(self, code: str, *refused: str) -> tuple[str, str]:
        calls = self._script.calls(_TRAINING_ARGUMENTS)
        return self._in_call("`TrainingArguments`", calls, code, *refused)


class _TensorFlow(_Writer):
    def autocast(self, value: SettingValue) -> Lines:
        policy = f"mixed_{_DTYPES[str(value)]}" if value else "float32"
        call = f'keras.mixed_precision.set_global_policy("{policy}")'
        if self._script.imports("tf_keras"):
            yield "before the model is built", f"import tf_keras\ntf_{call}"
        elif self._backend == "tensorflow" and not self._script.imports("keras"):
            yield self._at_start("tensorflow", f"tf.{call}")
        else:
            yield self._at_start("keras", call)

    def compile(self, value: SettingValue) -> Lines:
        yield "as the decorator of the training step", f"@tf.function(jit_compile={value})"


class _Keras(_TensorFlow):
    def compile(self, value: SettingValue) -> Lines:
        yield self._in_compile(f"jit_compile={value}")

    def steps_per_execution(self, value: SettingValue) -> Lines:
        yield self._in_compile(f"steps_per_execution={value}")

    def loader_workers(self, value: SettingValue) -> Lines:
        if self._input != "PyDataset":
            yield from super().loader_workers(value)
        elif self._script.imports("tf_keras"):
            yield self._in_call("`fit`", self._script.calls("fit"), f"workers={value}")
        else:
            code = f"{{data}}.workers = {value}"
            if self._script.arguments("fit", "validation_data", is_first=False):
                code += "  # Set it for the validation data too, if that is a PyDataset."
            yield from self._before_fit(code)

    def prefetch(self, value: SettingValue) -> Lines:
        if value:
            yield from self._before_fit("{data} = {data}.prefetch(tf.data.AUTOTUNE)", "tensorflow")

    def _before_fit(self, code: str, package: str | None = None) -> Lines:
        """Places code in which `{data}` stands for what `fit` trains on."""
        script = self._script
        # Other things have a `fit` too, such as the scalers of scikit-learn.
        models = {ast.unparse(call.func).removesuffix("compile") for call in script.calls(_COMPILE)}
        fit = "|".join(f"{re.escape(model)}fit" for model in models)
        given = (script.arguments(fit, "x") if fit else []) or script.arguments("fit", "x")
        for data in given or [ast.Name("dataset")]:
            call = [each for each in script.calls("fit") if data in ast.walk(each)]
            where = f"before the call of `fit`{script.at([each.lineno for each in call])}"
            name, lines = ast.unparse(data), []
            if package and not script.has_import(_IMPORTS[package], call[0].lineno if call else 0):
                lines.append(_IMPORTS[package])
            if not isinstance(data, ast.Name | ast.Attribute):
                lines.append(f"fit_data = {name}")
                name, where = "fit_data", f"{where}, which then gets `fit_data` as its data"
            yield where, "\n".join([*lines, code.format(data=name)])

    def _in_compile(self, code: str) -> tuple[str, str]:
        return self._in_call("the model's `compile`", self._script.calls(_COMPILE), code)


_WRITERS: Mapping[str, type[_Writer]] = {
    "torch": _Torch,
    "lightning": _Lightning,
    "transformers": _Transformers,
    "tensorflow": _TensorFlow,
    "keras": _Keras,
    "jax": _Writer,
}
