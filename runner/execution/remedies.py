"""Suggests how to fix a run that crashed, or that did not use its GPU."""

import os
import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from runner.engines.archives import JOB_FOLDER
from runner.execution.listing import top_of
from runner.execution.snapshot import Copy, add_to_job, data_line
from runner.job.model import Job
from runner.job.path_names import holds_output
from runner.job.project import PROJECT_FILES, find_depth
from runner.machines.prepare import ReadyTarget
from runner.results.events import Settings

# The name to install, for common modules that are imported under another name.
_DISTRIBUTIONS = {
    "absl": "absl-py",
    "bs4": "beautifulsoup4",
    "cv2": "opencv-python-headless",
    "dotenv": "python-dotenv",
    "faiss": "faiss-cpu",
    "haiku": "dm-haiku",
    "hydra": "hydra-core",
    "imblearn": "imbalanced-learn",
    "keras_tuner": "keras-tuner",
    "open_clip": "open-clip-torch",
    "PIL": "pillow",
    "pkg_resources": "setuptools",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "tree": "dm-tree",
    "umap": "umap-learn",
    "whisper": "openai-whisper",
    "yaml": "pyyaml",
}
_MISSING_MODULE = re.compile(r"No module named '([\w.]+)'")
_MISSING_FILE = re.compile(
    r"No such file or directory: '([^']+)'|open file '([^']+)'|(\S+); No such file or directory"
    r"|(\S+) not found\.$|Could not find directory (\S+)|Parent directory (\S+) does not exist",
    re.MULTILINE,
)
_PATH_IN_COPY = re.compile(rf"(?:/runner|/.*/scratch/[^/]+)/{JOB_FOLDER}/(.+)")
_NO_NETWORK = re.compile(r"name resolution|Network is unreachable|Name or service not known")
_NO_CUDA = re.compile(r"not compiled with CUDA|No CUDA GPUs are available|Found no NVIDIA driver")
_NO_RANKS = re.compile(r"elastic/agent/server/api\.py.* in __post_init__")
_CHOOSE_DEVICE = '`device = "cuda" if torch.cuda.is_available() else "cpu"`'
# By framework: where a script most often keeps its training off the GPU.
_UNUSED_GPU = {
    "torch": f"Move the model and each batch with `.to(device)`, where {_CHOOSE_DEVICE}.",
    "lightning": 'Give the Trainer `accelerator="auto"`.',
    "transformers": "Remove `use_cpu` and `no_cuda` from the training arguments.",
    "jax": "Look in the script for CUDA_VISIBLE_DEVICES, JAX_PLATFORMS or jax.default_device.",
}


@dataclass(frozen=True)
class Advisor:
    """Knows the job and what its run was given, and so what a crash may have lacked."""

    job: Job
    code: Copy

    def remedy_for(self, output: str, ready: ReadyTarget) -> str | None:
        """Returns a remedy for a crash, if the last lines of its output show the cause."""
        last_lines = "\n".join(output.splitlines()[-6:])
        if match := _MISSING_MODULE.search(last_lines):
            own = self._own_module(match[1]) or self._uncommitted_module(match[1], ready)
            return own or self._missing_package(match[1], ready)
        if match := _MISSING_FILE.search(last_lines):
            return self._missing_file(next(filter(None, match.groups())), ready)
        if _NO_NETWORK.search(last_lines) and not ready.placement.network:
            return "The job needs the network: remove `network: false`."
        if _NO_CUDA.search(last_lines) and not ready.placement.gpus:
            return f"This target has no GPU. Let the script choose: {_CHOOSE_DEVICE}."
        if "invalid device ordinal" in output and (gpus := len(ready.placement.gpus)):
            return (
                f"The job asked for a GPU beyond the {gpus} that this target has, which it sees "
                "numbered from 0. Raise `gpus`, or start ${gpus} ranks."
            )
        if _NO_RANKS.search(last_lines) and not ready.placement.gpus:
            return (
                "torchrun cannot start 0 ranks, and ${gpus} is 0 on the CPU. "
                "Give this target `params: {gpus: 1}`, or leave it out."
            )
        if "Read-only file system" in last_lines:
            return "What `data` brings in is read-only: write to another folder."
        if "No space left on device" in last_lines:
            return "The disk is full: see `df -h` and `docker system df`."
        return None

    def _own_module(self, module: str) -> str | None:
        """A stranger may have published a package of the same name, so ours is looked for first."""
        top, name = module.partition(".")[0], module.rpartition(".")[2]
        for path in self.code.ignored:
            if path.stem == name or _can_import(top, self.job.folder / path):
                return f"{path} is ignored. To copy it, add to .runnerignore:  !{_from_root(path)}"
        if homes := _homes_of(top, self.code.files):
            if top != module:
                return f"The project has its own {top}, and there is no {module} in it."
            line = f"env: {{PYTHONPATH: {homes[0]}}}"
            return f"{top} is the project's own, in {homes[0]}/. {self._add(line)}"
        folder = self.job.folder
        for depth in range(self.job.depth + 1, max(find_depth(folder), 1) + 1):
            up = Path(*[".."] * depth)
            if _can_import(top, folder / up):
                line = f"root: {up}"
                return f"{top} is the project's own, above the copied folder. {self._add(line)}"
        return None

    def _uncommitted_module(self, module: str, ready: ReadyTarget) -> str | None:
        top = module.partition(".")[0]
        words = self.job.cases[0].launches[ready.target.name].command
        folders = [self.job.root, *((self.job.folder / word).parent for word in words)]
        if ready.target.ref and any(_can_import(top, folder) for folder in folders):
            return f"{top} is the project's own, and is not committed in {ready.target.ref}."
        return None

    def _missing_package(self, module: str, ready: ReadyTarget) -> str:
        if module in ("google", "google.colab"):
            return (
                "google.colab exists only on Colab: remove the lines that use it. "
                "For another part of google, add its own package to `requirements`."
            )
        if "." in module:
            package = module.partition(".")[0]
            return f"This {package} has no {module}. Name a version that has in `requirements`."
        listings = [name for name in PROJECT_FILES if os.path.isfile(self.job.root / name)]
        is_users_python = not ready.facts.environment and not ready.placement.image
        if self.job.is_project and is_users_python and listings:
            return (
                f"The environment lacks {module}. Install the packages that the project lists in "
                f"{' or '.join(listings)}, and add it there if it is missing."
            )
        package = _DISTRIBUTIONS.get(module, module)
        lines = [self._add(f"requirements: [{package}]")]
        if file := ready.facts.environment:
            how = (
                f"Run `uv add {package}`"
                if file.endswith("uv.lock")
                else f"Add {package} to {file}"
            )
            lines = [f"{how}, or {add_to_job(self.job, f'requirements: [{package}]')}"]
        elif not ready.placement.image:
            lines.insert(0, f"Install it:  {ready.placement.python} -m pip install {package}")
        if module not in _DISTRIBUTIONS:
            lines.insert(0, f"First check that {package} is the name of the package that you mean.")
        return "\n".join(lines)

    def _missing_file(self, text: str, ready: ReadyTarget) -> str:
        path = self._from_job_folder(text)
        if "://" in text:
            return "The job took an address for a path. Download the data, and name the copy."
        for name in self.code.ignored:
            if f"/{_from_root(name)}/" in f"/{path}/":
                return self._ignored_file(name)
        is_own = not path.is_absolute() and os.path.exists(self.job.folder / path)
        is_in_root = path.parts.count("..") <= self.job.depth
        if ready.target.ref and is_own and is_in_root:
            return f"{path} is not committed in {ready.target.ref}. {self._add(data_line(path))}"
        if is_own and not is_in_root:
            return f"{path} is above the copied folder. {self._add(data_line(top_of(path)))}"
        if is_own:
            return f"{path} is in the job's folder, so the job may have looked in another one."
        if not path.is_absolute():
            return f"{path} is not in the job's folder either. A run starts in a copy of that."
        line = f"data: {{{path.name}: {path}}}"
        return (
            f"A run sees only a copy of the job's folder. If {path} is outside it, read "
            f"./{path.name} instead, and {add_to_job(self.job, line)}"
        )

    def _from_job_folder(self, text: str) -> Path:
        """Turns an absolute path in the run's copy, which is gone by now, into a relative one."""
        if match := _PATH_IN_COPY.fullmatch(text):
            return Path(os.path.relpath(f"/{match[1]}", f"/{self.code.working_folder}"))
        return Path(text)

    def _ignored_file(self, name: Path) -> str:
        path = self.job.folder / name
        if path.is_dir() and holds_output(path):
            # As `data`, a run could overwrite the user's checkpoints, or resume from them.
            return (
                f"{name} is ignored and looks like earlier output, so it was not copied. If the "
                "job writes there, let it make the folder. If it reads a file there, name just "
                "that file in `data`."
            )
        return f"{name} is ignored, so it was not copied. {self._add(data_line(name))}"

    def _add(self, line: str) -> str:
        advice = add_to_job(self.job, line)
        return advice[0].upper() + advice[1:]


def remedy_for_unused_gpu(settings: Settings) -> str:
    # Keras places the weights itself, so it needs no `.to(device)` on its torch backend.
    name = "jax" if settings.backend == "jax" else settings.framework or ""
    otherwise = "Look in the script for CUDA_VISIBLE_DEVICES, set_visible_devices or tf.device."
    return _UNUSED_GPU.get(name, otherwise)


def _can_import(module: str, folder: Path) -> bool:
    patterns = (f"{module}.py", f"{module}/*.py", f"src/{module}.py", f"src/{module}/*.py")
    return os.path.isdir(folder) and any(any(folder.glob(pattern)) for pattern in patterns)


def _homes_of(module: str, files: Collection[Path]) -> list[Path]:
    """Returns the folders from which `module` could be imported, the shallowest first."""
    code = [file.with_suffix("") for file in files if file.suffix == ".py"]
    homes = {each.parent for file in code for each in (file, *file.parents) if each.name == module}
    # Inside a package, it is a part of that package and cannot be imported alone.
    outside = [home for home in homes if home / "__init__.py" not in files or home.name == "src"]
    return sorted(outside, key=lambda home: (len(home.parts), home))


def _from_root(name: Path) -> Path:
    return Path(*(part for part in name.parts if part != ".."))
