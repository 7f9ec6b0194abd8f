"""Guesses from names alone whether a path is a job's data, its output or a credential."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

_DATA_WORD = "data|datasets?|inputs?|corpus"
_DATA_SUFFIXES = {
    *(".csv", ".tsv", ".jsonl", ".parquet", ".arrow", ".npy", ".npz", ".hdf5"),
    *(".tfrecord", ".tfrecords"),
}
_CHECKPOINT_WORD = "(ckpt|checkpoint)s?"
_WRITING_WORD = "o|out(put)?s?(dir|file|path)?|save(dir)?|log(s|dir|ging)?|results?|work(dir)?"
_OUTPUT_WORD = (
    f"{_WRITING_WORD}|{_CHECKPOINT_WORD}|save[ds]|runs?|exp(eriments?)?|snapshots?|resume"
    "|wandb|mlruns"
)
_READING_WORD = f"{_DATA_WORD}|init|load|pretrained"
# TensorFlow's and Lightning's names for the folder that a job saves to, and resumes from.
_SAVING_FLAG = re.compile(r"(?i)\W*(model|default.root).dir")
_CREDENTIAL = re.compile(r"\.env(\..*)?|\.netrc|kaggle\.json|credentials(\.\w+)?|.*\.pem|id_rsa")


def input_arguments(command: Sequence[str]) -> Iterator[tuple[int, str]]:
    """Yields the position and the value of each argument, except those that may name an output."""
    for index, flag, value in _arguments(command):
        may_be_output = _has_word(_OUTPUT_WORD, f"{flag} {Path(value).name}")
        if not _is_for_writing(flag) and (_has_word(_READING_WORD, flag) or not may_be_output):
            yield index, value


def output_arguments(command: Sequence[str]) -> list[int]:
    """Returns the position of each argument that surely names an output, as after `--out`."""
    return [index for index, flag, _ in _arguments(command) if _is_for_writing(flag)]


def has_data_name(path: Path) -> bool:
    if _has_word(_OUTPUT_WORD, path.name):
        return False
    if os.path.isdir(path):
        return _has_word(_DATA_WORD, path.name)
    return path.suffix.lower() in _DATA_SUFFIXES and not _has_word("model|weights", path.name)


def holds_output(path: Path) -> bool:
    """True if the path is named like an output, or is a folder with a checkpoint in it."""
    with suppress(OSError):
        if any(map(is_checkpoint, path.iterdir())):
            return True
    return _has_word(_OUTPUT_WORD, path.name)


def is_checkpoint(path: Path) -> bool:
    """True for names such as checkpoints, checkpoint-500, ckpt-3.index and last.ckpt."""
    name = path.name.lower()
    return bool(re.fullmatch(rf"{_CHECKPOINT_WORD}[-_\d]*(\.(pth?|index|data-.*))?|.*\.ckpt", name))


def is_credential(path: Path) -> bool:
    return bool(_CREDENTIAL.fullmatch(path.name))


def _arguments(command: Sequence[str]) -> Iterator[tuple[int, str, str]]:
    """Yields each value's position, its flag (which may be empty) and the value."""
    for index, word in enumerate(command[1:], 1):
        flag, _, value = word.rpartition("=")
        before = command[index - 1]
        if not flag and before.startswith("-") and "=" not in before:
            flag = before
        if value and not value.startswith("-"):
            yield index, flag, value


def _is_for_writing(flag: str) -> bool:
    if _has_word("conf(ig)?|cfg", flag):
        return False
    if _has_word(_WRITING_WORD, flag) or _SAVING_FLAG.fullmatch(flag):
        return True
    is_for_folder = _has_word("dir(path)?|folder", flag) and _has_word(_OUTPUT_WORD, flag)
    return is_for_folder and not _has_word(f"{_READING_WORD}|resume|saved", flag)


def _has_word(pattern: str, text: str) -> bool:
    return any(re.fullmatch(pattern, word) for word in re.findall("[a-z]+", text.lower()))
