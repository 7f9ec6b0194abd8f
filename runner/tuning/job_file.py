"""Writes the job file that compares a target with its tuned self. It is kept with the results."""

import re
from collections.abc import Mapping
from typing import Any

import yaml

from runner.execution.masking import Masker
from runner.job.cases import escape_variables
from runner.job.document import Null, Unquoted, read_document
from runner.job.implied import FRAMEWORK_VARIABLE, Document, command_job, script_job
from runner.job.mistakes import Mistakes
from runner.job.model import Job, Overrides, Target
from runner.job.spec import ANCHOR_PREFIX, SYNONYMS
from runner.text import without_url_users
from runner.tuning.search import Choice

_HEADING = "# Compares the job with its tuned self: runner compare THIS_FILE --quick\n"
_ENV_NOTE = "# Results hold no text from `env`. Export each variable that is null, or fill it in.\n"
_LEFT_OUT = ("targets", "sweep", "baseline", "folder", "name", "repeats")
# A short number, a switch or a param cannot be a token.
_HARMLESS_VALUE = re.compile(r"(?i)-?\d{1,3}(\.\d+)?(e-?\d+)?|true|false|\$\{\w+\}|")


def written_keys(job: Job, overrides: Overrides) -> Document:
    """Returns the job as its file has it, or would if it had one."""
    if job.is_typed:
        return command_job(overrides.command, job.folder, overrides.params)
    return read_document(job.source, Mistakes(None)) if job.has_job_file else script_job(job.source)


def job_file_text(
    written: Document, job: Job, overrides: Overrides, target: Target, case: int, added: Choice
) -> str:
    """Returns a job with the targets `original` and `tuned`, which runs from any folder."""
    own = {} if overrides.devices else (written.get("targets") or {}).get(target.name) or {}
    keys = _joined(written, own if isinstance(own, dict) else {})
    if "device" not in keys or overrides.devices or "targets" not in written:
        keys.pop("gpus", None)
        keys["device"] = target.device.text
    if overrides.host:
        keys.pop("cloud", None)
    flags = {"engine": overrides.engine, "host": overrides.host, "total_steps": target.total_steps}
    keys |= {name: value for name, value in flags.items() if value}
    if target.price_per_hour is not None:
        keys["price_per_hour"] = Unquoted(target.price_per_hour)
    swept = {name: escape_variables(value) for name, value in job.cases[case].sweep.items()}
    if params := _mapping(keys, "params") | swept | dict(overrides.params):
        keys["params"] = params
    if isinstance(keys.get("requirements"), list):
        keys["requirements"] = list(map(without_url_users, keys["requirements"]))
    env = _mapping(keys, "env")
    withheld = {name: None for name, value in env.items() if not _may_be_stored(name, value)}
    if withheld:
        keys["env"] = env | withheld
    settings = {**job.settings_of(target, job.cases[case]), **added}
    targets = {"original": {}, "tuned": {"settings": settings}}
    document = {"name": job.name, "folder": str(job.folder), **keys, "targets": targets}
    text = yaml.dump(document, None, _Dumper, sort_keys=False, allow_unicode=True, width=2**30)
    return _HEADING + (_ENV_NOTE if withheld else "") + Masker(job).text(text)


def _joined(job: Document, own: Document) -> Document:
    """Returns the job's keys with those of one target over them."""
    job, own = (
        {SYNONYMS.get(k, k): v for k, v in each.items() if not k.startswith(ANCHOR_PREFIX)}
        for each in (job, own)
    )
    cleared = {"host", "cloud"} if own.keys() & {"host", "cloud"} else set()
    if own.get("device") and not isinstance(own["device"], Null):
        cleared |= set() if own["device"] in ("auto", "gpu") else {"gpus"}
    keys = {key: value for key, value in job.items() if key not in {*_LEFT_OUT, *cleared}} | own
    for key in ("params", "env", "settings"):
        if isinstance(job.get(key), dict) and isinstance(own.get(key), dict):
            keys[key] = job[key] | own[key]
    return keys


def _mapping(keys: Mapping[str, Any], name: str) -> Document:
    return dict(keys[name]) if isinstance(keys.get(name), dict) else {}


def _may_be_stored(name: str, value: str) -> bool:
    is_setting = name == "PYTHONPATH" or FRAMEWORK_VARIABLE.fullmatch(name)
    return isinstance(value, Null) or bool(is_setting or _HARMLESS_VALUE.fullmatch(value))


class _Dumper(yaml.SafeDumper):
    """Writes a value that was read without quotes as it was read."""

    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_unquoted(self, value: Unquoted) -> yaml.ScalarNode:
        tag = self.resolve(yaml.ScalarNode, str(value), (True, False))
        return self.represent_scalar(tag, str(value))


_Dumper.add_multi_representer(Unquoted, _Dumper.represent_unquoted)
