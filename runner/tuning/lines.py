"""The lines that give a script each setting for good, and where in the script they go.

They must have the same effect as the probe's appliers, in `runner_probe/job/settings`.
`tests/tuning/test_pasted_lines.py` pastes them into scripts, and compares the two.
"""

import ast
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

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
_MAP = r"(?<=\.)map"  # A method, and not the built-in function.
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
        if method := getattr(self, name, None):
            yield from method(value)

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
            yield self._in_loader(f"num_workers={value}")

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
        imports = [node.end_lineno or node.lineno for node in script.imports(package)]
        if not script.has_import(_IMPORTS[package]):
            code = f"{_IMPORTS[package]}\n{code}"
        if own:
            return f"in place of the script's own call{script.at([*map(line_of, own)])}", code
        return f"after the imports{script.at(imports[-1:])}", code

    def _in_call(self, name: str, calls: list[ast.Call], code: str) -> tuple[str, str]:
        """Places keyword arguments in the calls that `name` describes."""
        keys = re.findall(r"(\w+)=", code)
        own = [ast.unparse(each) for call in calls for each in call.keywords if each.arg in keys]
        replaced = f", in place of `{', '.join(dict.fromkeys(own))}`" if own else ""
        return f"in the call of {name}{self._script.at([*map(line_of, calls)])}{replaced}", code

    def _before(self, pattern: str, name: str) -> str:
        lines = [call.lineno for call in self._script.calls(pattern)]
        return f"before {name}{self._script.at(lines)}"

    def _in_loader(self, code: str) -> tuple[str, str]:
        return self._in_call("each `DataLoader`", self._script.calls("DataLoader"), code)


class _Torch(_Writer):
    def autocast(self, value: SettingValue) -> Lines:
        device = "cuda" if self._on_gpu else "cpu"
        how = f"dtype=torch.{_DTYPES[str(value)]}" if value else "enabled=False"
        calls = self._script.calls(re.escape(self._model))
        forward = ast.unparse(calls[0]) if calls else f"{self._model}(inputs)"
        outputs = self._script.assigned_from(calls[0]) if calls else []
        at = self._script.at([*map(line_of, calls)])
        where = f"in place of each forward pass{at}"
        if not outputs:
            outputs, where = ["output"], f"{where}, with the loss taken from `output`"
        lines = [
            f'with torch.autocast("{device}", {how}):',
            f"    {', '.join(outputs)} = {forward}",
        ]
        yield where, "\n".join([*lines, *(f"{name} = {name}.float()" for name in outputs)])

    def compile(self, value: SettingValue) -> Lines:
        if value:
            # `Module.compile` would keep the keys, but it does nothing to an `nn.Sequential`.
            lines = [f"{name} = torch.compile({name})" for name in self._modules_called()]
            note = '# This adds "_orig_mod." to the keys of the state_dict.'
            yield self._before_training(), "\n".join([note, *lines])
        else:
            yield self._at_start("torch", 'torch.compiler.set_stance("force_eager")')

    def channels_last(self, value: SettingValue) -> Lines:
        layout = "channels_last" if value else "contiguous_format"
        yield self._before_training(), f"{self._model}.to(memory_format=torch.{layout})"

    def fused_optimizer(self, value: SettingValue) -> Lines:
        yield self._in_call("the optimizer", self._script.calls(_OPTIMIZERS), f"fused={value}")

    @property
    def _model(self) -> str:
        """The script's name for the model: that whose `parameters()` an optimizer gets."""
        names = {self._model_of(call) for call in self._optimizers()}
        return names.pop() if len(names) == 1 else "model"

    def _modules_called(self) -> list[str]:
        return [self._model]

    def _optimizers(self) -> list[ast.Call]:
        return [call for call in self._script.calls(r"[A-Z]\w*") if self._model_of(call)]

    @staticmethod
    def _model_of(call: ast.Call) -> str:
        first = [*call.args, *(each.value for each in call.keywords)][:1]
        found = re.fullmatch(r"([\w.]+)\.parameters\(\)", ast.unparse(first[0])) if first else None
        return found[1] if found else ""

    def _before_training(self) -> str:
        at = self._script.at([call.lineno for call in self._optimizers()])
        return f"for each model, before its optimizer is made{at}"


class _Lightning(_Torch):
    def autocast(self, value: SettingValue) -> Lines:
        precision = {"bf16": "bf16-mixed", "fp16": "16-mixed"}.get(str(value), "32-true")
        calls = self._script.calls("Trainer|Fabric")
        yield self._in_call("`Trainer`", calls, f'precision="{precision}"')

    def _modules_called(self) -> list[str]:
        """Lightning calls `training_step` and not the model, so these are what that calls."""
        parts = self._script.called_in("training_step") & {"self", *self._script.modules()}
        parts = {"self"} if "self" in parts or not parts else parts
        return sorted(self._model + part.removeprefix("self") for part in parts)

    @property
    def _model(self) -> str:
        return self._script.first_argument("fit", "model") or "model"

    def _before_training(self) -> str:
        return self._before("fit", "the call of `fit`")


class _Transformers(_Torch):
    def autocast(self, value: SettingValue) -> Lines:
        yield self._in_arguments(f"bf16={value == 'bf16'}, fp16={value == 'fp16'}")

    def compile(self, value: SettingValue) -> Lines:
        yield self._in_arguments(f"torch_compile={value}")

    def fused_optimizer(self, value: SettingValue) -> Lines:
        yield self._in_arguments(f'optim="adamw_torch{"_fused" if value else ""}"')

    def loader_workers(self, value: SettingValue) -> Lines:
        yield self._in_arguments(f"dataloader_num_workers={value}")

    def pin_memory(self, value: SettingValue) -> Lines:
        yield self._in_arguments(f"dataloader_pin_memory={value}")

    @property
    def _model(self) -> str:
        return self._script.first_argument(r"\w*Trainer", "model") or "model"

    def _before_training(self) -> str:
        return self._before(r"\w*Trainer", "the `Trainer` is made")

    def _in_arguments(self, code: str) -> tuple[str, str]:
        return self._in_call("`TrainingArguments`", self._script.calls(_TRAINING_ARGUMENTS), code)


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
            yield self._before_fit(), f"{self._data}.workers = {value}"

    def prefetch(self, value: SettingValue) -> Lines:
        has_tf = self._script.has_import(_IMPORTS["tensorflow"])
        code = f"{self._data} = {self._data}.prefetch(tf.data.AUTOTUNE)"
        if value:
            yield self._before_fit(), code if has_tf else f"{_IMPORTS['tensorflow']}\n{code}"

    @property
    def _data(self) -> str:
        """The script's name for what `fit` trains on."""
        return self._script.first_argument("fit", "x") or "dataset"

    def _before_fit(self) -> str:
        return self._before("fit", "the call of `fit`")

    def _in_compile(self, code: str) -> tuple[str, str]:
        calls = self._script.calls(r"(?<=\.)(?<!\bre\.)(?<!torch\.)compile")
        return self._in_call("the model's `compile`", calls, code)


_WRITERS: Mapping[str, type[_Writer]] = {
    "torch": _Torch,
    "lightning": _Lightning,
    "transformers": _Transformers,
    "tensorflow": _TensorFlow,
    "keras": _Keras,
    "jax": _Writer,
}
