"""Works out what images/project/build.py must install, and which files decide the result."""

import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

import yaml
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name

from runner.devices.inventory import Gpu
from runner.environments.project.additions import preferred_versions
from runner.environments.project.choice import Source
from runner.environments.project.files import (
    conda_file,
    list_files,
    package_file,
    table,
    text_of,
    toml_of,
    up_to,
)
from runner.environments.project.uv_run import UvRun
from runner.errors import JobError
from runner.job.model import Target
from runner.job.requirements import local_path

# The first that the project allows is taken. The base image has 3.11, and most wheels serve it.
_PYTHONS = ("3.11", "3.12", "3.13", "3.10", "3.9", "3.14", "3.8", "3.15")
# Judgements. A larger file is data, which no build reads, and so is what lies deep in a project
# that holds more.
_MAX_FILE_BYTES = 2 * 10**6
_MAX_TOTAL_BYTES = 10**8
_MAX_FILES = 50_000
# Files that may change what installing a package installs or compiles.
_PACKAGING = re.compile(
    r"pyproject\.toml|setup\.(py|cfg)|uv\.toml|(?i:version)(\.txt)?|.*requirements.*\.(txt|in)"
    r"|CMakeLists\.txt|meson\.build|Cargo\.(toml|lock)|.*\.(c|cc|cpp|cu|cuh|h|hpp|pyx|pxd|rs)"
)
_OTHER_TOOLS = ("black", "coverage", "isort", "mypy", "pylint", "pyright", "pytest", "ruff", "ty")


@dataclass
class Plan:
    """The stage `make`. `settings` and `inputs` decide its result; the rest of `files` is code."""

    source: Source
    settings: dict[str, Any]
    inputs: dict[str, bytes] = field(default_factory=dict)
    files: dict[str, Path | bytes] = field(default_factory=dict)
    """What the build gets, by path from the project's root."""


def plan_for(source: Source, target: Target, uv: UvRun | None, gpus: Sequence[Gpu]) -> Plan:
    """Plans the install of what the source lists, for a machine whose targets use these GPUs."""
    folder = _working_folder(source)
    settings: dict[str, Any] = {
        "folder": str(folder.relative_to(source.root)),
        "interpreter": str(target.python_path or ""),
        "python": target.python_version or (uv and uv.python) or _python_version(source, folder),
        "locked": source.kind == "uv",
        "options": _options(source, uv),
        "preferred": preferred_versions(gpus) | _poetry_versions(source),
        "conda": [],
        "conda_variables": {},
    }
    plan = Plan(source, settings)
    lists: list[str] = []
    if source.kind == "conda":
        keys = conda_file(source.file)
        settings["conda"] = _conda_part(keys, target.python_version, bool(gpus))
        settings["conda_cuda"] = bool(gpus)
        settings["conda_variables"] = _conda_variables(keys)
        if lines := _pip_part(keys):
            lists.append(_add_list(plan, source.file.with_name("pip-section.txt"), lines, folder))
    elif source.file.suffix == ".py" and source.kind == "requirements":
        plan.files[source.name] = source.file
        plan.inputs[source.name] = _as_bytes(toml_of(source.file))
        lists.append(source.name)
    elif source.kind == "requirements":
        lists.append(_add_list(plan, source.file, text_of(source.file), folder))
    else:
        _add_input(plan, source.file)
    settings["attempts"] = _attempts(plan, lists, folder)
    return plan


def _attempts(plan: Plan, lists: list[str], folder: Path) -> list[list[str]]:
    """Returns sets of files to install. A later set leaves out more of the project's package."""
    source, package = plan.source, plan.source.package
    if package or source.kind == "uv":
        _add_code(plan)
    if not package or source.kind == "uv":
        return [lists] if lists else []
    if _poetry_of(package).get("package-mode") is False:
        name = str(package.relative_to(source.root))
        plan.files[name] = _as_poetry_package(package).encode()
        return [[*lists, name], *([lists] if lists else [])]
    attempts = [[*lists, str(package.relative_to(source.root))], *([lists] if lists else [])]
    if _is_installable(package):
        line = f"-e ./{os.path.relpath(package.parent, folder)}"
        attempts.insert(
            0, [*attempts[0], _add_list(plan, folder / "this-project.txt", line, folder)]
        )
    return attempts


def _is_installable(package: Path) -> bool:
    """False for a pyproject.toml that only lists dependencies, as `uv init` writes."""
    if package.name != "pyproject.toml" or package.with_name("setup.py").exists():
        return True
    tables = toml_of(package)
    return "build-system" in tables or "scripts" in table(tables, "project")


def _poetry_of(package: Path) -> dict[str, Any]:
    return table(toml_of(package), "tool", "poetry") if package.suffix == ".toml" else {}


def _as_poetry_package(package: Path) -> str:
    """Returns a pyproject.toml without `package-mode`, since Poetry's backend reads no other."""
    tables = toml_of(package)
    given = {*table(tables, "project"), *_poetry_of(package)}
    needed = {"name": '"project"', "version": '"0"', "description": '""', "authors": "[]"}
    keys = "\n".join(f"{key} = {value}" for key, value in needed.items() if key not in given)
    text = re.sub(r"(?m)^[ \t]*package-mode\s*=.*", keys, text_of(package))
    backend = '\n[build-system]\nrequires=["poetry-core"]\nbuild-backend="poetry.core.masonry.api"'
    return text if "build-system" in tables else text + backend


def _poetry_versions(source: Source) -> dict[str, str]:
    """Returns the versions in poetry.lock, but for packages that it has in several."""
    if source.kind != "package":
        return {}
    found: dict[str, set[str]] = {}
    for package in toml_of(source.file.with_name("poetry.lock")).get("package", ()):
        version = str(package.get("version")).partition("+")[0]
        found.setdefault(canonicalize_name(str(package.get("name"))), set()).add(version)
    return {name: versions.pop() for name, versions in found.items() if len(versions) == 1}


def _working_folder(source: Source) -> Path:
    """Returns the folder that `-e .` means: for requirements/train.txt, the package's above."""
    if source.kind == "uv" and source.package:
        return source.package.parent
    if source.kind == "requirements":
        return next(
            filter(package_file, up_to(source.file.parent, source.root)), source.file.parent
        )
    return source.file.parent


def _options(source: Source, uv: UvRun | None) -> list[str]:
    if not uv or source.kind not in ("uv", "package"):
        return []
    if source.kind == "uv":
        return uv.options
    # Without a lock `uv pip` installs, which knows fewer options and has no default group.
    options = [each for each in uv.options if re.match("--(extra|all-extras|group)", each)]
    has_dev = "dev" in table(toml_of(source.file.with_name("pyproject.toml")), "dependency-groups")
    wants_dev = not {"--no-dev", "--no-default-groups"} & {*uv.options}
    return [*options, "--group=dev"] if has_dev and wants_dev else options


def _python_version(source: Source, folder: Path) -> str:
    for each in up_to(folder, source.root):
        if match := re.search(
            r"(?m)^(?:c?python[-@]?)?(3\.\d+)", text_of(each / ".python-version")
        ):
            return match[1]
    tables = toml_of(folder / "pyproject.toml")
    setup = text_of(folder / "setup.py") + text_of(folder / "setup.cfg")
    in_setup = re.search(r"""python_requires\s*=\s*["']?([<>=~!][^"'\n]*)""", setup)
    poetry = table(tables, "tool", "poetry", "dependencies").get("python", "")
    allowed = (
        (source.file.suffix == ".py" and toml_of(source.file).get("requires-python"))
        or table(tables, "project").get("requires-python")
        or re.sub(r"^~(3\.\d+)$", r"==\1.*", str(poetry)).replace("^", ">=")
        or (in_setup[1] if in_setup else "")
    )
    with suppress(InvalidSpecifier):
        for version in _PYTHONS:
            if f"{version}.99" in SpecifierSet(str(allowed)):
                return version
    exact = re.search(r"3\.\d+(\.\d+)?", str(allowed))
    return exact[0] if exact else _PYTHONS[0]


def _conda_part(keys: Mapping[str, Any], python: str | None, cuda: bool) -> list[str]:
    """Returns the files for micromamba to try: environment.yml's channels and conda packages."""
    packages = [each for each in keys["dependencies"] if isinstance(each, str) or "pip" not in each]
    if python:
        packages = [each for each in packages if not re.match(r"python\b(?!-)", str(each))]
        packages.append(f"python={python}")
    if cuda:
        packages = [_for_gpu(each) for each in packages if not str(each).startswith("cpuonly")]
    channels = keys.get("channels") or ["conda-forge"]
    # conda would take a newer version for the CPU over an older one with CUDA.
    named = re.findall(r"(?m)(?:^|::)(pytorch|tensorflow)(?![\w-])", "\n".join(map(str, packages)))
    extras = [[f"{name}=*=*cuda*" for name in named], []] if cuda and named else [[]]
    lists = ([*packages, "pip", *extra] for extra in extras)
    return [yaml.safe_dump({"channels": channels, "dependencies": each}) for each in lists]


def _for_gpu(package: object) -> object:
    """Leaves a framework's version as it is, but no longer asks for its build for the CPU."""
    if not isinstance(package, str):
        return package
    package = re.sub(r"^((?:\S+::)?(?:pytorch|tensorflow))-cpu\b", r"\1", package)
    return re.sub(r"(?<=[\d*])[= ][\w*.]*cpu[\w*.]*$", "", package)


def _pip_part(keys: Mapping[str, Any]) -> str:
    sections = (each.get("pip") for each in keys["dependencies"] if isinstance(each, dict))
    return "\n".join(str(line) for lines in sections if isinstance(lines, list) for line in lines)


def _conda_variables(keys: dict[str, Any]) -> dict[str, str]:
    variables = table(keys, "variables").items()
    return {name: str(value) for name, value in variables if re.fullmatch(r"[A-Za-z_]\w*", name)}


def _add_list(plan: Plan, path: Path, text: str, folder: Path) -> str:
    """Adds a requirements file and what it names in the project. Returns its name."""
    root = plan.source.root
    name = str(path.relative_to(root))
    if name in plan.inputs:
        return name
    plan.files[name] = plan.inputs[name] = text.encode()
    for number, is_list, written in _local_paths(text):
        named = Path(os.path.normpath((path.parent if is_list else folder) / written))
        where = f"{name}:{number}" if path.exists() else plan.source.name
        if os.path.isabs(written) or not named.is_relative_to(root) or not named.exists():
            raise JobError(
                f"{where}: {written} is not in the project, so the environment cannot be built",
                "Name a published package, a URL, or a relative path below the job's `root`.",
            )
        if is_list:
            _add_list(plan, named, text_of(named), folder)
        elif named.is_file():
            _add_input(plan, named)
        elif package_file(named) or (named / "pyproject.toml").exists():
            _add_code(plan)
        else:  # a folder of wheels
            for wheel in list_files(named, with_ignored=True):
                _add_input(plan, wheel)
    return name


def _local_paths(text: str) -> Iterator[tuple[int, bool, str]]:
    for number, line in enumerate(text.splitlines(), 1):
        if found := local_path(line):
            yield number, *found


def _add_code(plan: Plan) -> None:
    """Adds the project's code, since a package cannot be installed without it."""
    root, total_bytes = plan.source.root, 0
    if not plan.source.is_copied:
        raise JobError(
            f"{plan.source.file} installs a project that is above the folder that a run gets",
            "Name the project's folder in the job's `root`, as in `root: ..`.",
        )
    for path in islice(list_files(root), _MAX_FILES):
        name = str(path.relative_to(root))
        if name in plan.files:
            continue
        if _PACKAGING.fullmatch(path.name) or path.suffix == ".whl":
            _add_input(plan, path)
        elif (size := path.stat().st_size) <= _MAX_FILE_BYTES:
            total_bytes += size
            if total_bytes <= _MAX_TOTAL_BYTES or path.suffix == ".py":
                plan.files[name] = path


def _add_input(plan: Plan, path: Path) -> None:
    name = str(path.relative_to(plan.source.root))
    plan.files[name], plan.inputs[name] = path, path.read_bytes()
    if path.name == "pyproject.toml":
        with suppress(JobError):  # A template of one, say. uv will tell if it matters.
            tables = toml_of(path)
            tools = {k: v for k, v in table(tables, "tool").items() if k not in _OTHER_TOOLS}
            plan.inputs[name] = _as_bytes(tables | {"tool": tools})


def _as_bytes(tables: Mapping[str, Any]) -> bytes:
    return json.dumps(tables, sort_keys=True, default=str).encode()
