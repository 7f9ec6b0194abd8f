"""Builds a project's own Dockerfile, and finds out how a command is started in its image."""

import hashlib
import json
import os
import re
import shlex
import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from runner import resources
from runner.engines.archives import pack
from runner.environments.image_store import (
    PROJECT_REPOSITORY,
    Image,
    ImageStore,
    Recipe,
    build_arguments,
    certificates,
)
from runner.environments.project.building import BuildLog
from runner.environments.project.choice import Source
from runner.environments.project.files import list_files, text_of, up_to
from runner.errors import JobError, NotReadyError
from runner.lifetime.ownership import scratch_folder, writing_scratch
from runner.observer import Observer

_NEEDS_BUILDKIT = re.compile(
    r"(?im)^\s*(RUN[\s\\]+--\w+|COPY\s+.*--(chmod|link|parents)|(RUN|COPY)\s+<<)"
)
# The builder that the SDK reaches lacks these options of BuildKit, which change no result.
_ONLY_FOR_SPEED = re.compile(r"--mount=type=cache\S*|(?<=COPY )--link(?= )")
_PROGRAMS = re.compile(r"python[\d.]*|torchrun|accelerate|jupyter.*|.*\.py")
# Images that are built with uv often leave their environment in the working folder, not on PATH.
_FIND_VENV = (
    'for v in "${UV_PROJECT_ENVIRONMENT:-}" "$PWD/.venv"; do '
    '[ -f "$v/pyvenv.cfg" ] && PATH="$v/bin:$PATH" && break; done; exec "$@"'
)
_INSTALL = (
    'p=$(command -v python || command -v python3); "$p" -m pip --version || "$p" -m ensurepip; '
    'sh /runner/online.sh "$p" -m pip install -r /runner/requirements.txt'
)


def dockerfile_image(
    source: Source, requirements: Sequence[str], store: ImageStore, observer: Observer
) -> tuple[Image, tuple[str, ...]]:
    """Returns the image, with the requirements on top, and the words that start a command in it."""
    text = _ONLY_FOR_SPEED.sub("", text_of(source.file))
    context = _context_folder(source, text)
    files = sorted(set(_context_files(context, source.file, text)))
    image = _find_or_build(source, text, context, files, store, observer)
    entry = (*_entrypoint(image, files, store, observer), "sh", "-c", _FIND_VENV, "sh")
    if requirements:
        image = _with_requirements(image, entry, requirements, store, observer)
    return image, entry


def _copied(text: str) -> list[str]:
    """Returns the paths and patterns that COPY and ADD take from the build's context."""
    sources = []
    joined = re.sub(r"\\[ \t]*\n", " ", re.sub(r"(?m)^\s*#.*\n", "", text))
    for flags, rest in re.findall(r"(?im)^\s*(?:COPY|ADD)\s+((?:--\S+\s+)*)(.*)", joined):
        words = rest.split()
        with suppress(ValueError):
            words = json.loads(rest) if rest.startswith("[") else words
        if "--from" not in flags:
            sources += [str(word) for word in words[:-1] if "://" not in str(word)]
    return ["." if "$" in each else os.path.normpath(each.lstrip("/")) for each in sources]


def _context_folder(source: Source, text: str) -> Path:
    """Returns the nearest folder that has what is copied. docker/Dockerfile is built from above."""
    folders = up_to(source.file.parent, source.root)
    if source.file.parent.name.lstrip(".") in ("docker", "devcontainer"):
        folders = [*folders[1:2], folders[0], *folders[2:]]
    named = [each for each in _copied(text) if each != "."]
    return next((f for f in folders if all(any(f.glob(each)) for each in named)), folders[0])


def _context_files(context: Path, dockerfile: Path, text: str) -> Iterator[Path]:
    """Yields what is copied. `COPY .` gets what a run gets, without the files that git ignores."""
    from docker.utils.build import PatternMatcher

    ignore = text_of(Path(f"{dockerfile}.dockerignore")) or text_of(context / ".dockerignore")
    lines = [line.strip() for line in ignore.splitlines() if not line.startswith("#")]
    is_ignored: Callable[[Any], bool] = PatternMatcher(list(filter(None, lines))).matches
    for pattern in dict.fromkeys(_copied(text)):
        if pattern.startswith(".."):
            continue  # The engine refuses it.
        for path in [context] if pattern == "." else context.glob(pattern):
            files = list_files(path, with_ignored=pattern != ".") if path.is_dir() else [path]
            yield from (file for file in files if not is_ignored(str(file.relative_to(context))))


def _find_or_build(
    source: Source,
    text: str,
    context: Path,
    files: Sequence[Path],
    store: ImageStore,
    observer: Observer,
) -> Image:
    digest = hashlib.sha256(text.encode())
    try:
        for path in files:
            digest.update(f"\0{path.relative_to(context)}\0{os.access(path, os.X_OK)}\0".encode())
            with path.open("rb") as content:
                while chunk := content.read(2**20):
                    digest.update(chunk)
    except OSError as error:
        raise JobError(f"cannot read {error.filename}: {error.strerror}") from error
    tag = f"{PROJECT_REPOSITORY}:{digest.hexdigest()[:12]}"
    if image := store.find(tag):
        return image
    if needs := _NEEDS_BUILDKIT.search(text):
        raise NotReadyError(
            f"{source.name} needs BuildKit for `{needs[1].split()[-1]}`, which the runner lacks",
            "Build it yourself with `docker build -t NAME .`, and give the job `image: NAME`.",
        )
    observer.note(f"Building {tag} from {source.name}; this happens once")
    # BuildKit would set these.
    platform = {"TARGETARCH": store.architecture, "TARGETPLATFORM": f"linux/{store.architecture}"}
    platform["BUILDPLATFORM"] = platform["TARGETPLATFORM"]
    arguments = {name: value for name, value in platform.items() if name in text}
    with scratch_folder() as work:
        with writing_scratch(), tarfile.open(work / "context.tar", "w", dereference=True) as tar:
            (work / "Dockerfile").write_text(text)
            for path in files:
                tar.add(path, str(path.relative_to(context)), filter=_owned_by_root)
            tar.add(work / "Dockerfile", "Dockerfile")
        with (work / "context.tar").open("rb") as archive:
            store.build_context(tag, text, archive, arguments)
    return store.get(tag)


def _owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """The owner counts for the engine's cache of steps, and differs between copies of a project."""
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def _entrypoint(
    image: Image, files: Sequence[Path], store: ImageStore, observer: Observer
) -> list[str]:
    """Returns the entrypoint if it sets things up and runs its arguments, and else nothing."""
    words = store.entrypoint(image)
    names = [os.path.basename(word) for word in words]
    copied = (f.read_bytes() for f in files if f.name in names and f.suffix in ("", ".sh"))
    # A compiled program, such as tini, cannot be read, and is taken to run its arguments.
    scripts = [content.decode(errors="replace") for content in copied if b"\0" not in content]
    if "-c" in words and names[0] in ("sh", "bash"):
        scripts.append(" ".join(words[words.index("-c") + 1 :]))
    is_shell = [name for name in names if not name.startswith("-")] in (["sh"], ["bash"])
    passes_on = all(map(_runs_its_arguments, scripts))
    if is_shell or not passes_on or any(map(_PROGRAMS.fullmatch, names)):
        note = f"The entrypoint {names[0]} runs no other command, so yours takes its place"
        how = '. What it sets up is lost, unless you end it with `exec "$@"` instead'
        observer.note(note if passes_on or names[0] in ("sh", "bash") else note + how)
        return []
    return words


def _runs_its_arguments(script: str) -> bool:
    """True for `exec "$@"`. False for `python train.py "$@"`, which takes them as options."""
    code = re.sub(r"(?m)^\s*#.*", "", script).replace("\\\n", " ")
    for before in re.findall(r"([^\n;&|]*?)\$\{?[@*]", code):
        names = (os.path.basename(word.strip("\"'")) for word in before.split())
        if not any(map(_PROGRAMS.fullmatch, names)):
            return True
    return False


def _with_requirements(
    image: Image,
    entry: Sequence[str],
    requirements: Sequence[str],
    store: ImageStore,
    observer: Observer,
) -> Image:
    files = {
        "requirements.txt": "\n".join(requirements).encode(),
        "online.sh": (resources.IMAGES / "online.sh").read_bytes(),
    }
    recipe = Recipe(PROJECT_REPOSITORY, image, files)
    variables = {**build_arguments(), "PIP_BREAK_SYSTEM_PACKAGES": "1"}
    exports = "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
    context = pack(
        {**files, "host.crt": certificates(), "install.sh": (exports + _INSTALL).encode()}
    )
    log = BuildLog(observer, {})
    command = [*entry, "sh", "/runner/install.sh"]
    if built := store.find(recipe.tag) or store.build_by_running(recipe, command, context, log.add):
        return built
    raise NotReadyError(f"cannot install `requirements` on the project's image:\n{log.last_lines}")
