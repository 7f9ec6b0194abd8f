"""Looks at the data that a `fit` call was given, without reading any of it."""

from typing import Any, Dict, Optional

from runner_probe.job.hooks.keras.models import class_names
from runner_probe.job.settings.tf_data import stages as stages

ARRAYS, TF_DATA, PY_DATASET = "arrays", "tf.data", "PyDataset"
DATA_LOADER, GENERATOR = "DataLoader", "generator"
_STEPS_TO_IGNORE_A_SHORT_BATCH = 100  # It is then under 1% of the epoch.


def training_data(arguments: Dict[str, Any]) -> Any:
    return arguments.get("x", arguments.get("generator"))


def kind(data: Any) -> Optional[str]:
    """Returns one of the five kinds above, or None for any other, such as a distributed dataset."""
    names = class_names(data)
    if isinstance(data, (list, tuple, dict)) or hasattr(data, "shape"):
        return ARRAYS
    if hasattr(data, "prefetch") and hasattr(data, "take"):
        return TF_DATA
    if "PyDataset" in names or "Sequence" in names:
        return PY_DATASET
    if "DataLoader" in names:
        return DATA_LOADER
    return GENERATOR if hasattr(data, "__next__") else None


def batch_size(arguments: Dict[str, Any]) -> Optional[int]:
    """Returns the batch size, or None if it cannot be known without taking a batch."""
    data = training_data(arguments)
    input_kind = kind(data)
    size: Any = getattr(data, "batch_size", None) if input_kind != ARRAYS else None
    if input_kind == ARRAYS:
        size = arguments.get("batch_size") or (None if arguments.get("steps_per_epoch") else 32)
        rows = _rows(data)
        size = min(size, rows) if size and rows is not None else size
    elif input_kind == TF_DATA:
        size = getattr(_batching(data), "_batch_size", None)
        size = size.numpy() if hasattr(size, "numpy") else None
    return int(size) if hasattr(size, "__index__") else None


def samples_per_epoch(arguments: Dict[str, Any], steps: int) -> Optional[int]:
    """Returns the samples in an epoch of this many steps, of which the last may be short."""
    data, size = training_data(arguments), batch_size(arguments)
    input_kind, rows = kind(data), None
    if size is None:
        return None
    if input_kind == ARRAYS:
        rows = int((_rows(data) or 0) * (1 - (arguments.get("validation_split") or 0)))
    elif input_kind == TF_DATA and hasattr(data, "cardinality"):
        rows = int(_batching(data)._inputs()[0].cardinality())
    elif input_kind == DATA_LOADER and hasattr(data.sampler, "__len__"):
        rows = len(data.sampler)
    if rows and rows > (steps - 1) * size:
        return min(rows, steps * size)
    is_near = arguments.get("steps_per_epoch") or steps >= _STEPS_TO_IGNORE_A_SHORT_BATCH
    return steps * size if is_near else None


def _rows(arrays: Any) -> Optional[int]:
    while isinstance(arrays, (list, tuple, dict)) and arrays:
        arrays = next(iter(arrays.values() if isinstance(arrays, dict) else arrays))
    rows = arrays.shape[0] if len(getattr(arrays, "shape", ())) else None
    return rows if isinstance(rows, int) else None


def _batching(dataset: Any) -> Any:
    """Returns the last stage of a tf.data pipeline that makes or splits batches."""
    return next((stage for stage in stages(dataset) if "atch" in type(stage).__name__), None)
