"""Applies the settings that are one switch for a whole framework."""

import functools
import os
import sys
from typing import Any

from runner_probe.job.imports import after_import
from runner_probe.job.settings.shared import ON_GPU, asked, edit_arguments


def apply() -> None:
    if asked("threads"):
        # XLA reads the first as JAX starts, and has no function for it.
        for variable in ("PJRT_NPROC", "TF_NUM_INTRAOP_THREADS"):
            os.environ[variable] = str(asked("threads"))
    after_import("torch", _for_torch)
    after_import("tensorflow", _for_tensorflow)
    after_import("jax", _for_jax)


def set_torch_flags(torch: Any) -> None:
    """Is called again as a training is set up, since a script may set these flags itself."""
    backends = torch.backends
    if ON_GPU and asked("tf32") is not None:
        backends.cuda.matmul.allow_tf32 = backends.cudnn.allow_tf32 = asked("tf32")
    if ON_GPU and asked("cudnn_benchmark") is not None:
        backends.cudnn.benchmark = asked("cudnn_benchmark")


def _for_torch(torch: Any) -> None:
    _force(torch, "set_num_threads", asked("threads"))
    if ON_GPU:
        set_torch_flags(torch)
        edit_arguments(torch.optim.Optimizer, "__init__", lambda arguments: set_torch_flags(torch))


def _for_tensorflow(tf: Any) -> None:
    if not tf.__version__.startswith("1."):
        _force(tf.config.threading, "set_intra_op_parallelism_threads", asked("threads"))
        _force(tf.config.experimental, "enable_tensor_float_32_execution", asked("tf32"))


def _for_jax(jax: Any) -> None:
    if ON_GPU and asked("tf32") is not None:
        precision = "tensorfloat32" if asked("tf32") else "highest"
        jax.config.update("jax_default_matmul_precision", precision)


def _force(module: Any, name: str, value: Any) -> None:
    """Calls a setter with the job's value, and makes the script's own calls of it do nothing."""
    setter = getattr(module, name, None)
    if value is None or setter is None:
        return

    @functools.wraps(setter)
    def forced(*args: Any, **kwargs: Any) -> None:
        # A loader's workers rightly keep to one thread each.
        if sys._getframe(1).f_globals.get("__name__", "").startswith("torch.utils.data."):
            setter(*args, **kwargs)

    setter(value)
    setattr(module, name, forced)
