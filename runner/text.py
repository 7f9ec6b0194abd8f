"""Makes outside text safe to show, and finds the word that a typing mistake was meant to be."""

import difflib
import itertools
import re
from collections.abc import Iterable

_ESCAPE_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_URL_USER = re.compile(r"(?<=://)[^/\s]+@")
# Judgements, far above any real name or list of names. They bound difflib's time on a huge file.
_MAX_COMPARED_CHARACTERS = 80
_MAX_COMPARED_CHOICES = 300


def without_escape_codes(text: str) -> str:
    """Removes the ANSI codes that set a terminal's colours and move its cursor."""
    return _ESCAPE_CODE.sub("", text)


def without_controls(text: str) -> str:
    """Removes ANSI codes, and every control character except the tab and the newline."""
    return _CONTROL_CHARACTER.sub("", without_escape_codes(text))


def without_url_users(text: str) -> str:
    """Removes the user and the password, or the token, from each URL."""
    return _URL_USER.sub("", text)


def printable(text: str) -> str:
    """Spells out escape codes and other control characters, so that they do nothing."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def closest(word: str, choices: Iterable[str]) -> str | None:
    """Returns the choice that is most like `word`, in any case, or None if none is like it."""
    by_lower_case = {c.lower(): c for c in itertools.islice(choices, _MAX_COMPARED_CHOICES)}
    matches = difflib.get_close_matches(word.lower()[:_MAX_COMPARED_CHARACTERS], by_lower_case, n=1)
    return by_lower_case[matches[0]] if matches else None
