"""The example jobs that `runner init` writes."""

import re
from collections.abc import Mapping
from pathlib import Path

from runner import resources
from runner.errors import UsageError
from runner.text import closest


def example_names() -> list[str]:
    return sorted(path.stem for path in resources.EXAMPLES.glob("*.yaml"))


def write_example(name: str, folder: Path) -> list[Path]:
    """Writes job.yaml and the scripts that it names: all of them, or none."""
    names = example_names()
    if name not in names:
        close = closest(name, names)
        raise UsageError(
            f"there is no example named {name!r}" + (f"; did you mean {close}?" if close else ""),
            f"The examples are: {', '.join(names)}",
        )
    job = (resources.EXAMPLES / f"{name}.yaml").read_text()
    files = {folder / "job.yaml": job}
    for script in re.findall(r"\w+\.py\b", job):
        files[folder / script] = (resources.EXAMPLES / script).read_text()
    return write_new_files(files)


def write_new_files(files: Mapping[Path, str]) -> list[Path]:
    """Writes all the files, or none. It overwrites nothing."""
    if taken := [path.name for path in files if path.exists() or path.is_symlink()]:
        raise UsageError(
            f"nothing was written, so as not to overwrite {' and '.join(taken)}",
            "Run `runner init` in another folder.",
        )
    try:
        for path, text in files.items():
            path.write_text(text, "utf-8")
    except OSError as error:
        for written in filter(Path.exists, files):
            written.unlink()
        raise UsageError(f"cannot write {path}: {error.strerror}") from error
    return list(files)
