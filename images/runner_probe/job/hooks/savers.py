"""The hook for libraries that save a model. The hooks for torch and the trainers see their own."""

import functools
from typing import Any, Callable, Sequence

from runner_probe.job.imports import after_import
from runner_probe.job.inferred import as_saving


def _argument(index: int, name: str) -> Callable[..., object]:
    return lambda *args, **kwargs: args[index] if args[index:] else kwargs.get(name)


def _directory(manager: Any, *_: Any, **__: Any) -> object:
    return manager.directory


# A module, the names that lead to a function in it, and how to find the path in its arguments.
_SAVERS = (
    ("safetensors.torch", "save_file", _argument(1, "filename")),
    ("safetensors.flax", "save_file", _argument(1, "filename")),
    ("orbax.checkpoint", "Checkpointer.save", _argument(1, "directory")),
    ("orbax.checkpoint", "AsyncCheckpointer.save", _argument(1, "directory")),
    ("tensorflow", "train.Checkpoint.save", _argument(1, "file_prefix")),
    ("tensorflow", "train.Checkpoint.write", _argument(1, "file_prefix")),
    ("tensorflow", "train.CheckpointManager.save", _directory),
    ("keras.src.models.model", "Model.save", _argument(1, "filepath")),
    ("keras.src.models.model", "Model.save_weights", _argument(1, "filepath")),
)


def install() -> None:
    for module, name, path_of in _SAVERS:
        after_import(module, functools.partial(_wrap, name.split("."), path_of))


def _wrap(names: Sequence[str], path_of: Callable[..., object], module: Any) -> None:
    owner = functools.reduce(lambda found, name: getattr(found, name, None), names[:-1], module)
    if hasattr(owner, names[-1]):  # Another version of the library may lack it.
        setattr(owner, names[-1], as_saving(getattr(owner, names[-1]), path_of))
