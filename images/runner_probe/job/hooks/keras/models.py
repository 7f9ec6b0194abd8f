"""Describes a Keras model of any generation."""

import hashlib
import sys
from collections import Counter
from typing import Any, Dict, Iterator, List, Optional

from runner_probe.job.evidence import ModelView
from runner_probe.job.frameworks import Framework, Place
from runner_probe.job.settings.shared import Input


def class_names(value: Any) -> List[str]:
    """Returns the names of a value's class and its bases, so that none need be imported."""
    return [base.__name__ for base in type(value).__mro__]


def defining_module(model: Any) -> str:
    """Returns the name of the module that defines Keras's own `Model`."""
    return [base.__module__ for base in type(model).__mro__ if base.__name__ == "Model"][-1]


def package(model: Any) -> str:
    """Returns `keras`, `tf_keras` or `tensorflow`."""
    return defining_module(model).partition(".")[0].replace("_core", "")


def backend(model: Any) -> str:
    config = sys.modules.get("keras.src.backend.config")
    return str(config.backend()) if config and package(model) == "keras" else "tensorflow"


def is_legacy(model: Any) -> bool:
    """True for the training loops of TensorFlow up to 2.1, and of graph mode."""
    return hasattr(model, "_make_train_function")


def steps_per_call(model: Any) -> int:
    count = getattr(model, "steps_per_execution", None)
    if count is None:
        count = getattr(model, "_steps_per_execution", None)
    return 1 if count is None or is_legacy(model) else tensor_to_int(count)


def tensor_to_int(value: Any) -> int:
    return int(value.numpy() if hasattr(value, "numpy") else value)


class KerasModel(ModelView):
    framework = "keras"

    def __init__(self, model: Any, source: Optional[Input] = None) -> None:
        self.model, self.backend, self.package = model, backend(model), package(model)
        self._source = source

    def describe(self) -> Dict[str, Any]:
        model = self.model
        shapes, trainable = _shapes(model.weights), _shapes(model.trainable_weights)
        # Layers' names are left out: Keras numbers them in the order that a process makes them.
        kinds = [type(layer).__name__ for layer in model.layers]
        outline = repr(([k for k in kinds if k != "InputLayer"], sorted(shapes), trainable))
        reasons = ((layer.name, _why_no_cudnn(layer)) for layer in _layers(model))
        return {
            "key": hashlib.sha256(outline.encode()).hexdigest()[:16],
            "parameters": sum(map(_element_count, shapes)),
            "trainable_parameters": sum(map(_element_count, trainable)),
            "rnn_without_cudnn": [{"layer": name, "reason": why} for name, why in reasons if why],
        }

    def places(self, framework: Framework) -> List[Place]:
        """Returns the devices that hold the trainable weights."""
        weights = self.model.trainable_weights or self.model.weights
        if self.backend == "torch":
            return framework.places_of([weight.value for weight in weights])
        # Keras 3 wraps the backend's variable.
        tensors = [getattr(weight, "_value", weight) for weight in weights]
        if tensors and getattr(tensors[0], "_in_graph_mode", False):
            tensors = self._placed_nodes(tensors, framework.module)
        # During an epoch on JAX, Keras takes the values out of the variables.
        taken = (getattr(self.model, "_jax_state", None) or {}).get("trainable_variables") or []
        return framework.places_of(tensors) or framework.places_of(taken)

    def uses_jit(self) -> bool:
        return bool(getattr(self.model, "jit_compile", None))

    def dtype_policy(self) -> Optional[str]:
        """Returns the commonest policy of the layers, as a loaded model ignores the global one."""
        names = Counter(_policy(layer) for layer in _layers(self.model) if _owns_weights(layer))
        return names.most_common(1)[0][0] if names else _policy(self.model)

    def own_settings(self) -> Dict[str, Any]:
        if is_legacy(self.model):
            return {}
        return {"compile": self.uses_jit(), "steps_per_execution": steps_per_call(self.model)}

    def input_settings(self) -> Optional[Input]:
        return self._source

    def _placed_nodes(self, variables: List[Any], tf: Any) -> List[Any]:
        """Returns the variables' nodes as the session placed them, which graph mode hides."""
        v1 = getattr(getattr(tf, "compat", None), "v1", tf)
        keras_root = defining_module(self.model).partition(".engine")[0]
        wanted, record = {variable.op.name for variable in variables}, v1.RunMetadata()
        sys.modules[keras_root + ".backend"].get_session().run(
            [variable.op for variable in variables],
            options=v1.RunOptions(output_partition_graphs=True),
            run_metadata=record,
        )
        nodes = (node for graph in record.partition_graphs for node in graph.node)
        return [node for node in nodes if node.name in wanted]


def _owns_weights(layer: Any) -> bool:
    return bool(getattr(layer, "_trainable_variables", getattr(layer, "_trainable_weights", None)))


def _policy(layer: Any) -> Optional[str]:
    policy = getattr(layer, "dtype_policy", None) or getattr(layer, "_dtype_policy", None)
    name = getattr(policy, "name", "infer")
    name = layer.dtype if "infer" in name else name
    return None if name is None else str(name)


def _shapes(weights: List[Any]) -> List[List[int]]:
    unique = {id(weight): weight for weight in weights if hasattr(weight, "shape")}
    return [[int(size or 0) for size in weight.shape] for weight in unique.values()]


def _element_count(shape: List[int]) -> int:
    return shape[0] * _element_count(shape[1:]) if shape else 1


def _layers(layer: Any) -> Iterator[Any]:
    if hasattr(layer, "_flatten_layers"):
        yield from layer._flatten_layers()
    else:
        yield layer
        for inner in getattr(layer, "_layers", ()):
            if hasattr(inner, "get_config"):
                yield from _layers(inner)


def _why_no_cudnn(layer: Any) -> str:
    """Returns the settings that keep an LSTM or GRU off cuDNN's kernel, or "" if there are none."""
    names = class_names(layer)
    if "RNN" not in names:
        return ""
    cell = getattr(layer, "cell", None)
    cell_kind = next((name for name in class_names(cell) if name in ("LSTMCell", "GRUCell")), None)
    if cell_kind is None:
        return ""
    if cell_kind[:-4] not in names:
        return f"RNN({cell_kind}) in place of {cell_kind[:-4]}"
    fast = {
        "activation": "tanh",
        "recurrent_activation": "sigmoid",
        "recurrent_dropout": 0,
        "unroll": False,
        "use_bias": True,
        "reset_after": True,
    }
    settings = {name: getattr(layer, name, value) for name, value in fast.items()}
    settings = {name: getattr(value, "__name__", value) for name, value in settings.items()}
    reasons = [f"{name}={value!r}" for name, value in settings.items() if value != fast[name]]
    if getattr(layer, "use_cudnn", None) is False:
        reasons.append("use_cudnn=False")
    return ", ".join(reasons)
