"""The `check` command: one small real computation on the GPU."""

import ctypes
import glob
import json
import os
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Callable, Dict, List, Optional

from runner_probe import cuda, system, variables

Report = Dict[str, Any]

# The libraries without which TensorFlow skips the GPU, by the major version of CUDA.
_CUDA_LIBRARIES = {
    "11": "cudart.so.11.0 cublas.so.11 cublasLt.so.11 cufft.so.10 cusolver.so.11 cusparse.so.11",
    "12": "cudart.so.12 cublas.so.12 cublasLt.so.12 cufft.so.11 cusolver.so.11 cusparse.so.12",
}
# All inputs are ones, so the sums are exact in any precision.
_SIZE = 16
_PRODUCT_SUM = _SIZE**3
_CONVOLUTION_SUM = (_SIZE - 2) ** 2 * 9 * 8 * 8


def main() -> None:
    # Keep stdout for the answer: native code writes to it too, even while Python shuts down.
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        stdout.write(json.dumps(check()) + "\n")


def check() -> Report:
    report: Report = dict.fromkeys(("ok", "backend", "version", "cuda_build", "error"))
    report.update(backend=_choose_framework(), unloadable=[])
    if report["backend"] is not None:
        try:
            module = import_module(report["backend"])
            report["version"] = str(module.__version__)
            _COMPUTATIONS[report["backend"]](module, report)
            report["ok"] = True
        except Exception as error:
            report.update(ok=False, error=f"{type(error).__name__}: {error}"[:4000])
    # Load the driver last, so that the framework finds the driver just as it will in the job.
    driver = cuda.load(only_if_loaded=False)
    report.update(driver_loads=driver is not None, visible_uuids=[])
    if driver is not None:
        driver.initialise()
        report["visible_uuids"] = list(filter(None, map(driver.uuid, driver.ordinals())))
    return report


def _choose_framework() -> Optional[str]:
    """Returns the framework that the runner names, or else Keras's, or else the first installed."""
    installed = [name for name in _COMPUTATIONS if find_spec(name)]
    named = os.getenv(variables.PREFIX + "FRAMEWORK")
    return named or _keras_backend(installed) or next(iter(installed), None)


def _keras_backend(installed: List[str]) -> Optional[str]:
    """Returns the framework that KERAS_BACKEND or keras.json chooses, or None."""
    if os.getenv("KERAS_BACKEND") in _COMPUTATIONS:
        return os.environ["KERAS_BACKEND"]
    home = os.getenv("KERAS_HOME") or os.path.expanduser("~/.keras")
    try:
        configured = json.loads(system.read(os.path.join(home, "keras.json")) or "")["backend"]
    except (ValueError, LookupError, TypeError):
        return None
    # Any Keras writes keras.json when first imported, so it may name what is not installed here.
    return str(configured) if configured in installed else None


def _expect(what: str, value: Any, expected: float) -> None:
    if abs(float(value) - expected) > 1e-3 * expected:
        raise ArithmeticError(f"the {what} gave {float(value)} in place of {expected}")


def on_tensorflow(tf: Any, report: Report, device: str = "GPU") -> None:
    """Computes with cuBLAS and cuDNN, and through XLA with ptxas and libdevice."""
    report["cuda_build"] = bool(tf.test.is_built_with_cuda())

    def compute() -> List[Any]:
        matrix = tf.ones((_SIZE, _SIZE))
        image, kernel = tf.ones((1, _SIZE, _SIZE, 8)), tf.ones((3, 3, 8, 8))
        convolution = tf.nn.conv2d(image, kernel, [1, 1, 1, 1], "VALID")
        return [tf.reduce_sum(tf.matmul(matrix, matrix)), tf.reduce_sum(convolution)]

    try:
        if tf.__version__.startswith("1."):
            with tf.device(f"/{device}:0"):
                graph = compute()
            # Without this, the constants would be folded on the CPU.
            config = tf.ConfigProto(allow_soft_placement=False)
            config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
            config.graph_options.rewrite_options.disable_meta_optimizer = True
            sums = tf.Session(config=config).run(graph)
        else:
            sums = _compute_eagerly(tf, device, compute)
    except Exception:
        report["unloadable"] = _unloadable_libraries(tf) if report["cuda_build"] else []
        raise
    _expect("matrix product", sums[0], _PRODUCT_SUM)
    _expect("convolution", sums[1], _CONVOLUTION_SUM)


def _compute_eagerly(tf: Any, device: str, compute: Callable[[], List[Any]]) -> List[Any]:
    if not tf.config.experimental.list_physical_devices(device):
        raise RuntimeError(f"TensorFlow sees no {device}")
    tf.config.set_soft_device_placement(False)
    with tf.device(f"/{device}:0"):
        sums = compute()
        # `jit_compile` came in 2.5. Older releases use XLA only if the script asks for it.
        if tuple(map(int, tf.__version__.split(".")[:2])) >= (2, 5):
            compiled = tf.function(lambda x: tf.reduce_sum(tf.cos(x)), jit_compile=True)
            _expect("XLA function", compiled(tf.zeros(_SIZE)), _SIZE)
    if not all(f"device:{device}:" in total.device for total in sums):
        raise RuntimeError(f"TensorFlow computed on {sums[0].device}")
    return sums


def _unloadable_libraries(tf: Any) -> List[str]:
    """Returns the CUDA libraries that load neither from the system nor from NVIDIA's wheels."""
    headers = os.path.join(tf.sysconfig.get_include(), "external/local_config_cuda/cuda/cuda")
    defines = (system.read(os.path.join(headers, "cuda_config.h")) or "").split()
    versions = {name: value.strip('"').split(".")[0] for name, value in zip(defines, defines[1:])}
    built: Any = getattr(tf.sysconfig, "get_build_info", dict)()
    major = str(built.get("cuda_version") or versions.get("TF_CUDA_VERSION", "")).split(".")[0]
    cudnn = str(built.get("cudnn_version") or versions.get("TF_CUDNN_VERSION", "")).split(".")[0]
    names = _CUDA_LIBRARIES.get(major, "").split() + ([f"cudnn.so.{cudnn}"] if cudnn else [])
    wheels = os.path.join(os.path.dirname(os.path.dirname(tf.__file__)), "nvidia")
    return ["lib" + name for name in names if not _loads("lib" + name, wheels)]


def _loads(name: str, wheels: str) -> bool:
    for path in [name, *glob.glob(os.path.join(glob.escape(wheels), "*", "lib", name))]:
        with suppress(OSError):
            ctypes.CDLL(path)
            return True
    return False


def on_torch(torch: Any, report: Report, device: str = "cuda") -> None:
    report["cuda_build"] = torch.version.cuda is not None
    matrix = torch.ones(_SIZE, _SIZE, device=device)
    _expect("matrix product", (matrix @ matrix).sum(), _PRODUCT_SUM)
    image = torch.ones(1, 8, _SIZE, _SIZE, device=device)
    kernel = torch.ones(8, 8, 3, 3, device=device)
    _expect("convolution", torch.nn.functional.conv2d(image, kernel).sum(), _CONVOLUTION_SUM)


def on_jax(jax: Any, report: Report, device: str = "gpu") -> None:
    report["cuda_build"] = any(find_spec(f"jax_cuda{major}_plugin") for major in (11, 12, 13))
    with jax.default_device(jax.devices(device)[0]):
        ones = jax.numpy.ones
        matrix = ones((_SIZE, _SIZE))
        _expect("matrix product", (matrix @ matrix).sum(), _PRODUCT_SUM)
        convolution = jax.lax.conv(ones((1, 8, _SIZE, _SIZE)), ones((8, 8, 3, 3)), (1, 1), "VALID")
        _expect("convolution", convolution.sum(), _CONVOLUTION_SUM)


_COMPUTATIONS: Dict[str, Callable[[Any, Report], None]] = {
    "tensorflow": on_tensorflow,
    "torch": on_torch,
    "jax": on_jax,
}
