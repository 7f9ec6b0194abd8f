"""What to try next, in the terms of each framework."""

from dataclasses import dataclass, replace

from runner.analysis.runs.target_case import TargetCase


@dataclass(frozen=True)
class Advice:
    input: str
    """How to prepare batches faster."""
    batch: str
    """The words for a larger batch."""
    fewer_launches: str
    """What else makes small steps cheaper."""
    recompiling: str
    growth: str


_PAD = "Each new batch shape compiles again: pad batches to a few fixed shapes"
_TF_DATA = "Prepare batches in parallel; in tf.data, use `num_parallel_calls`, `cache`, `prefetch`."
_KERAS = Advice(
    input=_TF_DATA,
    batch="a larger batch",
    fewer_launches="`steps_per_execution` in `compile`",
    recompiling=_PAD,
    growth="Look for a list or a graph that grows each epoch. Between models, call "
    "`keras.backend.clear_session()`.",
)
_TORCH = Advice(
    input="Give the DataLoader more `num_workers`, with `persistent_workers=True` and, for a GPU, "
    "`pin_memory=True`.",
    batch="a larger `batch_size`",
    fewer_launches='`torch.compile(model, mode="reduce-overhead")`',
    recompiling="`torch.compile` and `cudnn.benchmark` start again for each new batch shape: pad "
    "batches to a few fixed shapes, or compile with `dynamic=True`",
    growth="Look for a list or a sum that keeps tensors with their graphs: store `loss.item()` or "
    "`loss.detach()`.",
)
_BY_FRAMEWORK = {
    "torch": _TORCH,
    "lightning": replace(
        _TORCH,
        input="Give the DataLoader of `train_dataloader` more `num_workers`, with "
        "`persistent_workers=True` and, for a GPU, `pin_memory=True`.",
        growth="Look for a list in `training_step` that keeps its outputs: clear it in "
        "`on_train_epoch_end`, or use `self.log`.",
    ),
    "transformers": replace(
        _TORCH,
        input="Raise `dataloader_num_workers` in `TrainingArguments`, and tokenize ahead of time.",
        batch="a larger `per_device_train_batch_size`",
        fewer_launches="`torch_compile=True` in `TrainingArguments`",
        recompiling="With `torch_compile`, each new batch shape may compile again: give the data "
        "collator `pad_to_multiple_of`",
    ),
    "jax": Advice(
        input="Prepare batches in other threads or processes, and send the next one with "
        "`jax.device_put` while a step runs.",
        batch="a larger batch",
        fewer_launches="several steps in one call with `jax.lax.scan`",
        recompiling="`jax.jit` compiles again for each new shape or static argument: pad batches "
        "to a few fixed shapes",
        growth="Look for a list that keeps arrays, or a function that is jitted anew in the loop.",
    ),
    "tensorflow": replace(
        _KERAS,
        fewer_launches="`tf.function(jit_compile=True)` around the step",
        recompiling="`tf.function` traces again for each new shape or Python value: pass tensors, "
        "and pad batches to a few fixed shapes",
    ),
}


def advice_for(target: TargetCase) -> Advice:
    """Results that name no framework are from a probe that saw only Keras."""
    advice = _BY_FRAMEWORK.get(target.settings.framework or "", _KERAS)
    if advice is _KERAS and target.settings.xla:
        return replace(advice, recompiling=f"{_PAD}, or try `xla: false`")
    return advice


def input_advice(target: TargetCase, input_kind: str | None) -> str:
    """Goes by the kind of input where it is known, since any framework can use any loader."""
    kind, advice = (input_kind or "").lower(), advice_for(target)
    if "pydataset" in kind or "sequence" in kind:
        return "Give the PyDataset more `workers`, or prepare the batches ahead of time."
    if "generator" in kind:
        return "A generator makes one batch at a time: use tf.data, or a PyDataset with `workers`."
    if "tf.data" in kind:
        return _TF_DATA
    if "dataloader" in kind and target.settings.framework not in ("lightning", "transformers"):
        return _TORCH.input
    if kind == "host code" and target.settings.framework == "torch":
        return "Prepare the batches ahead of time, or in a DataLoader with `num_workers`."
    return advice.input
