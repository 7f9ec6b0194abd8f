"""Finds the commit of a git revision, and copies its files without touching the checkout."""

import os
import subprocess
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from runner.errors import JobError
from runner.job.mistakes import Mistakes, Where, quote
from runner.job.model import Target

_SUBMODULE_MODE = "160000"
_SHALLOW_HINT = "; this clone is shallow, so fetch more of it (`fetch-depth: 0` in GitHub Actions)"


def with_commit(
    target: Target, folder: Path, pinned: Mapping[str, str], where: Where, mistakes: Mistakes
) -> Target:
    """Returns the target with its commit: the one in `pinned`, or the one its `ref` names now."""
    if not target.ref:
        return target
    label = "" if where == ("--ref",) else "ref: "
    try:
        is_shallow = _git(folder, "rev-parse", "--is-shallow-repository") == "true"
    except JobError as error:
        mistakes.add(where, f"{label}{error.cause}")
        return target
    if commit := _find_commit(folder, pinned.get(target.ref, target.ref)):
        return replace(target, commit=commit)
    hint = _SHALLOW_HINT if is_shallow else ""
    if _find_commit(folder, f"origin/{target.ref}"):
        hint = f"; did you mean {quote(f'origin/{target.ref}')}?"
    mistakes.add(where, f"{label}git knows no revision {quote(target.ref)}{hint}")
    return target


def has_uncommitted_changes(folder: Path, commit: str) -> bool:
    """True if `commit` is checked out, and tracked files differ from it."""
    is_head = _find_commit(folder, "HEAD") == commit
    return is_head and bool(_git(folder, "status", "--porcelain", "--untracked-files=no"))


def differs_from_commit(folder: Path, commit: str, path: Path) -> bool:
    """True if what git tracks under `path` is not as it was at `commit`."""
    # Plain `git diff` would rewrite the user's index.
    return bool(_git_or_nothing(folder, "diff-index", "--numstat", commit, "--", str(path)))


def tracked_paths(folder: Path) -> frozenset[Path]:
    """Returns the files below `folder` that git tracks, and the folders that hold them."""
    names = _git_or_nothing(folder, "ls-files", "-z", "--recurse-submodules").split("\0")
    files = {folder / name for name in names if name}
    parents = {file.parent for file in files}
    return frozenset(files | parents | {above for each in parents for above in each.parents})


def private_ignore_files(folder: Path) -> list[Path]:
    """Returns the user's and the clone's own lists of what git ignores, the weaker first."""
    default = Path(os.getenv("XDG_CONFIG_HOME") or Path.home() / ".config", "git", "ignore")
    of_user = _git_or_nothing(folder, "config", "--path", "core.excludesFile") or default
    of_clone = _git_or_nothing(folder, "rev-parse", "--git-path", "info/exclude")
    return [folder / of_user, folder / of_clone] if of_clone else []


def copy_revision(folder: Path, commit: str, destination: Path) -> Path:
    """Writes the repository's files at `commit`. Returns the job's folder among them."""
    top = Path(_git(folder, "rev-parse", "--show-toplevel"))
    _write_files(top, commit, destination / top.name)
    copy = destination / top.name / _git(folder, "rev-parse", "--show-prefix")
    if not copy.is_dir():
        raise JobError(f"commit {commit[:12]} has no folder {folder.relative_to(top)}")
    return copy


def _write_files(repository: Path, commit: str, destination: Path) -> None:
    # Unlike `git archive`, this keeps the files that are marked `export-ignore`.
    destination.mkdir(parents=True, exist_ok=True)
    index = destination / ".runner-index"
    _git(repository, "-c", "core.sparseCheckout=false", "read-tree", commit, index=index)
    _git(repository, "checkout-index", "--all", f"--prefix={destination}/", index=index)
    entries = _git(repository, "ls-files", "--stage", "-z", index=index).split("\0")
    index.unlink()
    for entry in (each for each in entries if each.startswith(_SUBMODULE_MODE)):
        details, name = entry.split("\t", 1)
        # A submodule that the user has not fetched is empty in their checkout too.
        if (repository / name / ".git").exists():
            _write_files(repository / name, details.split()[1], destination / name)


def _find_commit(folder: Path, ref: str) -> str:
    name = f"{ref}^{{commit}}"
    commit = _git_or_nothing(folder, "rev-parse", "--verify", "--end-of-options", name)
    return "" if commit.startswith("^") else commit  # ^main is a range, and no revision.


def _git_or_nothing(folder: Path, *arguments: str) -> str:
    try:
        return _git(folder, *arguments)
    except JobError:
        return ""


def _git(folder: Path, *arguments: str, index: Path | None = None) -> str:
    env = {**os.environ, "GIT_OPTIONAL_LOCKS": "0"}
    env |= {"GIT_INDEX_FILE": str(index)} if index else {}
    try:
        done = subprocess.run(
            ["git", *arguments], cwd=folder, env=env, capture_output=True, stdin=subprocess.DEVNULL
        )
    except OSError as error:
        raise JobError(f"git cannot be run: {error.strerror}") from error
    if done.returncode:
        raise JobError(f"git failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).rstrip("\n")
