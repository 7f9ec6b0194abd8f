"""Reads the results of a round as the search and the report need them."""

import math
import re
from collections.abc import Sequence
from statistics import fmean

from runner.analysis.figures.speedups import speedup_over
from runner.analysis.model.values import Ratio
from runner.analysis.runs.ignored import ignored_settings
from runner.analysis.runs.merge import merge
from runner.analysis.runs.target_case import Pair, TargetCase, targets_by_case
from runner.results.events import Curve, FitBegin
from runner.results.model import Results, Run
from runner.tuning.candidates import Diagnosis
from runner.tuning.sameness import Sameness, judge
from runner.tuning.search import Choice, Measured, Objection, changes_arithmetic

# `judge` needs 20 steps to tell a changed loss from chance. In `tests/tuning/calibrate.py`, one
# broken loss passed at 20 steps, and none at 40. Some spare ones allow for noise.
_MIN_STEPS_TO_COMPARE, _STEPS_TO_COMPARE, _SPARE_STEPS = 20, 40, 5
WINDOW_SHARE = 1 / 25  # A judgement: with a longer window, a budget holds too few trials.
_ERROR_LINE = re.compile(r"[\w.]*(Error|Exception)\b")


def targets_in(rounds: Sequence[Results]) -> dict[str, TargetCase]:
    return {target.name: target for target in targets_by_case(merge(rounds), {})[0]}


def measure(
    results: Results, original: Results | None, added: Choice, elapsed_seconds: float
) -> Measured:
    """Reads a round of one run. Unless it is the original's, `original` is a round that is."""
    (target,) = targets_in([results]).values()
    # A run that filled a download cache was made twice, and the next will not be.
    elapsed_seconds -= sum(_wall_seconds(run) for run in results.runs if run.ended.set_aside)
    if fault := fault_of(target, added):
        return Measured(elapsed_seconds, fault=fault[0], reason=fault[1])
    (run,) = target.ok
    seconds = run.wall or run.steady_step
    if original:
        # Read together, both cover the same trainings of a job that has several.
        ((alone,),) = (each.ok for each in targets_in([original]).values())
        before, after = targets_in([original, results]).values()
        ratio, _ = speedup_of((before, after))
        usual = alone.wall or alone.steady_step
        seconds = usual / ratio.ratio if usual and ratio else None
    if not seconds:
        return Measured(elapsed_seconds, fault="failed", reason="its steps could not be timed")
    return Measured(
        elapsed_seconds,
        seconds,
        is_whole_job=bool(run.wall),
        diagnosis=_diagnose(target),
        samples_per_second=run.samples_per_second,
        step_size=run.step_size,
        run=run.stored,
        loss_steps=_loss_steps(run.stored),
    )


def window_to_compare_losses(results: Results, budget_seconds: float) -> float:
    """Returns a window in which enough steps would run, or 0 if no longer one is of use."""
    (target,) = targets_in([results]).values()
    for run in target.ok:
        steps = _loss_steps(run.stored)
        if run.stop and run.steady_step and 0 < steps < _STEPS_TO_COMPARE:
            affordable = WINDOW_SHARE * budget_seconds / run.steady_step
            wanted = min(_STEPS_TO_COMPARE + _SPARE_STEPS, affordable)
            if wanted >= max(steps, _MIN_STEPS_TO_COMPARE) + _SPARE_STEPS:
                return wanted * run.steady_step
    return 0


def fault_of(target: TargetCase, added: Choice) -> Objection | None:
    """Says why the target's runs tell nothing about the added settings, if they do not."""
    for run in target.runs:
        ended = run.stored.ended
        if ended.status == "timeout" or ended.status == "out-of-memory":
            return ended.status, None
        if ended.status != "ok":
            errors = (line.strip() for line in ended.last_lines if _ERROR_LINE.match(line))
            return "failed", [ended.cause, *errors][-1]
    for name, ignored in ignored_settings(target).items():
        if name in added:
            return "ignored", ignored.reason or f"{name} was not seen to take effect"
    return None


def speedup_of(pair: Pair) -> tuple[Ratio | None, bool]:
    """Returns the ratio of the whole job's times and True or, if that is unknown, of the steps'."""
    if not all(target.valid for target in pair):
        return None, False
    speedup = speedup_over(*pair)
    is_whole_job = speedup.basis == "wall" and speedup.wall is not None
    return speedup.wall if is_whole_job else speedup.step, is_whole_job


def break_even_steps(pair: Pair) -> int | None:
    """Returns the steps after which faster steps have made up for a slower start."""
    paces, starts = [], []
    for target in pair:
        runs = [(run, run.steady_step) for run in target.ok if run.steady_step]
        if not runs:
            return None
        paces.append(fmean(step for _, step in runs))
        starts.append(
            fmean(
                _wall_seconds(run.stored) - step * sum(own.fit.steps or 0 for own in run.stepped)
                for run, step in runs
            )
        )
    # A judgement: start-up varies by less than this from run to run.
    is_slower_to_start = starts[1] - starts[0] > 5 and paces[0] > paces[1]
    return (
        math.ceil((starts[1] - starts[0]) / (paces[0] - paces[1])) if is_slower_to_start else None
    )


def objection_to(
    originals: Sequence[Measured], trials: Sequence[Measured], added: Choice
) -> Objection | None:
    before, after = ([each.run for each in runs if each.run] for runs in (originals, trials))
    return objection_in(sameness_of(before, after), added)


def sameness_of(originals: Sequence[Run], trials: Sequence[Run]) -> Sameness:
    """Runs are compared over the steps that all of them ran, so short ones may be left out."""
    sameness = judge(originals, trials)
    if sameness.outcome != "unknown":
        return sameness
    return judge(_longest(originals), _longest(trials))


def _longest(runs: Sequence[Run]) -> list[Run]:
    most = max(map(_loss_steps, runs), default=0)
    return [run for run in runs if 2 * _loss_steps(run) >= most]


def _loss_steps(run: Run) -> int:
    return max((step for curve in run.all(Curve) for step, _ in curve.losses), default=0)


def objection_in(sameness: Sameness, added: Choice) -> Objection | None:
    """Refuses settings that train differently, and those that might without being checked."""
    if sameness.outcome == "differs":
        return "trains-differently", sameness.reason
    if sameness.outcome == "unknown" and changes_arithmetic(added):
        return "unchecked", sameness.reason
    return None


def _wall_seconds(run: Run) -> float:
    return (run.events[-1].t or 0.0) if run.events else 0.0


def _diagnose(target: TargetCase) -> Diagnosis:
    (run,) = target.ok
    fit = run.stored.last(FitBegin) or FitBegin(fit=0)
    return Diagnosis(
        input_kind=fit.input_kind,
        epoch_steps=fit.planned_steps,
        in_effect=target.settings.in_effect,
        framework=target.settings.framework,
        backend=target.settings.backend,
        on_gpu=target.used_device == "gpu",
        cores=target.facts.cores or 1,
        step_seconds=run.steady_step,
        steps=run.step_count if run.wall else None,
        input_wait_share=run.input_wait_share,
        gpu_percent=target.gpu_utilisation,
    )
