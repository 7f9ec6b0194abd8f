"""Compares the settings that the job asked for with those that the probe saw in use."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from runner.analysis.runs.target_case import TargetCase
from runner.results.events import Settings

_PROOF: Mapping[tuple[str, object], Collection[object]] = {
    ("precision", "float"): ["float32"],
    ("precision", "double"): ["float64"],
    ("precision", "mixed"): ["mixed_float16", "mixed_bfloat16"],
    ("autocast", True): ["bf16", "fp16"],
}
"""The observed values that show that a setting was applied, where they are not the asked one."""


@dataclass(frozen=True)
class Ignored:
    asked: object
    observed: object
    """None if the probe did not see which value was in use."""
    reason: str | None = None


def ignored_settings(target: TargetCase) -> dict[str, Ignored]:
    """Returns the settings that some finished run did not apply, or was not seen to apply."""
    found = {}
    for run in target.ok:
        used = run.stored.last(Settings) or Settings()
        observed = {**used.in_effect, "precision": used.dtype_policy, "xla": used.xla}
        for name, asked in _asked(target).items():
            if observed.get(name) not in _PROOF.get((name, asked), [asked]):
                found[name] = Ignored(asked, observed.get(name), used.not_applied.get(name))
    return found


def differ_only_in_ignored(one: TargetCase, other: TargetCase) -> bool:
    """True if the targets were meant to differ in settings alone, and none made a change."""
    ours, theirs = _asked(one), _asked(other)
    differing = {name for name in {*ours, *theirs} if ours.get(name) != theirs.get(name)}
    if not differing or differing - {*ignored_settings(one), *ignored_settings(other)}:
        return False
    # One of them may have applied its own value of a setting that the other ignored.
    if any(_in_effect_differs(name, one, other) for name in differing):
        return False
    return _other_conditions(one) == _other_conditions(other)


def _in_effect_differs(name: str, *targets: TargetCase) -> bool:
    applied = any(name in t.asked_settings and name not in ignored_settings(t) for t in targets)
    return applied and len({target.settings.in_effect.get(name) for target in targets}) > 1


def _asked(target: TargetCase) -> dict[str, object]:
    stored = target.merged.stored
    asked = {"precision": stored.precision, "xla": stored.xla, **target.asked_settings}
    return {name: value for name, value in asked.items() if value is not None}


def _other_conditions(target: TargetCase) -> tuple[object, ...]:
    """Returns all else that is stored and can change a target's speed."""
    # The hardware in use stands for `device`, since `auto` can mean the same as `cpu` or `0`.
    apart = {"precision", "xla", "settings", "device", "price_per_hour", "currency"}
    keys = target.merged.stored.model_dump(exclude=apart)
    launch = target.launch.model_dump(exclude={"settings"})
    hardware = (target.merged.machines, target.gpus)
    software = (target.merged.manifest.code_hash, target.settings.backend, target.settings.threads)
    return keys, launch, hardware, software
