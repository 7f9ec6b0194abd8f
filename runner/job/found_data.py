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
from runner.job.path_names import has_data_name, holds_output, input_arguments, is_checkpoint
from runner.job.revisions import differs_from_commit

# A judgement: this much is copied in a second. A copy is writable, and shared data is not.
_MAX_COPIED_BYTES = 10**8
_PATH_ABOVE = re.compile(r"""(?<![\w./])((?:\.\./)+)([^/\s'",:;)]+)""")


def with_found_data(job: Job) -> Job:
    """Returns the job with what was found: small paths in `copied`, and large ones in `data`."""
    data, copied, notes = dict(job.data), [], []
    declared = [Path(os.path.normpath(job.folder / name)) for name in (*job.data, *job.host_data)]
    for path, is_left_out in _find_data(job).items():
        name = os.path.relpath(path, job.folder)
        if any(map(path.is_relative_to, [*declared, *data.values()])):
            continue
        if any(each.is_relative_to(path) for each in declared):
            continue
        if holds_at_least(path, _MAX_COPIED_BYTES) and not _differs_in_a_revision(job, path):
            data[name] = path
            notes.append(f"{name} is large, so runs share it as data, and get no copy of it")
        else:
            copied.append(name)
            if is_left_out and path.suffix not in (".py", ".so"):
                notes.append(f"{name} looks like the job's data, so each run gets a copy of it")
    return replace(job, data=data, copied=tuple(copied), notes=(*job.notes, *notes))


def same_in_all_revisions(job: Job) -> list[str]:
    """Returns what revisions take from the user's folder, although they may differ in it."""
    has_revisions = any(target.commit for target in job.targets)
    compiled = [name for name in job.copied if name.endswith(".so") and has_revisions]
    return compiled + [name for name, path in job.data.items() if _differs_in_a_revision(job, path)]


def _differs_in_a_revision(job: Job, path: Path) -> bool:
    commits = {target.commit for target in job.targets if target.commit}
    return any(differs_from_commit(job.folder, commit, path) for commit in commits)


def _find_data(job: Job) -> dict[Path, bool]:
    """Returns each path that looks like data, and whether a plain copy would leave it out."""
    arguments = {value for command in job.commands for _, value in input_arguments(command)}
    named = {Path(os.path.normpath(job.folder / value)) for value in arguments if job.is_project}
    root = job.root
    # A sweep changes a command's arguments, and hardly ever its script.
    first_commands = {launch.command for launch in job.cases[0].launches.values()}
    found = {
        path: True
        for command in first_commands
        for path in _paths_above(job.folder, command)
        if not path.is_relative_to(root)
        and (has_data_name(path) or (path in named and not holds_output(path)))
    }
    if job.is_project:
        found |= dict(_data_inside(root, Ignores.above_project(root), named, job.folder))
    return found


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
        ignores = ignores.inside(folder)
        for path in _children(folder, ignores):
            is_ignored = ignores.ignores(path)
            named_inside = sorted(p for p in named if p.is_relative_to(path) and os.path.exists(p))
            if job_folder.is_relative_to(path):
                yield from _data_inside(path, ignores, named, job_folder)
            elif has_data_name(path) and not _is_package(path):
                yield path, is_ignored
                yield from ((each, True) for each in named_inside if _is_in_checkpoint(each, path))
            elif is_ignored and holds_output(path):
                yield from ((each, True) for each in named_inside if not _is_folder_of_output(each))
            elif is_ignored:
                if named_inside or _is_generated_code(path):
                    yield path, True
            elif path in named and _holds_ignored_input(path, ignores):
                yield path, True
            elif path.is_dir() and not path.is_symlink():
                yield from _data_inside(path, ignores, named, job_folder)


def _children(folder: Path, ignores: Ignores) -> list[Path]:
    visible = (path for path in sorted(folder.iterdir()) if not path.name.startswith("."))
    return [p for p in visible if p.exists() and not is_never_copied(p) and not ignores.forbids(p)]


def _holds_ignored_input(path: Path, ignores: Ignores) -> bool:
    """True for a folder that git keeps while it ignores what is in it, as with `images/*`."""
    if not path.is_dir() or _is_package(path) or holds_output(path):
        return False
    inside = ignores.inside(path)
    return any(map(inside.ignores, _children(path, inside)))


def _is_in_checkpoint(path: Path, top: Path) -> bool:
    return any(is_checkpoint(each) for each in (path, *path.parents) if top in each.parents)


def _is_folder_of_output(path: Path) -> bool:
    return path.is_dir() and holds_output(path)


def _is_generated_code(path: Path) -> bool:
    return path.suffix in (".py", ".so") and _is_package(path.parent)


def _is_package(path: Path) -> bool:
    return os.path.exists(path / "__init__.py")
