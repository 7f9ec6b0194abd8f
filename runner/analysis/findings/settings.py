"""Were the job's settings applied, and is the device all that differs from the baseline?"""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.analysis import wording
from runner.analysis.model.values import Finding
from runner.analysis.runs.ignored import Ignored, differ_only_in_ignored, ignored_settings
from runner.analysis.runs.target_case import Case, TargetCase
from runner.frameworks import BACKEND_VARIABLE


@dataclass(frozen=True)
class _Difference:
    setting: str
    baseline: object
    target: object
    asked: bool
    """True if the job file asked for this difference."""
    remedy: str


def setting_ignored(target: TargetCase, case: Case) -> Finding | None:
    if not (ignored := ignored_settings(target)):
        return None
    alike = [other.name for other in case.targets if differ_only_in_ignored(target, other)]
    outcome = "That setting does not explain any difference in time."
    if alike:
        outcome = f"It is otherwise the same as {wording.listing(alike)}, so no speedup is given."
    asked = "; and for ".join(_describe(name, setting) for name, setting in ignored.items())
    return Finding(
        "setting-ignored",
        "warning",
        {"settings": {name: _evidence(each) for name, each in ignored.items()}, "same_as": alike},
        f"{target.label} asked for {asked}. {outcome}",
        ("" if all(each.reason for each in ignored.values()) else "The job's log may say why. ")
        + "Make the choice in the script, and pass it in with `params`.",
    )


def _evidence(setting: Ignored) -> dict[str, object]:
    reason = {"reason": setting.reason} if setting.reason else {}
    return {"asked": setting.asked, "observed": setting.observed, **reason}


def _describe(name: str, setting: Ignored) -> str:
    asked = f"`{name}: {str(setting.asked).lower()}`"
    if setting.reason:
        return f"{asked}, but {setting.reason}"
    if setting.observed is None:
        return f"{asked}, but nothing shows that it was applied"
    return f"{asked}, but trained with {name} {wording.setting(setting.observed)}"


def settings_differ(target: TargetCase, case: Case) -> Finding | None:
    if (base := case.compared_with(target)) is None:
        return None
    candidates = [d for part in (_code, _software, _numerics) for d in part(base, target)]
    found = [d for d in candidates if None not in (d.baseline, d.target) and d.baseline != d.target]
    if not found:
        return None
    unasked = [difference for difference in found if not difference.asked]
    listed = wording.listing(
        f"{d.setting} ({wording.setting(d.target)} on {target.label}, "
        f"{wording.setting(d.baseline)} on {base.label})"
        for d in unasked or found
    )
    return Finding(
        "settings-differ",
        "warning" if unasked else "advice",
        {d.setting: {"baseline": d.baseline, "target": d.target, "asked": d.asked} for d in found},
        f"{target.label} differs from {base.label} in {listed}"
        + (", which the job did not ask for." if unasked else ", as the job asks."),
        " ".join(dict.fromkeys(difference.remedy for difference in unasked)),
    )


def _code(base: TargetCase, target: TargetCase) -> Iterator[_Difference]:
    """Compares the code and params of merged folders. In one folder, they differ only if asked."""
    if base.imported or target.imported or base.merged.manifest is target.merged.manifest:
        return
    remedy = "Run the same code and params on every target."
    hashes = [t.merged.manifest.code_hash for t in (base, target)]
    if hashes[0] != hashes[1]:
        theirs, ours = (code and code[-12:] for code in hashes)
        yield _Difference("code", theirs, ours, False, remedy)
    same_name = base.merged.given_name == target.merged.given_name
    params = [{**t.job_params, **(t.launch.params if same_name else {})} for t in (base, target)]
    for name in {**params[0], **params[1]}:
        theirs, ours = (each.get(name, "unset") for each in params)
        yield _Difference(f"params.{name}", theirs, ours, False, remedy)
    if same_name and params[0] == params[1]:
        theirs, ours = (" ".join(t.launch.command) for t in (base, target))
        yield _Difference("command", theirs, ours, False, remedy)


def _software(base: TargetCase, target: TargetCase) -> Iterator[_Difference]:
    stored = (base.merged.stored, target.merged.stored)
    theirs, ours = ((s.image, s.python, s.requirements, s.environment, s.commit) for s in stored)
    asked = theirs != ours
    remedy = "Give the targets the same image, `python` and `requirements`."
    for name, version in target.versions.items():
        yield _Difference(name, base.versions.get(name), version, asked, remedy)
    chosen = asked or BACKEND_VARIABLE in base.launch.env + target.launch.env
    chosen = chosen or not base.same_job(target)
    yield _Difference("backend", base.settings.backend, target.settings.backend, chosen, remedy)


def _numerics(base: TargetCase, target: TargetCase) -> Iterator[_Difference]:
    theirs, ours = base.settings, target.settings
    # On one kind of device nothing but the script's own arguments can have changed these.
    by_script = not base.same_job(target) and base.used_device == target.used_device

    def is_asked(name: str) -> bool:
        return by_script or base.asked_settings.get(name) != target.asked_settings.get(name)

    # A framework turns TF32 on for the GPUs that have it, and Keras turns XLA on where it sees a
    # GPU. Such defaults are part of what a device gives, so the report lists them under set-up.
    xla_asked = is_asked("compile") or base.merged.stored.xla != target.merged.stored.xla
    if xla_asked or base.used_device == target.used_device:
        remedy = "Set `xla` in the job to make it equal."
        yield _Difference("xla", theirs.xla, ours.xla, xla_asked, remedy)
    if is_asked("tf32"):
        yield _Difference("tf32", theirs.tf32, ours.tf32, True, "")
    yield _Difference(
        "precision",
        theirs.dtype_policy,
        ours.dtype_policy,
        is_asked("autocast") or base.merged.stored.precision != target.merged.stored.precision,
        "Set `precision` in the job to make it equal.",
    )


CHECKS = [setting_ignored, settings_differ]
