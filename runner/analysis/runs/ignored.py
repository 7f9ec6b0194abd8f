"""Compares the settings that the job asked for with those that the probe saw in use."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from runner.analysis.runs.target_case import TargetCase
from runner.results.events import Settings


@dataclass(frozen=True)
class _Setting:
    observe: Callable[[Settings], object]
    proof: Mapping[object, Collection[object]]
    """For each value that a job can ask for, the observed values that show it was applied."""


_SETTINGS = {
    "precision": _Setting(
        lambda used: used.dtype_policy,
        {"float": ["float32"], "double": ["float64"], "mixed": ["mixed_float16", "mixed_bfloat16"]},
    ),
    "xla": _Setting(lambda used: used.xla, {True: [True], False: [False]}),
}


@dataclass(frozen=True)
class Ignored:
    asked: object
    observed: object
    """None if the probe did not see which value was in use."""


def ignored_settings(target: TargetCase) -> dict[str, Ignored]:
    """Returns the settings that some finished run did not apply, or was not seen to apply."""
    found = {}
    for run in target.ok:
        used = run.stored.last(Settings) or Settings()
        for name, setting in _SETTINGS.items():
            asked, observed = _asked(target, name), setting.observe(used)
            if asked is not None and observed not in setting.proof.get(asked, ()):
                found[name] = Ignored(asked, observed)
    return found


def differ_only_in_ignored(one: TargetCase, other: TargetCase) -> bool:
    """True if the targets were meant to differ in settings alone, and those were all ignored."""
    differing = {name for name in _SETTINGS if _asked(one, name) != _asked(other, name)}
    if not differing or differing - {*ignored_settings(one), *ignored_settings(other)}:
        return False
    return _other_conditions(one) == _other_conditions(other)


def _asked(target: TargetCase, name: str) -> object:
    return getattr(target.merged.stored, name)


def _other_conditions(target: TargetCase) -> tuple[object, ...]:
    """Returns all else that is stored and can change a target's speed."""
    # The hardware in use stands for `device`, since `auto` can mean the same as `cpu` or `0`.
    keys = target.merged.stored.model_dump(exclude={*_SETTINGS, "device", "price_per_hour"})
    hardware = (target.merged.machines, target.gpus)
    software = (target.merged.manifest.code_hash, target.settings.backend, target.settings.threads)
    return keys, target.launch, hardware, software
