"""Finds the data that a job reads and a plain copy would lack: ignored, outside, or too large.

What a job wrote earlier must stay out, since a checkpoint could shorten a run. Only names tell
the two apart. Where they do not, the path stays out, and a run that misses it says what to add.
"""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from runner.imports import read_imports
from runner.job.ignores import Ignores, holds_at_least, is_never_copied
from runner.job.model import Job

# A judgement: this much is copied in a second. A copy is writable, and shared data is not.
_MAX_COPIED_BYTES = 10**8
_DATA_WORDS = {"data", "dataset", "datasets", "input", "inputs", "corpus"}
_DATA_SUFFIXES = {
    *(".csv", ".tsv", ".jsonl", ".parquet", ".arrow", ".npy", ".npz", ".hdf5"),
    *(".tfrecord", ".tfrecords"),
}
_OUTPUT_WORD = re.compile(
    r"o|out(put)?s?(dir|file|path)?|save[ds]?(dir)?|log(s|dir|ging)?|runs?|results?|exp(eriments?)?"
    r"|(ckpt|checkpoint|snapshot)s?|work(dir)?|resume|wandb|mlruns"
)
_PATH_ABOVE = re.compile(r"""(?<![\w./])((?:\.\./)+)([^/\s'",:;)]+)""")


def with_found_data(job: Job) -> Job:
    """Returns the job with what was found: small paths in `copied`, and large ones in `data`."""
    commands = {launch.command for case in job.cases for launch in case.launches.values()}
    named = {job.folder / path for command in commands for _, path in input_arguments(command)}
    named = {Path(os.path.normpath(path)) for path in named if job.is_project}
    root = job.root
    # A sweep changes a command's arguments, and hardly ever its script.
    first_commands = {launch.command for launch in job.cases[0].launches.values()}
    found = {
        path: True
        for command in first_commands
        for path in _paths_above(job.folder, command)
        if not path.is_relative_to(root) and (_has_data_name(path) or path in named)
    }
    if job.is_project:
        found |= dict(_data_inside(root, Ignores.above(root), named, job.folder))
    data, copied, notes = dict(job.data), [], []
    declared = [Path(os.path.normpath(job.folder / name)) for name in (*job.data, *job.host_data)]
    for path, is_left_out in found.items():
        name = os.path.relpath(path, job.folder)
        if any(map(path.is_relative_to, [*declared, *job.data.values()])):
            continue
        if any(each.is_relative_to(path) for each in declared):
            continue
        if holds_at_least(path, _MAX_COPIED_BYTES):
            data[name] = path
            notes.append(f"{name} is large, so runs share it as data, and get no copy of it")
        else:
            copied.append(name)
            if is_left_out and path.suffix not in (".py", ".so"):
                notes.append(f"{name} looks like the job's data, so each run gets a copy of it")
    return replace(job, data=data, copied=tuple(copied), notes=(*job.notes, *notes))


def input_arguments(command: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yields the position and the value of each argument, except those that name an output."""
    for index, word in enumerate(command[1:], 1):
        flag, _, value = word.rpartition("=")
        flag = flag or (command[index - 1] if command[index - 1].startswith("-") else "")
        if value and not value.startswith("-") and not _names_output(f"{flag} {Path(value).name}"):
            yield index, value


def _paths_above(folder: Path, command: Sequence[str]) -> Iterator[Path]:
    """Yields the paths such as ../data that the command or its scripts name, if they exist."""
    text = f"{' '.join(command)}\n{read_imports(folder, command).source}"
    for up, name in dict.fromkeys(_PATH_ABOVE.findall(text)):
        path = Path(os.path.normpath(folder / up / name))
        if os.path.exists(path) and not folder.is_relative_to(path):
            yield path


def _data_inside(
    folder: Path, ignores: Ignores, named: set[Path], job_folder: Path
) -> Iterator[tuple[Path, bool]]:
    """Yields each path that looks like data or like generated code, and whether it is ignored."""
    with suppress(OSError):  # Making the copy reports what cannot be read.
        ignores, is_package = ignores.inside(folder), (folder / "__init__.py").exists()
        for path in sorted(folder.iterdir()):
            if path.name.startswith(".") or not path.exists() or is_never_copied(path):
                continue
            if ignores.forbids(path):
                continue
            is_ignored, holds_job = ignores.ignores(path), job_folder.is_relative_to(path)
            is_generated = is_package and path.suffix in (".py", ".so")
            is_named = any(each.is_relative_to(path) for each in named)
            if _has_data_name(path) and not holds_job and not (path / "__init__.py").exists():
                yield path, is_ignored
            elif is_ignored and (is_named or is_generated) and not holds_job:
                yield from ((each, True) for each in _parts_to_bring(path, named))
            elif path.is_dir() and not path.is_symlink() and (holds_job or not is_ignored):
                yield from _data_inside(path, ignores, named, job_folder)


def _parts_to_bring(path: Path, named: set[Path]) -> list[Path]:
    """Of an ignored folder of outputs, only what the command names is brought in."""
    if not _names_output(path.name):
        return [path]
    return sorted(each for each in named if each.is_relative_to(path) and os.path.exists(each))


def _has_data_name(path: Path) -> bool:
    if _names_output(path.name):
        return False
    if os.path.isdir(path):
        return bool(_DATA_WORDS & set(_words(path.name)))
    return path.suffix.lower() in _DATA_SUFFIXES


def _names_output(text: str) -> bool:
    return any(map(_OUTPUT_WORD.fullmatch, _words(text)))


def _words(text: str) -> list[str]:
    return re.findall("[a-z]+", text.lower())
