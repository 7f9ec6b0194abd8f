"""Decides which targets a job has, resolves each, and refuses settings that cannot go together."""

import dataclasses
import os
import re
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any

from runner.devices.choice import AUTO, CPU, DeviceOption, counted, parse_device
from runner.job import values
from runner.job.environment import kind_of, resolve_environment
from runner.job.files import absolute_path, why_missing
from runner.job.mistakes import Mistakes, Where, quote, suggest
from runner.job.model import Job, Overrides, Target
from runner.job.requirements import names_local_paths, notebook_requirements, resolve_requirements
from runner.job.settings import SETTINGS
from runner.job.spec import JobSpec, TargetSpec
from runner.results.manifest import SettingValue


@dataclasses.dataclass(frozen=True)
class Draft:
    """A target as written in the job file, where the job's keys are its defaults."""

    name: str
    device: DeviceOption
    job: JobSpec
    own: TargetSpec
    ref: str | None = None
    """The revision that `--ref` gives it."""
    written_name: str | None = None
    """Its name before `--ref` changed that. In a flag, this stands for it at every revision."""

    def is_called(self, name: str | None) -> bool:
        return name is not None and name in (self.name, self.written_name)

    def settings(self) -> dict[str, Any]:
        """Returns the values that the target or the job sets, by field name. The target's win."""
        inherited, own = self.job.written(), self.own.written()
        if "host" in own or "cloud" in own:
            inherited |= {"host": None, "cloud": None}
        layered = inherited | own | ({"ref": self.ref} if self.ref else {})
        return {name: value for name, value in layered.items() if value is not None}

    def layers(self) -> list[tuple[TargetSpec, Where]]:
        return [(self.job, ()), (self.own, ("targets", self.written_name or self.name))]

    def setting_texts(self) -> dict[str, tuple[str, Where]]:
        """Returns each entry of the key `settings`, and where it was written. The target's win."""
        written: dict[str, tuple[str | None, Where]] = {}
        for layer, base in self.layers():
            if layer.settings is None and "settings" in layer.model_fields_set:
                written.clear()
            written |= {k: (v, (*base, "settings", k)) for k, v in (layer.settings or {}).items()}
        return {name: (text, where) for name, (text, where) in written.items() if text is not None}

    def where(self, key: str) -> Where:
        if key == "ref" and self.ref:
            return ("--ref",)
        is_own = key in self.own.model_fields_set
        return ("targets", self.written_name or self.name, key) if is_own else (key,)


def draft_targets(spec: JobSpec, overrides: Overrides, mistakes: Mistakes) -> list[Draft]:
    """Returns every target, before `--only`: one for each `--device`, or else the file's."""
    written = _written_targets(spec)
    if spec.baseline and not overrides.devices:
        is_target(spec.baseline, [draft.name for draft in written], ("baseline",), mistakes)
    drafts: dict[str, Draft] = {}
    for text in overrides.devices:
        try:
            device = values.device(str(text))
        except ValueError as error:
            mistakes.add(("--device",), str(error))
            mistakes.dropped.add(("targets",))
            continue
        name = device.target_name
        if name in drafts:
            mistakes.add(("--device",), f"{quote(text)} makes a second target named {quote(name)}")
        drafts[name] = Draft(name, device, spec, TargetSpec())
    return [_with_gpu_count(each, bool(drafts), mistakes) for each in drafts.values() or written]


def _with_gpu_count(draft: Draft, from_flag: bool, mistakes: Mistakes) -> Draft:
    """Applies `gpus`. The job's does not reach a CPU target, or a target that names its GPUs."""
    count, own, device = draft.settings().get("gpus"), draft.own, draft.device
    names_gpus = (from_flag or own.device) and device.kind not in ("auto", "any-gpu")
    inherits_both = draft.job.device == CPU and not (from_flag or own.device or own.gpus)
    if not count or (not own.gpus and not inherits_both and (names_gpus or device == CPU)):
        return draft
    try:
        if own.device == CPU or inherits_both:
            raise ValueError("it cannot go with `device: cpu`; keep one")
        # A device that was only guessed from the target's name does not narrow the choice.
        among = device if from_flag or own.device or draft.job.device else AUTO
        return dataclasses.replace(draft, device=counted(count, among))
    except ValueError as error:
        mistakes.add(draft.where("gpus"), f"gpus: {error}")
        return draft


def at_revisions(drafts: list[Draft], refs: Sequence[str], mistakes: Mistakes) -> list[Draft]:
    """Returns each target at each of `refs`, named after the revision if there is one target."""
    if len(set(refs)) < len(refs):
        mistakes.add(("--ref",), "a revision is named twice")
    if refs and any(draft.own.ref for draft in drafts):
        mistakes.add(("--ref",), "the job's targets have their own `ref`; use one or the other")
    if not all(ref.strip() for ref in refs):
        mistakes.add(("--ref",), "the revision is empty")
    return [
        dataclasses.replace(
            draft,
            name=f"{draft.name}@{ref}" if len(drafts) > 1 else ref,
            ref=ref,
            written_name=draft.name,
        )
        for draft in drafts
        for ref in dict.fromkeys(refs)
    ] or drafts


def _written_targets(spec: JobSpec) -> list[Draft]:
    if spec.targets:
        return [
            Draft(name, own.device or spec.device or _device_from_name(name), spec, own)
            for name, own in spec.targets.items()
        ]
    cpu = Draft("cpu", CPU, spec, TargetSpec())
    if spec.device == CPU:
        return [cpu]
    return [cpu, Draft("gpu", spec.device or AUTO, spec, TargetSpec())]


def _device_from_name(name: str) -> DeviceOption:
    """Guesses a target's device from its name, so that one called cpu is not timed on a GPU."""
    if re.search(r"(?<![a-z])v?cpus?(?![a-z])", name.lower()) and "gpu" not in name.lower():
        return CPU
    return parse_device(name) if re.fullmatch(r"gpu[0-9]{1,2}", name.lower()) else AUTO


def select_only(drafts: list[Draft], only: Collection[str], mistakes: Mistakes) -> list[Draft]:
    chosen = {each.name for name in only for each in called(drafts, name, "--only", mistakes)}
    return [draft for draft in drafts if draft.name in chosen] or drafts


def choose_baseline(drafts: list[Draft], flag: str | None, mistakes: Mistakes) -> str:
    flagged = [] if flag is None else called(drafts, flag, "--baseline", mistakes)
    written = [draft for draft in drafts if draft.is_called(draft.job.baseline)]
    return (flagged or written or drafts)[0].name


def called(drafts: list[Draft], name: str, flag: str, mistakes: Mistakes) -> list[Draft]:
    """Returns the targets that a flag names. If there is none, adds a mistake."""
    found = [draft for draft in drafts if draft.is_called(name)]
    if not found:
        is_target(name, [draft.name for draft in drafts], (flag,), mistakes)
    return found


def is_target(name: str, names: Collection[str], where: Where, mistakes: Mistakes) -> bool:
    """True if `name` is one of `names`. If not, adds a mistake at `where`."""
    if name in names:
        return True
    if not mistakes.was_dropped_whole("targets", name):
        hint = suggest(name, names, f"; there are {', '.join(map(quote, names))}")
        label = "baseline: " if where == ("baseline",) else ""
        mistakes.add(where, f"{label}no target is named {quote(name)}{hint}")
    return False


def fields_of(model: type[Job | Target], settings: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the settings that are not None and that `model` has a field for."""
    names = {field.name for field in dataclasses.fields(model)}
    return {name: value for name, value in settings.items() if name in names and value is not None}


def resolve_target(
    draft: Draft, flags: Mapping[str, Any], folder: Path, mistakes: Mistakes
) -> Target:
    """Builds a `Target`. `flags` are settings from the command line, which win over the file's."""
    settings = {**draft.settings(), **flags, "name": draft.name, "device": draft.device}
    for layer, where in draft.layers():
        if layer.host and layer.cloud:
            mistakes.add((*where, "cloud"), "cloud: it cannot go with `host`; keep one")
    if "host" in flags:
        settings.pop("cloud", None)
    if python := settings.get("python"):
        if values.PYTHON_VERSION.fullmatch(python):
            settings["python_version"] = python
        else:
            settings["python_path"] = _find_interpreter(
                python, folder, draft.where("python"), mistakes
            )
    if _requirements_are_environment(settings, folder):
        settings["environment"] = settings.pop("requirements")
    if "requirements" in settings:
        where = draft.where("requirements")
        settings["requirements"] = resolve_requirements(
            settings["requirements"], folder, where, mistakes
        )
    if (program := settings.get("command", [""])[0]).lower().endswith(".ipynb"):
        needed = notebook_requirements(folder / program, draft.where("command"), mistakes)
        settings["requirements"] = (*settings.get("requirements", ()), *needed)
    fixed = {name: each for name, each in draft.setting_texts().items() if "${" not in each[0]}
    settings["settings"] = parse_settings(fixed, mistakes)
    target = Target(**fields_of(Target, settings))
    engine_key = "--engine" if "engine" in flags else "engine:"
    _check_combination(target, draft, engine_key, mistakes)
    target = resolve_environment(target, folder, draft.where("environment"), engine_key, mistakes)
    if target.is_remote:
        key = "host" if target.host else "cloud"
        where = ("--host",) if key in flags else draft.where(key)
        _check_remote(target, where, engine_key, mistakes)
        return dataclasses.replace(target, engine="docker")
    if target.python_path and target.engine == "auto":
        return dataclasses.replace(target, engine="process")
    return target


def parse_settings(
    texts: Mapping[str, tuple[str, Where]], mistakes: Mistakes
) -> dict[str, SettingValue]:
    """Returns the values of the key `settings`. Each bad one is left out, and is a mistake."""
    parsed = {}
    for name, (text, where) in texts.items():
        try:
            parsed[name] = SETTINGS[name].parse(text.strip())
        except ValueError as error:
            mistakes.add(where, f"settings.{name}: {error}")
    return parsed


def _requirements_are_environment(settings: Mapping[str, Any], folder: Path) -> bool:
    """True if `requirements` is the project's own file, with a line such as `-e .`."""
    file = settings.get("requirements")
    is_free = settings.get("environment") in (None, "auto") and not settings.get("image")
    if not (is_free and isinstance(file, str)):
        return False
    return kind_of(Path(file)) == "requirements" and names_local_paths(absolute_path(file, folder))


def _find_interpreter(text: str, folder: Path, where: Where, mistakes: Mistakes) -> Path:
    path = absolute_path(text, folder)
    if os.path.isdir(path):
        inside = os.path.join(text, "bin", "python")
        mistakes.add(where, f"python: {path} is a folder; name the program, as in {quote(inside)}")
    elif not os.path.exists(path):
        version = re.fullmatch(r"py(?:thon)? ?([0-9]\.[0-9.]+)", text, re.IGNORECASE)
        hint = f" (for a version, write `python: {version[1]}`)" if version else ""
        mistakes.add(where, f"python: {why_missing(path)}{hint}")
    elif not os.access(path, os.X_OK):
        mistakes.add(where, f"python: {path} is not executable")
    return path


def _check_remote(target: Target, where: Where, engine_key: str, mistakes: Mistakes) -> None:
    label = "" if where == ("--host",) else f"{where[-1]}: "
    conflict = f"{label}another machine runs the job in a container, so it cannot go with"
    if target.engine == "process":
        mistakes.add(where, f"{conflict} `{engine_key} process`")
    elif target.python_path and target.engine == "auto":
        mistakes.add(
            where, f"{conflict} an interpreter's path; give `python` a version such as 3.11"
        )


def _check_combination(target: Target, draft: Draft, engine_key: str, mistakes: Mistakes) -> None:
    if target.image and target.engine == "process":
        mistakes.add(
            draft.where("image"),
            f"image: it needs a container, so it cannot go with `{engine_key} process`",
        )
    if target.image and (target.python_path or target.python_version):
        mistakes.add(
            draft.where("python"),
            "python: it cannot go with `image`, which brings its own Python; "
            "remove one, or set it to null in the target",
        )
    elif target.python_path and target.engine == "docker":
        mistakes.add(
            draft.where("python"),
            f"python: a container cannot use this machine's interpreter, so a path cannot go with "
            f"`{engine_key} docker`; give a version such as 3.11, or use the process engine",
        )
