"""The hook for Keras: wraps `fit` and `compile` in each of its generations.

No callback is added: that would change how Keras dispatches the script's own. The probe wraps
the methods of the CallbackList that `fit` uses, and so stands outside every callback.
"""

import functools
import inspect
from typing import Any, Callable, List

from runner_probe import variables
from runner_probe.job import curve, evidence
from runner_probe.job.faults import attempt
from runner_probe.job.hooks.keras import diagnose, protection
from runner_probe.job.hooks.keras.fit import KerasFit
from runner_probe.job.hooks.keras.models import KerasModel
from runner_probe.job.imports import after_import
from runner_probe.job.recorder import current
from runner_probe.job.settings import KERAS_2, keras_fit
from runner_probe.job.startup import options
from runner_probe.job.training import Training

Method = Callable[..., Any]


def install() -> None:
    after_import("keras.src.models.model", _wrap_model)
    if curve.IS_ON:
        after_import("keras.src.trainers.data_adapters.py_dataset_adapter", _wrap_py_dataset)
    for root in KERAS_2:
        after_import(root + ".engine.training", _wrap_model)
        after_import(root + ".engine.training_v1", _wrap_model)
        after_import(root + ".callbacks", _wrap_callback_list)


def _wrap_model(module: Any) -> None:
    model_class = getattr(module, "Model", None)
    _wrap(model_class, "fit", _timed_fit)
    _wrap(model_class, "fit_generator", _timed_fit)
    _wrap(model_class, "compile", _watched_compile)


def _wrap_callback_list(module: Any) -> None:
    _wrap(getattr(module, "CallbackList", None), "on_train_begin", _watched_train_begin)


def _wrap_py_dataset(module: Any) -> None:
    _wrap(getattr(module, "PyDatasetAdapter", None), "_standardize_batch", _watched_batch)


def _wrap(owner: Any, name: str, wrapper: Callable[[Method], Method]) -> None:
    """Replaces a class's method with what `wrapper` makes of it, once, and keeps its signature."""
    original = getattr(owner, name, None)
    if original is not None and not hasattr(original, "_runner_probe"):
        wrapped: Any = functools.wraps(original)(wrapper(original))
        wrapped._runner_probe = True
        wrapped.__signature__ = inspect.signature(original)
        setattr(owner, name, wrapped)


def _positional_names(method: Method) -> List[str]:
    parameters = list(inspect.signature(method).parameters.values())[1:]  # Without `self`.
    return [each.name for each in parameters if each.kind == each.POSITIONAL_OR_KEYWORD]


def _timed_fit(original: Method) -> Method:
    names = _positional_names(original)

    def fit(self: Any, *args: Any, **kwargs: Any) -> Any:
        if current.training is not None:
            current.inner_fits += 1
            try:
                history = original(self, *args, **kwargs)
            finally:
                current.inner_fits -= 1
            source = attempt(keras_fit.input_of, self, dict(zip(names, args), **kwargs))
            attempt(lambda: evidence.report_model(KerasModel(self, source)))
            return history
        arguments = dict(zip(names, args), **kwargs)
        if variables.DIAGNOSE in options:
            current.training = Training()  # The trial fits are then nested, and so are not timed.
            diagnose.instead_of_fit(self, arguments)
        training = current.training = KerasFit(self, arguments)
        try:
            return original(self, *args, **kwargs)
        finally:
            current.training = None
            attempt(training.end)

    return fit


def _watched_train_begin(original: Method) -> Method:
    def on_train_begin(self: Any, *args: Any, **kwargs: Any) -> Any:
        if variables.WRITABLE in options or variables.QUICK in options:
            attempt(protection.check, self.callbacks)
        if isinstance(current.training, KerasFit):
            attempt(current.training.begin, self)
        return original(self, *args, **kwargs)

    return on_train_begin


def _watched_batch(original: Method) -> Method:
    """Every batch of a PyDataset passes through this method in order, with or without workers."""

    def standardize_batch(self: Any, batch: Any) -> Any:
        if curve.wants_batches:
            attempt(curve.note_batch, batch)
        return original(self, batch)

    return standardize_batch


def _watched_compile(original: Method) -> Method:
    def compile(self: Any, *args: Any, **kwargs: Any) -> Any:
        attempt(evidence.forget, self)
        return original(self, *args, **kwargs)

    return compile
