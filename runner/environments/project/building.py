"""Runs images/project/build.py, to make a folder on this machine or an image on an engine."""

import hashlib
import json
import os
import re
import sys
from collections import deque
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from runner import resources
from runner.engines.archives import pack
from runner.engines.container import ROOT
from runner.environments.image_store import (
    PROJECT_REPOSITORY,
    Image,
    ImageStore,
    Recipe,
    build_arguments,
    certificates,
    pip_option,
)
from runner.environments.images import BUILD_GIGABYTES, require_disk
from runner.environments.interpreters import building
from runner.environments.packages import OLD_CUDNN
from runner.environments.project.files import text_of
from runner.environments.project.plan import Plan
from runner.errors import JobError, NotReadyError
from runner.frameworks import FRAMEWORKS
from runner.hosts.local import run_command
from runner.lifetime.ownership import scratch_folder, writing_scratch
from runner.observer import Observer
from runner.text import without_url_users

IMAGE_PREFIX = "/opt/venv"
_BUILDER = (
    *("project/build.py", "project/tools.py", "project/tools.lock", "online.sh", "link-cuda.sh"),
    *("get_python.py", "get_conda.py", "get_python.lock", OLD_CUDNN),
)
_SHOWN_LINES = 15  # A judgement: enough for uv's and micromamba's account of a conflict.
_MIN_SECRET_LENGTH = 6  # A judgement: a shorter value matches ordinary output too often.
_CONDA_TOKEN = re.compile(r"/t/[\w-]{16,}(?=/)")
# uv takes a URL in a mistyped line for a path, and prints it with one slash.
_LOGIN_IN_PATH = re.compile(r"(?<=:/)[^/\s]+@")
_ADVICE = {
    "couldn't parse requirement": "Correct that line. pip's form is `name` or `name==1.2`.",
    "no space left on device": "The disk is full: see `df -h` and `docker system df`.",
    "name resolution|dns error|resolve host|connection refused|network is unreachable": (
        "The machine that builds cannot reach the index. Check its network, and your proxy."
    ),
    r"\b(401 unauthorized|403 forbidden)": (
        "The index wants a login. Put it in its URL as ${NAME}, or in uv's UV_INDEX_* variables."
    ),
}
# The copy has no git history, from which these tools would take the package's version.
_NO_HISTORY = dict.fromkeys(
    (
        *("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION", "PBR_VERSION"),
        *("POETRY_DYNAMIC_VERSIONING_BYPASS", "UV_DYNAMIC_VERSIONING_BYPASS"),
    ),
    "0.0.0",
)


class BuildLog:
    """Shows a build's lines without credentials, and keeps the last for an error."""

    def __init__(self, observer: Observer, secrets: Mapping[str, str]) -> None:
        self._observer = observer
        self._secrets = {k: v for k, v in secrets.items() if len(v) >= _MIN_SECRET_LENGTH}
        self._lines: deque[str] = deque(maxlen=_SHOWN_LINES)

    def add(self, line: str) -> None:
        for name, value in self._secrets.items():
            line = line.replace(value, f"${{{name}}}")
        line = _LOGIN_IN_PATH.sub("", _CONDA_TOKEN.sub("", without_url_users(line)))
        if line.startswith("runner: "):
            self._observer.warn(line.removeprefix("runner: "))
            return
        self._observer.building(line)
        self._lines.append(line)
        if line.startswith("Trying again"):
            self._lines.clear()

    @property
    def last_lines(self) -> str:
        return "\n".join(self._lines)

    def failure(self, plan: Plan) -> NotReadyError:
        python = plan.settings["python"]
        advice = "Correct the file, or name another in `environment`."
        if not (plan.settings["conda"] or plan.settings["interpreter"]):
            advice += f" If it is for another Python than {python}, name that in .python-version."
        signs = (text for sign, text in _ADVICE.items() if re.search(sign, self.last_lines, re.I))
        cause = f"cannot build the environment from {plan.source.name}:\n{self.last_lines}"
        return NotReadyError(cause, next(signs, advice))


class Build:
    """The two stages of one environment. Each is found again by what decides its result."""

    def __init__(self, plan: Plan, additions: Mapping[str, Any], env: Mapping[str, str]) -> None:
        self._plan = plan
        self._additions = additions
        self._builder = {Path(n).name: (resources.IMAGES / n).read_bytes() for n in _BUILDER}
        self._credentials = _credentials(plan, additions, {**os.environ, **env})
        self._made_from = {
            **{f"project/{name}": content for name, content in plan.inputs.items()},
            **self._builder,
            "make": json.dumps(plan.settings, sort_keys=True).encode(),
        }
        self._added_from = {"add": json.dumps(additions, sort_keys=True).encode()}

    def in_folder(self, observer: Observer) -> Path:
        """Returns the environment's folder, and builds it first if it is not there."""
        imported = {module for module, _ in self._additions["imported"]}
        with_cuda = sorted(imported & FRAMEWORKS.keys()) if self._additions["cuda"] else None
        on_top = (self._additions["requirements"], self._additions["old_cudnn"], with_cuda)
        venvs, key = (
            resources.cache_dir() / "venvs",
            _digest(sorted(self._made_from.items()), on_top),
        )
        # A new import needs no new environment, if the project's own packages provide it.
        for complete in sorted(venvs.glob(f"{key}-*/complete")):
            if _serves(complete.with_name("env"), imported):
                return complete.with_name("env")
        folder = venvs / f"{key}-{_digest(sorted(imported))[:4]}"
        prefix = folder / "env"
        observer.note(f"Building the environment {folder}; this happens once")
        log, env = BuildLog(observer, self._credentials), dict(os.environ)
        if bundle := pip_option("cert"):
            env.setdefault("SSL_CERT_FILE", bundle)
        places = {"prefix": prefix, "tools": venvs / "tools", "downloads": venvs / "downloads"}
        with building(folder), scratch_folder() as work:
            with writing_scratch():
                for name, content in self._files(places, in_image=False).items():
                    (work / name).parent.mkdir(parents=True, exist_ok=True)
                    (work / name).write_bytes(content)
            command = [sys.executable, "-E", str(work / "build.py"), "make", "add"]
            if run_command(command, None, env, on_line=log.add).code:
                raise log.failure(self._plan)
        return prefix

    def in_image(self, store: ImageStore, observer: Observer) -> Image:
        """Returns the environment's image, and builds the stages that the engine lacks."""
        image = store.base
        for stage, inputs in (("make", self._made_from), ("add", self._added_from)):
            recipe = Recipe(PROJECT_REPOSITORY, image, inputs)
            image = store.find(recipe.tag) or self._build_stage(stage, recipe, store, observer)
        return image

    def _build_stage(
        self, stage: str, recipe: Recipe, store: ImageStore, observer: Observer
    ) -> Image:
        if stage == "make":
            require_disk(store, BUILD_GIGABYTES["gpu" if self._additions["cuda"] else "cpu"])
        places = {"prefix": IMAGE_PREFIX, "tools": "/opt/tools", "downloads": f"{ROOT}/downloads"}
        files = self._files(places, in_image=True, with_project=stage == "make")
        command = ["sh", f"{ROOT}/online.sh", "python3", f"{ROOT}/build.py", stage]
        log = BuildLog(observer, self._credentials)
        context = pack({**files, "host.crt": certificates()})
        if image := store.build_by_running(recipe, command, context, log.add):
            return image
        raise log.failure(self._plan)

    def _files(
        self, places: Mapping[str, object], in_image: bool, with_project: bool = True
    ) -> dict[str, bytes]:
        variables = {**_index_variables(self._plan), **self._credentials}
        if in_image:
            variables |= {**build_arguments(), "UV_LINK_MODE": "copy"}
        if any(re.search(rb"scm|vcs|pbr|dynamic.version", i) for i in self._packaging_files()):
            variables |= {k: v for k, v in _NO_HISTORY.items() if k not in os.environ}
        settings = {
            **self._plan.settings,
            **self._additions,
            **places,
            "in_image": in_image,
            "variables": variables,
        }
        files = {**self._builder, "plan.json": json.dumps(settings, default=str).encode()}
        try:
            for name, file in self._plan.files.items() if with_project else ():
                files[f"project/{name}"] = file if isinstance(file, bytes) else file.read_bytes()
        except OSError as error:
            raise JobError(f"cannot read {error.filename}: {error.strerror}") from error
        return files

    def _packaging_files(self) -> list[bytes]:
        names = ("pyproject.toml", "setup.py", "setup.cfg")
        return [content for name, content in self._plan.inputs.items() if name.endswith(names)]


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def _serves(prefix: Path, imported: set[str]) -> bool:
    """True if the environment has these modules, and got no others for the sake of other code."""
    has = {path.name for path in prefix.glob("lib/python3*/site-packages/*")}
    added = set(text_of(prefix / "added-modules").split())
    return (prefix / "bin/python").exists() and added <= imported <= has


def _index_variables(plan: Plan) -> dict[str, str]:
    """Returns uv's variables for the package index: the user's own, or else as pip is set up."""
    from_pip = {
        "UV_INDEX_URL": pip_option("index-url"),
        "UV_EXTRA_INDEX_URL": pip_option("extra-index-url"),
        "UV_INSECURE_HOST": pip_option("trusted-host"),
        "UV_HTTP_TIMEOUT": "120",
    }
    if re.search(rb"(?m)^\s*(-i|--index-url)\b", _lists_of(plan)):
        # With pip the file's own index wins, and with uv the variable would.
        urls = (from_pip.pop("UV_INDEX_URL"), from_pip["UV_EXTRA_INDEX_URL"])
        from_pip["UV_EXTRA_INDEX_URL"] = " ".join(filter(None, urls))
    names = [*from_pip, "UV_DEFAULT_INDEX", "UV_INDEX"]
    return {name: value for name in names if (value := os.environ.get(name) or from_pip.get(name))}


def _credentials(
    plan: Plan, additions: Mapping[str, Any], env: Mapping[str, str]
) -> dict[str, str]:
    """Returns uv's logins, and the variables that the lists of packages name as ${NAME}."""
    text = f"{_lists_of(plan)!r} {plan.settings['conda']} {additions['requirements']}"
    named = set(re.findall(r"\$\{(\w+)\}", text))
    logins = re.compile(r"UV_INDEX_\w+_(USERNAME|PASSWORD)")
    return {name: value for name, value in env.items() if name in named or logins.fullmatch(name)}


def _lists_of(plan: Plan) -> bytes:
    """Returns the text of all the requirements files that the build reads."""
    return b"\n".join(content for content in plan.files.values() if isinstance(content, bytes))
