"""Looks at the data that a `fit` call was given, without reading any of it."""

from typing import Any, Dict, Iterator, Optional

from runner_probe.job.hooks.keras.models import class_names

ARRAYS, TF_DATA, PY_DATASET = "arrays", "tf.data", "PyDataset"
DATA_LOADER, GENERATOR = "DataLoader", "generator"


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


def stages(dataset: Any) -> Iterator[Any]:
    """Yields the stages of a tf.data pipeline, from its end back to its sources."""
    pending = [dataset]
    while pending:
        stage = pending.pop()
        yield stage
        pending.extend(stage._inputs())


def batch_size(arguments: Dict[str, Any]) -> Optional[int]:
    """Returns the batch size, or None if it cannot be known without taking a batch."""
    data = training_data(arguments)
    input_kind = kind(data)
    size: Any = getattr(data, "batch_size", None) if input_kind != ARRAYS else None
    if input_kind == ARRAYS:
        size = arguments.get("batch_size") or (None if arguments.get("steps_per_epoch") else 32)
        while isinstance(data, (list, tuple, dict)) and data:
            data = next(iter(data.values() if isinstance(data, dict) else data))
        samples = data.shape[0] if len(getattr(data, "shape", ())) else None
        size = min(size, samples) if size and isinstance(samples, int) else size
    elif input_kind == TF_DATA:
        batching = next((stage for stage in stages(data) if "atch" in type(stage).__name__), None)
        size = getattr(batching, "_batch_size", None)
        size = size.numpy() if hasattr(size, "numpy") else None
    return int(size) if hasattr(size, "__index__") else None
