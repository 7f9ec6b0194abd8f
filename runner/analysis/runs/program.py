"""Which program a command runs, whatever its arguments."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

_SCRIPT = re.compile(r"[^-=][^=]*\.(?:py|ipynb|sh|R|jl|js)")
_INTERPRETER = re.compile(r"python[\d.]*|(?:ba|da|z)?sh")


def program_of(command: Sequence[str]) -> tuple[str, ...]:
    """The script or module, also inside `sh -c`; else the inline code, or the executable."""
    words = [word.strip("'\";") for argument in command for word in argument.split()]
    for before, word in zip(["", *words], words, strict=False):
        if _SCRIPT.fullmatch(word):
            return (str(PurePosixPath(word)),)
        if before == "-m" and not any(map(_SCRIPT.fullmatch, words)):
            return (word,)
    if command and _INTERPRETER.fullmatch(PurePosixPath(command[0]).name):
        arguments = [argument for argument in command[1:] if not argument.startswith("-")]
        return tuple(arguments[:1])
    return tuple(command[:1])
