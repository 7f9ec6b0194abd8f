"""Is the device the only thing that differs between a target and the baseline?"""

from collections.abc import Iterator
from dataclasses import dataclass

from runner.analysis import wording
from runner.analysis.findings.context import Check, Context
from runner.analysis.model.values import Finding
from runner.analysis.runs.side import Side


@dataclass(frozen=True)
class _Difference:
    setting: str
    baseline: object
    target: object
    asked: bool
    """The job file set it so."""
    remedy: str


def settings_differ(side: Side, context: Context) -> Finding | None:
    if (base := context.compared_with(side)) is None:
        return None
    candidates = (*_merged(base, side), *_software(base, side), *_numerics(base, side))
    found = [d for d in candidates if None not in (d.baseline, d.target) and d.baseline != d.target]
    if not found:
        return None
    unasked = [difference for difference in found if not difference.asked]
    listed = wording.listing(
        f"{d.setting} ({wording.setting(d.target)} against {wording.setting(d.baseline)})"
        for d in unasked or found
    )
    return Finding(
        "settings-differ",
        "warning" if unasked else "advice",
        side.name,
        {d.setting: {"baseline": d.baseline, "target": d.target, "asked": d.asked} for d in found},
        f"{side.label} differs from {base.label} in {listed}"
        + (", which the job did not ask for." if unasked else ", as the job asks."),
        " ".join(dict.fromkeys(difference.remedy for difference in unasked)),
    )


def _merged(base: Side, side: Side) -> Iterator[_Difference]:
    """Within one folder these are equal, or differ because the job file says so."""
    if base.imported or side.imported or base.pool.manifest is side.pool.manifest:
        return
    remedy = "Run the same code and params on every target."
    hashes = [s.pool.manifest.code_hash for s in (base, side)]
    if hashes[0] != hashes[1]:
        theirs, ours = (code and code[-12:] for code in hashes)
        yield _Difference("code", theirs, ours, False, remedy)
    namesakes = base.pool.own_name == side.pool.own_name
    params = [{**s.job_params, **(s.launch.params if namesakes else {})} for s in (base, side)]
    for name in {**params[0], **params[1]}:
        theirs, ours = (each.get(name, "unset") for each in params)
        yield _Difference(f"params.{name}", theirs, ours, False, remedy)
    if namesakes and params[0] == params[1]:
        theirs, ours = (" ".join(s.launch.command) for s in (base, side))
        yield _Difference("command", theirs, ours, False, remedy)


def _software(base: Side, side: Side) -> Iterator[_Difference]:
    stored = [(s.image, s.python, s.requirements) for s in (base.pool.stored, side.pool.stored)]
    asked = stored[0] != stored[1]
    remedy = "Give the targets the same image, `python` and `requirements`."
    for name, version in side.versions.items():
        yield _Difference(name, base.versions.get(name), version, asked, remedy)
    chosen = asked or "KERAS_BACKEND" in base.launch.env + side.launch.env
    chosen = chosen or not base.same_job(side)
    yield _Difference("backend", base.settings.backend, side.settings.backend, chosen, remedy)


def _numerics(base: Side, side: Side) -> Iterator[_Difference]:
    theirs, ours = base.settings, side.settings
    # On one kind of device nothing but the script's own arguments can have changed these.
    by_script = not base.same_job(side) and base.used == side.used
    yield _Difference(
        "xla",
        theirs.xla,
        ours.xla,
        by_script or base.pool.stored.xla != side.pool.stored.xla,
        "Keras turns XLA on only where it sees a GPU: set `xla` in the job to make it equal.",
    )
    yield _Difference(
        "tf32",
        theirs.tf32,
        ours.tf32,
        by_script,
        "TF32 trades digits for speed on newer GPUs: turn it off in the script for full float32.",
    )
    yield _Difference(
        "precision",
        theirs.dtype_policy,
        ours.dtype_policy,
        by_script or base.pool.stored.precision != side.pool.stored.precision,
        "Set `precision` in the job to make it equal.",
    )


CHECKS: list[Check] = [settings_differ]
