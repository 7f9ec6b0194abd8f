"""Declares every key of the job file, and checks a document against them.

A key declared here is checked, suggested and put in the JSON Schema. It reaches `Target` or `Job`
by itself if that has a field of the same name. None means that the default applies.
"""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from runner.job import fields
from runner.job.document import Null
from runner.job.mistakes import Mistakes, Where, quote
from runner.job.settings import SETTINGS
from runner.text import closest

SYNONYMS = {"deviceId": "device"}
ANCHOR_PREFIX = "x-"  # Keys that start with this are ignored, so they can hold anchors.
# These are not accepted: the message suggests our key instead.
_NAMES_IN_OTHER_TOOLS = {
    **dict.fromkeys(("cmd", "run", "script", "entrypoint"), "command"),
    **dict.fromkeys(("gpu", "accelerator"), "device"),
    **dict.fromkeys(("vars", "variables"), "params"),
    **dict.fromkeys(("volumes", "mounts"), "data"),
    **dict.fromkeys(("packages", "pip", "dependencies"), "requirements"),
    **dict.fromkeys(("price", "cost"), "price_per_hour"),
    **dict.fromkeys(("ssh", "remote", "context"), "host"),
    **dict.fromkeys(("resources", "accelerators", "infra", "max_hours"), "cloud"),
    "runs": "repeats",
    "matrix": "sweep",
    "cores": "cpus",
}
_TYPE_MESSAGES = {
    "dict_type": "expected `name: value` entries",
    "model_type": "expected its settings, such as `{device: cpu}`",
    "list_type": "expected a list, such as [32, 128]",
    "tuple_type": "expected a list",
}


def _key(description: str, alias: str | None = None) -> Any:
    return Field(None, description=description, alias=alias)


class TargetSpec(BaseModel):
    """One place and way to run the job."""

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    command: fields.Command | None = _key("What to run: a list, or a line. No shell runs it.")
    params: dict[fields.ParamName, fields.Text] | None = _key("Values for ${name}.")
    env: dict[fields.EnvName, fields.EnvValue] | None = _key(
        "Environment variables. null passes the caller's value through."
    )
    device: fields.Device | None = _key(
        "cpu (or -1), auto, gpu, a GPU's index or UUID, a list of those, or all."
    )
    gpus: fields.GpuCount | None = _key("How many GPUs to train on. The least busy are taken.")
    engine: fields.Engine | None = _key("docker, process or auto.")
    host: fields.Host | None = _key("ssh://[user@]name[:port], or a Docker context's name.")
    cloud: fields.RentedCloud | None = _key("A VM to rent: SkyPilot's resources, and max_hours.")
    image: fields.Image | None = _key("Your own container image.")
    python: fields.Python | None = _key("A version such as 3.10, or an interpreter's path.")
    requirements: fields.Requirements | None = _key("Extra packages: a list, or a file's path.")
    environment: fields.Environment | None = _key(
        "Where the packages come from: auto, none, or the path of a requirements.txt, "
        "pyproject.toml, uv.lock, environment.yml or Dockerfile."
    )
    ref: fields.Name | None = _key("The git revision to run. Default: the files as they are.")
    cpus: fields.Cores | None = _key("The number of cores to pin the job to.")
    memory_bytes: fields.Memory | None = _key("A memory limit such as 8g.", "memory")
    network: fields.Boolean | None = _key("false cuts the network.")
    precision: fields.PrecisionName | None = _key("float, double or mixed.")
    xla: fields.Boolean | None = _key("Turns XLA compilation on or off.")
    settings: fields.Settings | None = _key(
        "Applied to the script with no edit. null leaves one to the script."
    )
    total_steps: fields.TotalSteps | None = _key(
        "The steps of the whole training, for --quick. Default: read from the script."
    )
    price_per_hour: fields.Price | None = _key("What this target costs.")

    @field_validator("*", mode="before")
    @classmethod
    def _null_is_none(cls, value: object) -> object:
        return None if isinstance(value, Null) else value

    @classmethod
    def key_names(cls) -> list[str]:
        return [field.alias or name for name, field in cls.model_fields.items()]

    def written(self) -> dict[str, Any]:
        """Returns the keys that were written, by field name."""
        return {name: getattr(self, name) for name in self.model_fields_set}


class JobSpec(TargetSpec):
    """A training job, and the targets to compare it on. Target keys here are their defaults."""

    name: fields.Name | None = _key("The job's name in reports.")
    folder: fields.PathText | None = _key(
        "The job's folder. Default: the one that holds this file."
    )
    root: fields.PathText | None = _key("The project's folder, which is copied: `.` or above.")
    targets: dict[fields.TargetName, TargetSpec] | None = _key("By name. Default: cpu and gpu.")
    sweep: dict[fields.ParamName, fields.Axis] | None = _key(
        "Values for each param. Every combination is a case."
    )
    repeats: fields.Repeats | None = _key("Runs for each target and case, or auto. Default: 3.")
    baseline: fields.Name | None = _key("The target that ratios refer to. Default: the first.")
    warmup: fields.Warmup | None = _key("Epochs left out of the steady figure. Default: auto.")
    seed: fields.Seed | None = _key("Repeat k is seeded with seed + k. Default: 0. null is off.")
    timeout_seconds: fields.Duration | None = _key("For one run: 90s, 10m, 2h.", "timeout")
    epoch_pattern: fields.EpochPattern | None = _key(
        "A regular expression for the line that ends an epoch. "
        "Optional groups: seconds, milliseconds, minutes, time, loss."
    )
    data: dict[str, fields.PathText] | None = _key(
        "Paths that appear in the job's folder under these names, without being copied. "
        "host:/path is a path on the target's machine."
    )
    outputs: fields.Outputs | None = _key("Files to bring back from each run. Globs are allowed.")


def validate(document: dict[str, Any], mistakes: Mistakes) -> JobSpec:
    """Reports each bad value and drops it from `document`, until the rest is valid."""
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
        elif key in SETTINGS:
            mistakes.add(here, f"{quote(key)} is a setting: move it under `settings`")
            mistakes.dropped.add((*where, "settings"))
        elif meant := _NAMES_IN_OTHER_TOOLS.get(key) or closest(key, [*known, *SYNONYMS]):
            mistakes.add(here, f"unknown key {quote(key)}; did you mean {quote(meant)}?")
            if meant in known and meant not in entries and isinstance(value, dict):
                # Read on as if it were spelt right, to find the mistakes under it.
                entries[meant] = value
                _move_lines(here, (*where, meant), mistakes)
            else:
                mistakes.dropped.add((*where, meant))
        else:
            mistakes.add(
                here, f"unknown key {quote(key.partition('=')[0])}; {_where_it_belongs(value)}"
            )


def _where_it_belongs(value: object) -> str:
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
    # The label leaves out a bad key. Its message quotes the key, if that is safe to show.
    named = where[:-2] if where[-1] == "[key]" else where
    if "env" in named[:-1] and "=" in str(named[-1]):
        named = named[:-1]
    label = ".".join(key for key in named if isinstance(key, str))
    if problem["type"] == "value_error":
        message = str(problem["ctx"]["error"])
    else:
        message = _TYPE_MESSAGES.get(problem["type"], problem["msg"])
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
