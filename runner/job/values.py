"""Reads single values from the text that was typed. Each raises ValueError with what to write."""

import math
import posixpath
import re
import warnings
from collections.abc import Sequence
from typing import Literal

from runner.devices.option import DeviceOption, parse_device
from runner.durations import parse_duration
from runner.job import limits
from runner.job.mistakes import quote, suggest
from runner.text import closest

PARAM_NAME = re.compile(r"\w[\w.-]*")
PYTHON_VERSION = re.compile(r"([0-9]{1,3})\.([0-9]{1,3})(?:\.[0-9]{1,3})?")

_NUMBER = r"([0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15})"
_LONGEST_SECONDS = 1e9
_SIZE = re.compile(rf"{_NUMBER} *(?:([kmgt])i?)?b?")
_MIN_MEMORY_BYTES = 6 * 2**20  # Docker starts no container with less.
_TRUE, _FALSE = ("true", "yes", "on"), ("false", "no", "off")
_EPOCH_GROUPS = ("seconds", "loss")
_OLDEST_PYTHON = (3, 6)


def whole_number(text: str, least: int, most: int, alternative: str = "") -> int:
    if re.fullmatch(r"\+?[0-9]{1,15}(\.0*)?", text) and least <= float(text) <= most:
        return int(float(text))
    raise ValueError(f"{quote(text)} is not a whole number from {least} to {most:,}{alternative}")


def repeats(text: str) -> int | Literal["auto"]:
    return "auto" if text.lower() == "auto" else whole_number(text, 1, limits.RUNS, ", or auto")


def warmup(text: str) -> int | None:
    return None if text.lower() == "auto" else whole_number(text, 0, 10**6, ", or auto")


def choice(text: str, choices: Sequence[str]) -> str:
    if text.lower() in choices:
        return text.lower()
    raise ValueError(f"{quote(text)} is not one of {', '.join(choices)}{suggest(text, choices)}")


def boolean(text: str) -> bool:
    if text.lower() in _TRUE + _FALSE:
        return text.lower() in _TRUE
    raise ValueError(f"{quote(text)} is not true or false{suggest(text, ('true', 'false'))}")


def device(text: str) -> DeviceOption:
    try:
        return parse_device(text)
    except ValueError as error:
        raise ValueError(f"{error}{suggest(text, ('cpu', 'gpu', 'auto'))}") from None


def price(text: str) -> float:
    try:
        number = float(text)
    except ValueError:
        number = math.nan
    if 0 <= number < math.inf:
        return number
    raise ValueError(f"{quote(text)} is not a price: write a plain number such as 0.35")


def duration_seconds(text: str) -> float:
    # As a timeout, 1:30 could be minutes or hours.
    seconds = None if ":" in text else parse_duration(text)
    if seconds and seconds < _LONGEST_SECONDS:
        return seconds
    raise ValueError(f"{quote(text)} is not a time above zero, such as 90s, 10m or 1h30m")


def memory_bytes(text: str) -> int:
    match = _SIZE.fullmatch(text.lower())
    size = int(float(match[1]) * 1024 ** " kmgt".index(match[2] or " ")) if match else 0
    if _MIN_MEMORY_BYTES <= size < 2**63:
        return size
    raise ValueError(f"{quote(text)} is not a size of 6m or more, such as 512m or 8g")


def image(text: str) -> str:
    if re.fullmatch(r"[A-Za-z0-9\[][A-Za-z0-9_./:@\[\]-]*", text):
        return text
    raise ValueError(f"{quote(text)} is not an image's name, such as tensorflow/tensorflow:2.16.1")


def python(text: str) -> str:
    version = PYTHON_VERSION.fullmatch(text)
    if version and (int(version[1]), int(version[2])) < _OLDEST_PYTHON:
        raise ValueError(f"{text} is too old: a job needs Python 3.6 or later")
    if not version and re.fullmatch(r"[0-9.<>=~^* x]*", text):
        raise ValueError(f"{quote(text)} is not a version such as 3.11, or an interpreter's path")
    return text


def epoch_pattern(text: str) -> str:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            pattern = re.compile(text)
    except (re.error, OverflowError, RecursionError) as error:
        hint = "; name a group as (?P<seconds>...)" if re.search(r"\(\?<\w", text) else ""
        raise ValueError(f"not a regular expression: {error}{hint}") from None
    if "\b" in text:
        raise ValueError("in double quotes \\b is a backspace: put the pattern in single quotes")
    if pattern.search(""):
        raise ValueError("it matches an empty line, so it cannot tell where an epoch ends")
    for group in pattern.groupindex:
        meant = closest(group, _EPOCH_GROUPS)
        if meant and meant not in pattern.groupindex:
            raise ValueError(f"the group {quote(group)} is not read; did you mean {quote(meant)}?")
    return text


def name(text: str) -> str:
    if text.strip() and len(text) <= limits.NAME_CHARACTERS and "\n" not in text:
        return text
    raise ValueError(f"a name is one line of 1 to {limits.NAME_CHARACTERS} characters")


def param_name(text: str) -> str:
    if PARAM_NAME.fullmatch(text):
        return text
    raise ValueError(f"{quote(text)} cannot name a param: use letters, digits, _, . and -")


def env_name(text: str) -> str:
    if re.fullmatch(r"[^\s=]+", text):
        return text
    # Not quoted: `TOKEN=abc` holds the value.
    raise ValueError("a variable's name has no space or =: write `NAME: value`")


def inside_folder(text: str) -> str:
    path = posixpath.normpath(text)
    if path == "." or path.split("/")[0] in ("", "..", "~"):
        raise ValueError(f"{quote(text)} must be a relative name inside the job's folder")
    return path
