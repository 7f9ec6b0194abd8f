"""Checks a document against the models. A bad value is dropped, so that checking can go on."""

from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from runner.job.document import Null
from runner.job.mistakes import Mistakes, Where, quote
from runner.job.spec import ANCHOR_PREFIX, SYNONYMS, JobSpec, TargetSpec
from runner.text import closest

# What other tools call our keys. They are suggested, not accepted.
_ELSEWHERE = {
    **dict.fromkeys(("cmd", "run", "script", "entrypoint"), "command"),
    **dict.fromkeys(("gpu", "gpus", "accelerator"), "device"),
    **dict.fromkeys(("vars", "variables"), "params"),
    **dict.fromkeys(("volumes", "mounts"), "data"),
    **dict.fromkeys(("packages", "pip", "dependencies"), "requirements"),
    **dict.fromkeys(("price", "cost"), "price_per_hour"),
    **dict.fromkeys(("ssh", "remote", "context"), "host"),
    **dict.fromkeys(("resources", "accelerators", "infra", "max_hours"), "cloud"),
    "environment": "env",
    "runs": "repeats",
    "matrix": "sweep",
    "cores": "cpus",
}
_EXPECTED = {
    "dict_type": "expected `name: value` entries",
    "model_type": "expected its settings, such as `{device: cpu}`",
    "list_type": "expected a list, such as [32, 128]",
    "tuple_type": "expected a list",
}


def validate(document: dict[str, Any], mistakes: Mistakes) -> JobSpec:
    _check_keys(document, JobSpec, (), mistakes)
    targets = document.get("targets")
    if targets == {} or isinstance(targets, Null):
        mistakes.add(("targets",), "targets: name at least one, or leave the key out")
    elif isinstance(targets, dict):
        for name, target in targets.items():
            if isinstance(target, Null):
                targets[name] = {}
            elif isinstance(target, dict):
                _check_keys(target, TargetSpec, ("targets", name), mistakes)
    while True:
        try:
            return JobSpec.model_validate(document)
        except ValidationError as error:
            for problem in error.errors():
                _report(problem, mistakes)
                _drop(document, problem["loc"], mistakes)


def _check_keys(
    entries: dict[str, Any], model: type[TargetSpec], where: Where, mistakes: Mistakes
) -> None:
    known = model.key_names()
    for key in [key for key in entries if key not in known]:
        value = entries.pop(key)
        here = (*where, key)
        if key.startswith(ANCHOR_PREFIX):
            continue
        if key in SYNONYMS:
            if SYNONYMS[key] in entries:
                mistakes.add(here, f"{key} and {SYNONYMS[key]} are the same key: keep one")
            else:
                entries[SYNONYMS[key]] = value
                mistakes.lines[(*where, SYNONYMS[key])] = mistakes.lines[here]
        elif key in JobSpec.key_names():
            mistakes.add(here, f"{quote(key)} is for the whole job: move it to the top level")
            mistakes.dropped.add(here)
        elif meant := _ELSEWHERE.get(key) or closest(key, [*known, *SYNONYMS]):
            mistakes.add(here, f"unknown key {quote(key)}; did you mean {quote(meant)}?")
            if meant in known and meant not in entries and isinstance(value, dict):
                # Read on as if it were spelt right, to find the mistakes under it.
                entries[meant] = value
                _move_lines(here, (*where, meant), mistakes)
            else:
                mistakes.dropped.add((*where, meant))
        else:
            mistakes.add(here, f"unknown key {quote(key.partition('=')[0])}; {_advice(value)}")


def _advice(value: object) -> str:
    if isinstance(value, dict):
        return (
            f"a target goes under `targets`, and an anchor under a key such as {ANCHOR_PREFIX}base"
        )
    return "a value for the command goes under `params`, and a variable under `env`"


def _move_lines(old: Where, new: Where, mistakes: Mistakes) -> None:
    for where, line in list(mistakes.lines.items()):
        if where[: len(old)] == old:
            mistakes.lines[new + where[len(old) :]] = line


def _report(problem: Mapping[str, Any], mistakes: Mistakes) -> None:
    where = problem["loc"]
    # A bad name is quoted by its message, if it is safe to show.
    named = where[:-2] if where[-1] == "[key]" else where
    if "env" in named[:-1] and "=" in str(named[-1]):
        named = named[:-1]
    label = ".".join(key for key in named if isinstance(key, str))
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    else:
        message = _EXPECTED.get(problem["type"], problem["msg"])
    mistakes.add(where, f"{label}: {message}")


def _drop(document: dict[str, Any], where: Where, mistakes: Mistakes) -> None:
    """Removes the innermost mapping entry on the way to `where`, if it is still there."""
    mistakes.dropped.add(where)
    entries, rest = document, list(map(str, where))
    while len(rest) > 1 and isinstance(inner := entries.get(rest[0]), dict):
        if rest[1:] == ["[key]"] and "[key]" not in inner:
            break
        entries, rest = inner, rest[1:]
    entries.pop(rest[0], None)
