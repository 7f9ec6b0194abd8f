"""Reads a job file's YAML into dicts, lists and text, and notes the line of each value.

No message about bad syntax quotes the file, since it may hold tokens.
"""

import re
from pathlib import Path
from typing import Any

import yaml
from yaml import MappingNode, Node, ScalarNode, SequenceNode

from runner.job import limits
from runner.job.files import UnreadableError, read_text
from runner.job.mistakes import Mistakes, Where, quote

_NULLS = ("", "~", "null", "Null", "NULL")
_NUL_OR_SURROGATE = re.compile("[\0\ud800-\udfff]")
# YAML reads these spaces as letters, whether they indent a key or follow its colon.
_SPECIAL_SPACE = re.compile(r"^ *(?:[\w-]+:|-)?[\xa0\u2000-\u200b\u202f\u3000]", re.MULTILINE)
_QUOTE_IT = "put the value in single quotes"
_INDENT = "check the indentation, and that each key ends in a colon and a space"

# Our message for each phrase in PyYAML's messages, which would quote the file.
_EXPLANATIONS = {
    "found character '\\t'": "a tab: YAML takes only spaces here",
    "found character '`'": f"remove Markdown's ``` lines; if the ` is part of a value, {_QUOTE_IT}",
    "cannot start any token": f"a value cannot start with this character: {_QUOTE_IT}",
    "escape": f"a backslash in double quotes starts an escape: {_QUOTE_IT}",
    "quoted scalar": "a quote is never closed",
    "alias": f"* must name an &anchor above it; if it is only text, {_QUOTE_IT}",
    "anchor": f"& must give a new anchor a plain name; if it is only text, {_QUOTE_IT}",
    "single document": "a second document starts here: a file holds one job",
    "mapping values": f"unexpected colon: check the indentation, or {_QUOTE_IT}",
    "flow": "a bracket or comma is missing; inside { } and [ ], quote values that hold ${name}",
    "simple key": _INDENT,
    "block": f"{_INDENT}; quotes must go round a whole value",
}

_Entries = dict[str, tuple[Node, Node]]


class Unquoted(str):
    """A value without quotes, which YAML might read as a number or a truth value."""


class Null(Unquoted):
    """An unquoted `null`, `~` or nothing. It keeps its text, since a param passes that on."""


def read_document(path: Path, mistakes: Mistakes) -> dict[str, Any]:
    """Returns the job file's keys. Raises JobError if it is too broken to check any further."""
    try:
        text = read_text(path, limits.MAX_JOB_FILE_BYTES)
        root = _compose(text)
        if not isinstance(root, MappingNode):
            raise UnreadableError(
                "expected a job, whose shortest form is `command: python train.py`",
                _line(root) if root else 1,
            )
        mistakes.lines[()] = _line(root)
        return _NodeReader(text, mistakes).mapping(root, ())
    except UnreadableError as error:
        mistakes.add_at(error.line, str(error))
    raise mistakes.error()


class _NodeReader:
    def __init__(self, text: str, mistakes: Mistakes) -> None:
        self._text = text
        self._mistakes = mistakes
        self._count = 0
        self._characters = 0

    def mapping(self, node: MappingNode, where: Where) -> dict[str, Any]:
        return {
            name: self._value(value, (*where, name), _line(key))
            for name, (key, value) in self._entries(node, len(where)).items()
        }

    def _value(self, node: Node, where: Where, line: int) -> Any:
        self._count_node(node, len(where))
        self._mistakes.lines[where] = line
        if not node.tag.startswith("tag:yaml.org,2002:"):
            self._refuse(node, "a value that starts with ! is a YAML tag: put it in single quotes")
        if _is_env_value(where) and not isinstance(node, ScalarNode):
            return []  # Validation refuses this. Reading its keys could put a token in a message.
        if isinstance(node, MappingNode):
            return self.mapping(node, where)
        if isinstance(node, SequenceNode):
            return [self._value(v, (*where, i), _line(v)) for i, v in enumerate(node.value)]
        assert isinstance(node, ScalarNode)
        text = self._scalar(node)
        if node.style is not None:
            return text
        return Null(text) if text in _NULLS else Unquoted(text)

    def _entries(self, node: MappingNode, depth: int) -> _Entries:
        """Returns a mapping's entries, with those that `<<` merges in. Its own entries win."""
        merged: _Entries = {}
        own: _Entries = {}
        for key, value in node.value:
            self._count_node(key, depth)
            if not isinstance(key, ScalarNode):
                self._refuse(key, "a key must be plain text; quote a value that starts with { or [")
            elif self._is_bare_key(key, value):
                self._refuse(
                    key, "write `key: value` with the space, and quote a value that holds a comma"
                )
            elif key.value == "<<" and key.style is None:
                merged = {**self._merge(value, depth + 1), **merged}
            elif (name := self._scalar(key)) in own:
                self._refuse(key, f"{quote(name)} is already set on line {_line(own[name][0])}")
            else:
                own[name] = (key, value)
        return {**merged, **own}

    def _merge(self, node: Node, depth: int) -> _Entries:
        merged: _Entries = {}
        for source in node.value if isinstance(node, SequenceNode) else [node]:
            self._count_node(source, depth)
            if isinstance(source, MappingNode):
                merged |= {k: v for k, v in self._entries(source, depth).items() if k not in merged}
            else:
                self._refuse(source, "<< merges a mapping, or a list of them: write `<<: *anchor`")
        return merged

    def _is_bare_key(self, key: ScalarNode, value: Node) -> bool:
        """True for a key with no colon after it, as YAML reads `{a:1}` and the y of `{A: x,y}`."""
        between = self._text[key.end_mark.index : value.start_mark.index + 1]
        return value.value == "" and between.strip() in (",", "}")

    def _scalar(self, node: ScalarNode) -> str:
        self._characters += len(node.value)
        if self._characters > limits.MAX_PLAN_CHARACTERS:
            raise UnreadableError(
                f"aliases expand past the limit of {limits.MAX_PLAN_CHARACTERS:,} characters",
                _line(node),
            )
        text, replaced = _NUL_OR_SURROGATE.subn("?", node.value)
        if replaced:
            self._refuse(node, "an escape gives a NUL or half a character, which cannot be used")
        return text

    def _count_node(self, node: Node, depth: int) -> None:
        self._count += 1
        _check_size(depth, self._count, _line(node))

    def _refuse(self, node: Node, message: str) -> None:
        self._mistakes.add_at(_line(node), message)


class _Composer(yaml.BaseLoader):
    """A loader that limits the file's size, and leaves each scalar as it was typed."""

    depth = 0
    count = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        self.depth += 1
        self.count += 1
        _check_size(self.depth, self.count, self.line + 1)
        node = super().compose_node(parent, index)
        self.depth -= 1
        return node


def _check_size(depth: int, count: int, line: int) -> None:
    if depth > limits.MAX_NESTING:
        limit = f"{limits.MAX_NESTING} levels"
        message = f"nested deeper than the limit of {limit}, or an alias holds itself"
        raise UnreadableError(message, line)
    if count > limits.MAX_VALUES:
        limit = f"{limits.MAX_VALUES:,} values"
        message = f"more than the limit of {limit}, counting every use of an alias"
        raise UnreadableError(message, line)


def _compose(text: str) -> yaml.Node | None:
    if odd := _SPECIAL_SPACE.search(text):
        raise UnreadableError(
            "a no-break or other special space, as pasted from a web page: retype it",
            _line_at(text, odd.start()),
        )
    try:
        composer = _Composer(text)
    except yaml.reader.ReaderError as error:
        raise UnreadableError(
            "a control character, which YAML does not allow", _line_at(text, error.position)
        ) from None
    try:
        return composer.get_single_node()
    except yaml.MarkedYAMLError as error:
        problem = _explain(error)
    except (ValueError, OverflowError):  # PyYAML hands any \U escape to chr().
        problem = UnreadableError(_EXPLANATIONS["escape"], composer.line + 1)
    # Raised out here so that it keeps no link to PyYAML's error, which holds the whole file.
    raise problem


def _explain(error: yaml.MarkedYAMLError) -> UnreadableError:
    original = f"{error.context} {error.problem}"
    words = next((words for words in _EXPLANATIONS if words in original), "")
    # PyYAML notices these mistakes some lines later, so point at where they began.
    began_earlier = words in ("quoted scalar", "simple key", "flow")
    mark = (began_earlier and error.context_mark) or error.problem_mark
    explanation = _EXPLANATIONS.get(words, f"{_INDENT}, or {_QUOTE_IT}")
    return UnreadableError(f"not valid YAML: {explanation}", mark.line + 1 if mark else 1)


def _line_at(text: str, position: int) -> int:
    return text.count("\n", 0, position) + 1


def _is_env_value(where: Where) -> bool:
    return (where[2:] if where[0] == "targets" else where)[:-1] == ("env",)


def _line(node: Node) -> int:
    return int(node.start_mark.line) + 1
