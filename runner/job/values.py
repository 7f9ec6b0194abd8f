"""Parses single values of a job file. Each function raises a ValueError that says what to write."""

import posixpath
import re
import shlex
import warnings
from collections.abc import Sequence
from typing import Literal

from runner.devices.choice import DeviceOption, parse_device
from runner.durations import parse_duration
from runner.job import limits
from runner.job.mistakes import quote, suggest
from runner.prices import read_price
from runner.text import closest
from runner_probe.pattern import GROUPS

PARAM_NAME = re.compile(r"\w[\w.-]*")
PYTHON_VERSION = re.compile(r"([0-9]{1,3})\.([0-9]{1,3})(?:\.[0-9]{1,3})?")

_NUMBER = r"([0-9]{1,15}(?:\.[0-9]{0,15})?|\.[0-9]{1,15})"
_MAX_SECONDS = 1e9  # About 30 years: a longer timeout can only be a mistake.
_SIZE = re.compile(rf"{_NUMBER} *(?:([kmgt])i?)?b?")
_MIN_MEMORY_BYTES = 6 * 2**20  # Docker starts no container with less.
_TRUE, _FALSE = ("true", "yes", "on"), ("false", "no", "off")
# A group may have any name. Only one that resembles these is taken for a typing mistake.
_EPOCH_GROUPS = ("seconds", "milliseconds", "loss")
_MIN_PYTHON = (3, 6)  # The probe runs on nothing older.

_QUOTED = r"""'[^']*'|"(?:\\.|[^"\\])*"|\\[^\n]"""
_COMMENT_OR_CONTINUATION = re.compile(rf"({_QUOTED})|\\\n|(?<!\S)#[^\n]*", re.DOTALL)
_LITERAL = re.compile(rf"{_QUOTED}|\$\$?\{{[^{{}}]*\}}", re.DOTALL)
_SHELL_OPERATOR = re.compile(r"&&|\|\||>>|\$\(|[|&;<>`]")
_ASSIGNMENT = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)=")
_USE_A_SHELL = "write `command: [sh, -c, '...']`, or quote it if it is plain text"


def whole_number(text: str, minimum: int, maximum: int, or_else: str = "") -> int:
    if re.fullmatch(r"\+?[0-9]{1,15}(\.0*)?", text) and minimum <= float(text) <= maximum:
        return int(float(text))
    raise ValueError(f"{quote(text)} is not a whole number from {minimum} to {maximum:,}{or_else}")


def repeats(text: str) -> int | Literal["auto"]:
    return "auto" if text.lower() == "auto" else whole_number(text, 1, limits.MAX_RUNS, ", or auto")


def warmup(text: str) -> int | None:
    return None if text.lower() == "auto" else whole_number(text, 0, 10**6, ", or auto")


def total_steps(text: str) -> int:
    return whole_number(text, 1, 10**12)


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
    if (number := read_price(text)) is None:
        raise ValueError(f"{quote(text)} is not a price: write a number such as 0.35 or $0.35")
    return number


def duration_seconds(text: str) -> float:
    # As a timeout, 1:30 could be minutes or hours.
    seconds = None if ":" in text else parse_duration(text)
    if seconds and seconds < _MAX_SECONDS:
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
    if version and (int(version[1]), int(version[2])) < _MIN_PYTHON:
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
        meant = None if group in GROUPS else closest(group, _EPOCH_GROUPS)
        if meant and meant not in pattern.groupindex:
            raise ValueError(f"the group {quote(group)} is not read; did you mean {quote(meant)}?")
    return text


def name(text: str) -> str:
    if text.strip() and len(text) <= limits.MAX_NAME_CHARACTERS and "\n" not in text:
        return text
    raise ValueError(f"a name is one line of 1 to {limits.MAX_NAME_CHARACTERS} characters")


def param_name(text: str) -> str:
    if PARAM_NAME.fullmatch(text):
        return text
    raise ValueError(f"{quote(text)} cannot name a param: use letters, digits, _, . and -")


def env_name(text: str) -> str:
    if re.fullmatch(r"[^\s=]+", text):
        return text
    # The message leaves the text out, since `TOKEN=abc` would show the value.
    raise ValueError("a variable's name has no space or =: write `NAME: value`")


def inside_folder(text: str) -> str:
    path = posixpath.normpath(text)
    if path == "." or path.split("/")[0] in ("", "..", "~"):
        raise ValueError(f"{quote(text)} must be a relative name inside the job's folder")
    return path


def split_command(text: str) -> list[str]:
    """Splits a line as a shell would. No error quotes the line, since it may set a token."""
    if "\n" not in text.strip() and re.search(r"\s#", _LITERAL.sub("'", text)):
        raise ValueError("a # would cut off the rest of it: remove the comment, or quote the #")
    text = _COMMENT_OR_CONTINUATION.sub(lambda match: match[1] or "", text).strip()
    try:
        words = shlex.split(text)
    except ValueError:
        raise ValueError("a quote is never closed, or it ends in a backslash") from None
    if words and (assignment := _ASSIGNMENT.match(words[0])):
        name = assignment[1]
        raise ValueError(f"no shell runs it, so {name}= sets nothing: write `env: {{{name}: ...}}`")
    if re.search(r"\s\\ +-", text):
        raise ValueError("YAML has already joined these lines: remove the backslashes")
    _refuse_shell_syntax(_LITERAL.sub("'", text))
    return words


def _refuse_shell_syntax(text: str) -> None:
    if operator := _SHELL_OPERATOR.search(text):
        kept = " (each run's output is kept as a log anyway)" if ">" in operator[0] else ""
        raise ValueError(
            f"no shell runs it, so {quote(operator[0])} would not work{kept}: {_USE_A_SHELL}"
        )
    if variable := re.search(r"\$([A-Za-z_]\w*)", text):
        raise ValueError(
            f"no shell runs it, so {variable[0]} is not filled in: "
            f"write ${{{variable[1]}}} for a param; otherwise {_USE_A_SHELL}"
        )
    if re.search(r"\n[^\s-]", text):
        raise ValueError(
            "it has several lines, but only one program is run: "
            "end a line that goes on with a backslash, or write `command: [sh, -c, '...']`"
        )
    if re.search(r"(?:^|[\s=])[\u2018\u201c\u2013\u2014]", text):
        raise ValueError("it has a typographic quote or dash: retype it as a plain \", ' or -")
