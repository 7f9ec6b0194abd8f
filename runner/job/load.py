"""Turns a path and the command line's overrides into a `Job`, or a list of every mistake."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, get_args

from runner.errors import UsageError
from runner.job import limits, remote, targets, values
from runner.job.cases import CasePlanner
from runner.job.document import read_document
from runner.job.files import absolute_path, resolve_data, script_problem, why_missing
from runner.job.found_data import with_found_data
from runner.job.implied import command_job, name_of_command, script_job
from runner.job.mistakes import Mistakes, quote
from runner.job.model import EngineName, Job, Overrides, Target
from runner.job.project import depth_of_root, find_depth
from runner.job.revisions import with_commit
from runner.job.spec import JobSpec, validate
from runner.job.targets import Draft, fields_of
from runner.prices import RENT_CURRENCY, currency_of, one_currency
from runner.results.manifest import PILOT_RUNS

_JOB_FILES = ("job.yaml", "job.yml")
_NO_OVERRIDES = Overrides()


def load_job(
    path: Path, overrides: Overrides = _NO_OVERRIDES, commits: Mapping[str, str] | None = None
) -> Job:
    """Loads a YAML file, a folder that holds job.yaml, a bare Python script or a notebook.

    For a typed command, `path` is the folder that it runs from. `commits` pins what each `ref`
    means. Raises UsageError if there is no such job, and JobError with all the mistakes in one.
    """
    if overrides.command:
        source, mistakes = path.resolve(), Mistakes(None)
        document = command_job(overrides.command, source, overrides.params)
        document["name"] = name_of_command(overrides.command, source)[: limits.MAX_NAME_CHARACTERS]
    else:
        shown = _find_job_file(Path(os.path.expanduser(path)))
        source, mistakes = shown.parent.resolve() / shown.name, Mistakes(str(shown))
        is_script = source.suffix.lower() in (".py", ".ipynb")
        document = script_job(source) if is_script else read_document(source, mistakes)
    job = _resolve(validate(document, mistakes), source, overrides, commits or {}, mistakes)
    mistakes.raise_any()
    return with_found_data(job)


def _find_job_file(path: Path) -> Path:
    if os.path.isdir(path):
        for name in _JOB_FILES:
            if os.path.exists(path / name):
                return path / name
        raise UsageError(
            f"{path} is a folder with no job.yaml",
            "Name a job file or a script, or write one with `runner init`.",
        )
    if not os.path.exists(path):
        raise UsageError(why_missing(path))
    return path


def _resolve(
    spec: JobSpec,
    source: Path,
    overrides: Overrides,
    commits: Mapping[str, str],
    mistakes: Mistakes,
) -> Job:
    named_folder = _named_folder(spec.folder, source, mistakes) if spec.folder else None
    folder = named_folder or (source if overrides.command else source.parent)
    drafts = targets.draft_targets(spec, overrides, mistakes)
    drafts = targets.at_revisions(drafts, overrides.refs, mistakes)
    selected = targets.select_only(drafts, overrides.only, mistakes)
    names = [draft.name for draft in selected]
    _check_commands(drafts, overrides, mistakes)
    repeats = _parse_flag("--repeats", overrides.repeats, values.repeats, mistakes) or spec.repeats
    auto = repeats == "auto"
    count = repeats if isinstance(repeats, int) else PILOT_RUNS if auto else Job.repeats
    chosen = _resolve_targets(drafts, selected, overrides, folder, mistakes)
    chosen = tuple(
        with_commit(target, folder, commits, draft.where("ref"), mistakes)
        for target, draft in zip(chosen, selected, strict=True)
    )
    has_refs = any(target.ref for target in chosen)
    depth = find_depth(folder) if has_refs else 0
    any_remote = any(target.is_remote for target in chosen)
    data, host_data = resolve_data(spec.data or {}, folder, any_remote, mistakes)
    resolved = {
        "name": spec.name or _default_name(source),
        "source": source,
        "named_folder": named_folder,
        "targets": chosen,
        "is_typed": bool(overrides.command),
        "is_project": has_refs or spec.root is not None,
        "depth": depth_of_root(spec.root, folder, mistakes) if spec.root else depth,
        "baseline": targets.choose_baseline(selected, overrides.baseline, mistakes),
        "data": data,
        "host_data": host_data,
        "repeats": count,
        "auto_repeats": auto,
        "quick": overrides.quick,
    }
    planner = CasePlanner(spec, overrides.params, mistakes)
    cases = tuple(planner.plan(drafts, set(names), count))
    settings = fields_of(Job, spec.written() | resolved)
    if "seed" in spec.model_fields_set:
        settings["seed"] = spec.seed  # `seed: null` means no seed, not the default seed.
    job = Job(cases=cases, **settings)
    _check_scripts(job, selected, mistakes)
    return job


def _named_folder(written: str, source: Path, mistakes: Mistakes) -> Path:
    """Checks the job key `folder`. If it is wrong, so would be every path that starts from it."""
    folder = absolute_path(written, source.parent)
    if not os.path.isdir(folder):
        problem = f"{folder} is not a folder" if os.path.exists(folder) else why_missing(folder)
        mistakes.add(("folder",), f"folder: {problem}")
        raise mistakes.error()
    return folder.resolve()


def _resolve_targets(
    drafts: list[Draft],
    selected: list[Draft],
    overrides: Overrides,
    folder: Path,
    mistakes: Mistakes,
) -> tuple[Target, ...]:
    engine = _parse_flag("--engine", overrides.engine, _engine, mistakes)
    host = _parse_flag("--host", overrides.host, remote.host, mistakes)
    steps = _parse_flag("--total-steps", overrides.total_steps, values.total_steps, mistakes)
    prices = {
        draft.name: _parse_flag("--price", price, values.price, mistakes)
        for name, price in overrides.prices.items()
        for draft in targets.called(drafts, name, "--price", mistakes)
    }
    resolved = []
    for draft in selected:
        flags = {"engine": engine, "host": host, "price_per_hour": prices.get(draft.name)}
        flags["total_steps"] = steps
        resolved.append(targets.resolve_target(draft, fields_of(Target, flags), folder, mistakes))
    one_currency(
        RENT_CURRENCY if t.cloud and t.price_per_hour is None else currency_of(t.price_per_hour)
        for t in resolved
    )
    return tuple(resolved)


def _parse_flag(flag: str, value: object, parse: Callable[[str], Any], mistakes: Mistakes) -> Any:
    try:
        return None if value is None else parse(str(value))
    except ValueError as error:
        mistakes.add((flag,), str(error))
        return None


def _engine(text: str) -> str:
    return values.choice(text, get_args(EngineName))


def _default_name(source: Path) -> str:
    """Returns the file's stem, or its folder's name for job.yaml, which every project has."""
    return (source.name in _JOB_FILES and source.parent.name) or source.stem


def _check_commands(drafts: list[Draft], overrides: Overrides, mistakes: Mistakes) -> None:
    lacking = [draft.name for draft in drafts if "command" not in draft.settings()]
    if not lacking or mistakes.was_dropped("command") or mistakes.was_dropped_whole("targets"):
        return
    if len(lacking) < len(drafts):
        for name in lacking:
            message = f"target {quote(name)} has no command: give it one, or put one at the top"
            mistakes.add(("targets", name), message)
    elif overrides.devices and drafts[0].job.targets:
        message = "it replaces the job's targets, so the job needs a `command` at the top"
        mistakes.add(("--device",), message)
    else:
        mistakes.add(("command",), "command is missing: add `command: python train.py`")


def _check_scripts(job: Job, drafts: list[Draft], mistakes: Mistakes) -> None:
    for target, draft in zip(job.targets, drafts, strict=True):
        for command in dict.fromkeys(case.launches[target.name].command for case in job.cases):
            if command and (problem := script_problem(command, target, job)):
                mistakes.add(draft.where("command"), f"command: {problem}")
                break
