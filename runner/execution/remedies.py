"""Suggests how to fix a run that crashed, or that did not use its GPU."""

import re
from collections.abc import Sequence
from pathlib import Path

from runner.execution.snapshot import data_line
from runner.machines.prepare import ReadyTarget
from runner.results.events import Settings

# The name to install, for common modules that are imported under another name.
_DISTRIBUTIONS = {
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dotenv": "python-dotenv",
    "keras_tuner": "keras-tuner",
    "PIL": "pillow",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "yaml": "pyyaml",
}
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")
_MISSING_FILE = re.compile(
    r"No such file or directory: '([^']+)'|open file '([^']+)'|(\S+); No such file or directory"
    r"|(\S+) not found\.$|Could not find directory (\S+)",
    re.MULTILINE,
)
_NO_NETWORK = re.compile(r"name resolution|Network is unreachable|Name or service not known")
_NO_CUDA = re.compile(r"not compiled with CUDA|No CUDA GPUs are available|Found no NVIDIA driver")
_CHOOSE_DEVICE = '`device = "cuda" if torch.cuda.is_available() else "cpu"`'
# By framework: where a script most often keeps its training off the GPU.
_UNUSED_GPU = {
    "torch": f"Move the model and each batch with `.to(device)`, where {_CHOOSE_DEVICE}.",
    "lightning": 'Give the Trainer `accelerator="auto"`.',
    "transformers": "Remove `use_cpu` and `no_cuda` from the training arguments.",
    "jax": "Look in the script for CUDA_VISIBLE_DEVICES, JAX_PLATFORMS or jax.default_device.",
}


def remedy_for(output: str, ready: ReadyTarget, ignored: Sequence[Path]) -> str | None:
    """Returns a remedy for a crash, if the last lines of its output show the cause."""
    last_lines = "\n".join(output.splitlines()[-6:])
    if match := _MISSING_MODULE.search(last_lines):
        return _missing_module(match[1], ready, ignored)
    if match := _MISSING_FILE.search(last_lines):
        return _missing_file(Path(next(filter(None, match.groups()))), ignored)
    if _NO_NETWORK.search(last_lines) and not ready.placement.network:
        return "The job needs the network: remove `network: false`."
    if _NO_CUDA.search(last_lines) and not ready.placement.gpus:
        return f"This target has no GPU. Let the script choose: {_CHOOSE_DEVICE}."
    if "invalid device ordinal" in last_lines and (gpus := len(ready.placement.gpus)):
        return (
            f"The job asked for a GPU beyond the {gpus} that this target has, which it sees "
            "numbered from 0. Raise `gpus`, or start ${gpus} ranks."
        )
    if "Read-only file system" in last_lines:
        return "What `data` brings in is read-only: write to another folder."
    if "No space left on device" in last_lines:
        return "The disk is full: see `df -h` and `docker system df`."
    return None


def remedy_for_unused_gpu(settings: Settings) -> str:
    # Keras places the weights itself, so it needs no `.to(device)` on its torch backend.
    name = "jax" if settings.backend == "jax" else settings.framework or ""
    otherwise = "Look in the script for CUDA_VISIBLE_DEVICES, set_visible_devices or tf.device."
    return _UNUSED_GPU.get(name, otherwise)


def _missing_module(module: str, ready: ReadyTarget, ignored: Sequence[Path]) -> str:
    for name in ignored:
        if name.stem == module.rpartition(".")[2]:
            return f"{name} is ignored. To copy it, add to .runnerignore:  !{name}"
    if "." in module:
        package = module.partition(".")[0]
        return f"This {package} has no {module}. Name a version that has in `requirements`."
    package = _DISTRIBUTIONS.get(module, module)
    line = f"Add to the job file:  requirements: [{package}]"
    if ready.placement.image:
        return line
    return f"Install it:  {ready.placement.python} -m pip install {package}\n{line}"


def _missing_file(path: Path, ignored: Sequence[Path]) -> str:
    for name in ignored:
        if f"/{name}/" in f"/{path}/":
            return (
                f"{name} is ignored, so it was not copied. Add to the job file:  {data_line(name)}"
            )
    return (
        f"A run sees only a copy of the job's folder. If {path} is outside it, add "
        f"`data: {{{path.name}: {path}}}` to the job file and read ./{path.name}"
    )
