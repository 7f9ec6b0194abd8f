"""The `check` command: one small real training step on the GPU."""

import ctypes
import glob
import json
import os
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, Callable, Dict, List, Optional

from runner_probe import cuda, system, variables
from runner_probe.supervisor.cache import Caches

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
# Adam's first step moves each weight by the rate. So weights of one, and the loss, are halved.
_RATE, _EPSILON = 0.5, 1e-8


def main() -> None:
    if os.getenv(variables.CHECK_CACHE):
        Caches(os.environ[variables.CHECK_CACHE], kernels=True)  # This makes the links.
    # Keep stdout for the answer: native code writes to it too, even while Python shuts down.
    with os.fdopen(os.dup(1), "w") as stdout:
        os.dup2(2, 1)
        stdout.write(json.dumps(check()) + "\n")


def check() -> Report:
    """Returns the answer. `ok` is None if there is no framework that the probe knows."""
    report: Report = dict.fromkeys(("ok", "backend", "version", "cuda_build", "error"))
    report.update(unloadable=[], keras=False, architecture=os.uname().machine)
    try:
        _train(report)
    except Exception as error:
        report.update(ok=False, error=f"{type(error).__name__}: {error}"[:4000])
    # Load the driver last, so that the framework finds the driver just as it will in the job.
    driver = cuda.load(only_if_loaded=False)
    report.update(driver_loads=driver is not None, visible_uuids=[])
    if driver is not None:
        driver.initialise()
        report["visible_uuids"] = list(filter(None, map(driver.uuid, driver.ordinals())))
    return report


def _train(report: Report) -> None:
    """Takes a step with the job's framework, and then one with its Keras."""
    keras = _import_keras(report)
    if keras is None:
        report["backend"] = _choose_framework()
    if report["backend"] not in _COMPUTATIONS:
        return
    module = import_module(report["backend"])
    report["version"] = str(module.__version__)
    _COMPUTATIONS[report["backend"]](module, report)
    if keras is not None and not _is_tensorflow_1(module):
        on_keras(keras)
    report["ok"] = True


def _import_keras(report: Report) -> Any:
    """Returns the Keras that the job imports, or None. Only Keras knows its backend for sure."""
    package, _, attribute = os.getenv(variables.CHECK_KERAS, "").partition(".")
    if not package or not find_spec(package):
        return None
    # Until the import has worked, this is the backend to blame.
    chosen = os.getenv("KERAS_BACKEND") or _configured_backend()
    report.update(keras=True, backend=(chosen if package == "keras" else None) or "tensorflow")
    keras: Any = import_module(package)
    keras = getattr(keras, attribute) if attribute else keras
    report["backend"] = keras.backend.backend()
    return keras


def _choose_framework() -> Optional[str]:
    """Returns the framework that the runner names, or else Keras's, or else the first installed."""
    for named in (os.getenv(variables.CHECK_FRAMEWORK), os.getenv("KERAS_BACKEND")):
        if named in _COMPUTATIONS:
            return named
    # Any Keras writes keras.json when first imported, so it may name what is not installed here.
    installed = [name for name in _COMPUTATIONS if find_spec(name)]
    configured = _configured_backend()
    return configured if configured in installed else next(iter(installed), None)


def _configured_backend() -> Optional[str]:
    home = os.getenv("KERAS_HOME") or os.path.expanduser("~/.keras")
    try:
        return str(json.loads(system.read(os.path.join(home, "keras.json")) or "")["backend"])
    except (ValueError, LookupError, TypeError):
        return None


def _is_tensorflow_1(module: Any) -> bool:
    return bool(module.__name__ == "tensorflow" and module.__version__.startswith("1."))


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
        if _is_tensorflow_1(tf):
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
        _step_on_tensorflow(tf)
        # `jit_compile` came in 2.5. Older releases use XLA only if the script asks for it.
        if tuple(map(int, tf.__version__.split(".")[:2])) >= (2, 5):
            compiled = tf.function(lambda x: tf.reduce_sum(tf.cos(x)), jit_compile=True)
            _expect("XLA function", compiled(tf.zeros(_SIZE)), _SIZE)
    tf.config.set_soft_device_placement(True)  # As it is for the job, and as Keras needs it.
    if not all(f"device:{device}:" in total.device for total in sums):
        raise RuntimeError(f"TensorFlow computed on {sums[0].device}")
    return sums


def _step_on_tensorflow(tf: Any) -> None:
    """Takes a step of Adam without XLA, since the driver may have to compile these kernels."""
    image = tf.cast(tf.ones((1, _SIZE, _SIZE, 8), tf.float64), tf.float32)
    kernel = tf.Variable(tf.ones((3, 3, 8, 8)))

    def loss() -> Any:
        return tf.reduce_sum(tf.nn.relu(tf.nn.conv2d(image, kernel, [1, 1, 1, 1], "VALID")))

    with tf.GradientTape() as tape:
        before = loss()
    gradient = tape.gradient(before, kernel)
    kernel.assign_sub(_RATE * gradient / (tf.sqrt(tf.square(gradient)) + _EPSILON))
    _expect("training step", loss(), _CONVOLUTION_SUM / 2)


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
    optimizer = torch.optim.Adam([kernel.requires_grad_()], lr=_RATE)

    def loss() -> Any:
        return torch.nn.functional.conv2d(image, kernel).relu().sum()

    before = loss()
    _expect("convolution", before.item(), _CONVOLUTION_SUM)
    before.backward()
    optimizer.step()
    _expect("training step", loss().item(), _CONVOLUTION_SUM / 2)


def on_jax(jax: Any, report: Report, device: str = "gpu") -> None:
    report["cuda_build"] = any(find_spec(f"jax_cuda{major}_plugin") for major in (11, 12, 13))
    with jax.default_device(jax.devices(device)[0]):
        ones = jax.numpy.ones
        matrix = ones((_SIZE, _SIZE))
        _expect("matrix product", (matrix @ matrix).sum(), _PRODUCT_SUM)
        image, kernel = ones((1, 8, _SIZE, _SIZE)), ones((8, 8, 3, 3))

        def loss(kernel: Any) -> Any:
            return jax.nn.relu(jax.lax.conv(image, kernel, (1, 1), "VALID")).sum()

        def step(kernel: Any) -> Any:
            gradient = jax.grad(loss)(kernel)
            return kernel - _RATE * gradient / (jax.numpy.sqrt(gradient**2) + _EPSILON)

        _expect("convolution", loss(kernel), _CONVOLUTION_SUM)
        _expect("training step", loss(jax.jit(step)(kernel)), _CONVOLUTION_SUM / 2)


def on_keras(keras: Any) -> None:
    """Fits one batch, on the device that Keras chooses by itself, as it will in the job."""
    numpy = import_module("numpy")
    shape, ones = (8, 8, 8), {"kernel_initializer": "ones", "use_bias": False}
    image = keras.layers.Input(shape)
    features = keras.layers.Flatten()(keras.layers.Conv2D(8, 3, activation="relu", **ones)(image))
    model = keras.models.Model(image, keras.layers.Dense(1, **ones)(features))
    model.compile("adam", "mae")
    model.fit(numpy.full((2, *shape), 0.01, "float32"), numpy.zeros((2, 1), "float32"), verbose=0)
    # The output is too large, so each weight must have become a little smaller.
    if not all(((weights > 0.9) & (weights < 1)).all() for weights in model.get_weights()):
        raise ArithmeticError("a step of Keras's fit gave wrong weights")


_COMPUTATIONS: Dict[str, Callable[[Any, Report], None]] = {
    "tensorflow": on_tensorflow,
    "torch": on_torch,
    "jax": on_jax,
}
