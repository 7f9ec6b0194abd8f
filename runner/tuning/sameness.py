"""Judges whether a job still trains the same with other settings, from its `curve` events.

The data is judged first, then the loss. A trial has the seed of one original, so the two start from
the same weights. Their losses may still drift apart, as rounding or the order of the data differs,
but no further than those of two seeds do. The thresholds were set on the small trainings of
`tests/tuning/calibrate.py`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from runner.results.events import Curve, Epoch, SeenBatch
from runner.results.model import Run

Values = NDArray[np.float64]

_MIN_STEPS = 5
_MIN_STEPS_FOR_NOISE = 20
"""With fewer steps than this, a trial passes only if it follows its original closely."""
_PARTS, _MIN_POINTS_IN_PART = 4, 5
_DEVIATIONS = 3.0
"""The gap that is allowed, in standard deviations between seeds."""
# A gap is always allowed if it is a tenth of what the original learned, within these shares of
# the loss. The lower one is the rounding of bfloat16.
_SHARE_OF_LEARNING, _MIN_GAP, _MAX_GAP = 0.1, 2**-8, 0.1
_MAX_HIDDEN_SHARE = 1 / 3
"""No trial passes if the noise could hide the loss of more than this share of what was learned."""
_NEGLIGIBLE_LOSS = 1e-3
"""A share of the first loss. Below it, the ratio of two losses means little."""
_MORE_NOT_FINITE = 0.2
"""Where the original has losses that are not finite, a trial may have this share of steps more."""
_EPOCH_TOLERANCE = 0.01
"""Each loader worker may drop or add a short batch."""
_STEPS_TO_SEE_AN_EPOCH = 2
"""The probe reports an epoch only once the next one has begun."""
_MIN_LOST_SHARE, _COUNT_DEVIATIONS = 0.05, 4.0


@dataclass(frozen=True)
class Sameness:
    outcome: Literal["same", "differs", "unknown"]
    steps: int
    """The number of first steps whose losses were compared."""
    reason: str
    """A clause in plain words, with no capital and no full stop."""


@dataclass(frozen=True)
class _Fit:
    """What one run recorded of one training."""

    repeat: int
    losses: dict[int, float]
    as_logged: bool
    batches: Sequence[SeenBatch]
    first_epoch: Epoch | None

    @property
    def steps(self) -> int:
        return max(self.losses, default=0)


def judge(originals: Sequence[Run], trials: Sequence[Run]) -> Sameness:
    """Compares runs with some settings to runs without them, over the steps that all of them ran.

    The originals should have different seeds, and each trial the `repeat`, and so the seed, of one
    of them. In a job with several trainings, one that differs decides, and else the longest.
    """
    before, after = ([fits for run in runs if (fits := _fits(run))] for runs in (originals, trials))
    if not before or not after:
        return Sameness("unknown", 0, "the probe saw no training steps to compare")
    verdicts = [
        _judge_fit([fits[n] for fits in before], [fits[n] for fits in after])
        for n in range(min(map(len, before + after)))
    ]
    return max(verdicts, key=lambda verdict: (verdict.outcome == "differs", verdict.steps))


def _fits(run: Run) -> list[_Fit]:
    events: dict[int, list[Curve]] = {}
    for event in run.all(Curve):
        events.setdefault(event.fit, []).append(event)
    return [
        _Fit(
            run.started.repeat,
            dict(point for event in curve for point in event.losses),
            curve[0].as_logged,
            [batch for event in curve for batch in event.batches],
            next((epoch for epoch in run.all(Epoch) if epoch.fit == fit), None),
        )
        for fit, curve in events.items()
    ]


def _judge_fit(originals: list[_Fit], trials: list[_Fit]) -> Sameness:
    verdict = _judge_losses(originals, trials)
    for trial in trials:
        if fault := _other_epoch(originals, trial) or _repeated_samples(originals, trial):
            return Sameness("differs", verdict.steps, fault)
    return verdict


def _other_epoch(originals: list[_Fit], trial: _Fit) -> str | None:
    """Says how the trial's first epoch is longer or shorter than the originals', if it is."""
    epochs = [fit.first_epoch for fit in originals if fit.first_epoch]
    if trial.first_epoch is None:
        steps = max((epoch.steps or math.inf for epoch in epochs), default=math.inf)
        if trial.steps > 1.5 * steps + 1:  # Short batches add a few steps, and duplicates double.
            return (
                f"its first epoch goes on after {trial.steps:,} steps, "
                f"where the original's has {steps:,}"
            )
        return None
    if not epochs:
        steps, least = trial.first_epoch.steps or math.inf, min(fit.steps for fit in originals)
        if least > 1.1 * steps + _STEPS_TO_SEE_AN_EPOCH:
            return f"an epoch has {steps:,} steps, where the original's has at least {least:,}"
        return None
    for unit in ("samples", "steps"):
        count, *usual = (getattr(epoch, unit) for epoch in (trial.first_epoch, *epochs))
        if count and all(usual):
            slack = 2 * (max(usual) - min(usual)) + _EPOCH_TOLERANCE * max(usual)
            if min(usual) - slack <= count <= max(usual) + slack:
                return None
            return f"an epoch has {count:,} {unit}, where the original's has {usual[0]:,}"
    return None


def _repeated_samples(originals: list[_Fit], trial: _Fit) -> str | None:
    """Says so if, at any point, the trial had seen clearly fewer different samples or batches.

    Only the counts are compared, so the order of the data and its random changes do not matter.
    Each array is counted alone: where images are augmented, the labels still show a repeated batch.
    """
    fits = (trial, *originals)
    arrays = min((len(batch.new_rows) for fit in fits for batch in fit.batches), default=0)
    if not all(fit.batches for fit in fits):
        return None
    for unit in ("samples", "batches"):
        for array in range(arrays):
            (seen, different), *others = (_counts(fit, array, unit) for fit in fits)
            usual = np.min([np.interp(seen, x, y, right=0) for x, y in others], axis=0)
            # The number of repeats by chance is about Poisson, and so is that of rare samples.
            by_chance = _COUNT_DEVIATIONS * np.sqrt(np.minimum(usual, seen - usual) + 1)
            is_clear = usual - different > np.maximum(by_chance, _MIN_LOST_SHARE * usual)
            if is_clear.any():
                at = np.argmax(np.where(is_clear, usual - different, 0))
                return (
                    f"it repeats its data: {different[at]:,.0f} of its first {seen[at]:,.0f} "
                    f"{unit} were different, against {usual[at]:,.0f} in the original"
                )
    return None


def _counts(fit: _Fit, array: int, unit: str) -> Values:
    """Returns the number seen and the number of different ones, after each batch."""
    each = [
        (batch.rows, batch.new_rows[array]) if unit == "samples" else (1, batch.is_new[array])
        for batch in fit.batches
    ]
    return np.cumsum([(0, 0), *each], axis=0, dtype=float).T


def _judge_losses(originals: list[_Fit], trials: list[_Fit]) -> Sameness:
    fits = originals + trials
    if not all(fit.losses for fit in fits):
        return Sameness("unknown", 0, "the probe cannot see this job's loss")
    # A faster run gets further than the originals. A loss that is not finite counts there too.
    usual = max(map(_share_not_finite, originals))
    for trial in trials:
        if _share_not_finite(trial) > (usual and usual + _MORE_NOT_FINITE):
            step = min(step for step, loss in trial.losses.items() if not math.isfinite(loss))
            return Sameness("differs", step, f"its loss was not finite by step {step:,}")
    # A run with very few steps is left out if others have more, as it would cut them all short.
    enough = min(
        _MIN_STEPS_FOR_NOISE, *(max(f.steps for f in each) for each in (originals, trials))
    )
    originals, trials = ([f for f in each if f.steps >= enough] for each in (originals, trials))
    fits = originals + trials
    ends = np.array(sorted(set.intersection(*(set(fit.losses) for fit in fits))), dtype=int)
    losses = np.array([list(_losses_at(fit, ends.tolist())) for fit in fits])
    is_usable = np.isfinite(losses).all(axis=0)
    losses, ends = losses[:, is_usable], ends[is_usable]
    steps = int(ends.max(initial=0))
    if steps < _MIN_STEPS and usual:
        return Sameness("unknown", steps, "the original's own loss is not finite")
    if steps < _MIN_STEPS:
        return _too_few(steps)
    if all(len(set(fit.losses.values())) == 1 < len(fit.losses) for fit in fits):
        return Sameness("unknown", steps, "the loss that the probe sees never changes")
    return _compare(originals, trials, losses, ends)


def _share_not_finite(fit: _Fit) -> float:
    return 1 - float(np.isfinite(list(fit.losses.values())).mean())


def _losses_at(fit: _Fit, ends: list[int]) -> Iterator[float]:
    """Yields the mean loss from each of these steps to the next, as runs may log at other steps."""
    points = iter(sorted(fit.losses.items()))
    step = 0
    for begin, end in pairwise([0, *ends]):
        total = 0.0
        while step < end:
            previous, (step, loss) = step, next(points)
            total += loss * (step - previous)
        yield fit.losses[end] if fit.as_logged else total / (end - begin)


def _compare(
    originals: list[_Fit], trials: list[_Fit], losses: Values, ends: NDArray[np.int_]
) -> Sameness:
    """Compares each quarter of the steps. `losses` has a row for each fit, the originals first."""
    steps, scaled = int(ends[-1]), _on_relative_scale(losses, len(originals))
    before, after = scaled[: len(originals)], scaled[len(originals) :]
    repeats = np.array([fit.repeat for fit in originals])
    twins = [repeats == fit.repeat if fit.repeat in repeats else repeats >= 0 for fit in trials]
    gap = after.mean(axis=0) - np.mean([before[twin].mean(axis=0) for twin in twins], axis=0)
    parts = np.array_split(np.arange(len(ends)), _part_count(len(ends)))
    gaps = np.array([abs(gap[part].mean()) for part in parts])
    learned = abs(before[:, : max(1, len(ends) // 20)].mean() - before[:, parts[-1]].mean())
    small = np.clip(_SHARE_OF_LEARNING * learned, _MIN_GAP, _MAX_GAP)
    if np.abs(gap).mean() <= small and gaps.max() <= small:
        return Sameness("same", steps, f"its loss follows the original's for {steps:,} steps")
    if steps < _MIN_STEPS_FOR_NOISE or len(ends) < _MIN_POINTS_IN_PART:
        return _too_few(steps)

    allowed = small + _DEVIATIONS * _deviations(before, gap, parts)
    if (gaps > allowed).any():
        part = parts[np.flatnonzero(gaps > allowed)[-1]]
        first = ends[part[0] - 1] + 1 if part[0] else 1
        usual = np.mean([losses[: len(originals)][twin][:, part].mean() for twin in twins])
        return Sameness(
            "differs",
            steps,
            f"its loss in steps {first:,} to {ends[part[-1]]:,} is "
            f"{losses[len(originals) :, part].mean():.3g}, where the original's is {usual:.3g}",
        )
    largest = gaps[-1] + _DEVIATIONS * _standard_error(gap[parts[-1]])
    if largest > max(_MAX_HIDDEN_SHARE * learned, 2 * small):
        reason = f"the loss is too noisy, or falls too little in {steps:,} steps, to show a change"
        return Sameness("unknown", steps, reason)
    reason = f"its loss is as near the original's as chance allows, for {steps:,} steps"
    return Sameness("same", steps, reason)


def _part_count(points: int) -> int:
    return max(1, min(_PARTS, points // _MIN_POINTS_IN_PART))


def _on_relative_scale(losses: Values, originals: int) -> Values:
    """Returns values in which a difference of 0.01 is about 1% of the loss."""
    usual = losses[:originals]
    if usual.min() >= 0 and (start := usual[:, 0].mean()) > 0:
        return np.asarray(np.log(np.maximum(losses, 0) + _NEGLIGIBLE_LOSS * start))
    return losses / (float(np.abs(usual).mean()) or 1.0)


def _deviations(before: Values, gap: Values, parts: list[NDArray[np.int_]]) -> Values:
    """Returns for each part how far its mean loss varies by chance.

    That is the spread between seeds. A script may fix its own seed, so it is at least the error
    that the noise from step to step leaves in the mean gap. Either may be small by luck in one
    part, so each is at least its mean over all parts.
    """
    means = np.array([before[:, part].mean(axis=1) for part in parts])
    between_seeds = means.var(axis=1, ddof=1) if len(before) > 1 else np.zeros(len(parts))
    between_steps = np.array([_standard_error(gap[part]) ** 2 for part in parts])
    variances = [np.maximum(each, each.mean()) for each in (between_seeds, between_steps)]
    return np.asarray(np.sqrt(np.maximum(*variances)))


def _standard_error(values: Values) -> float:
    """Uses the differences of neighbours, so that a trend does not count as noise."""
    return math.sqrt(np.mean(np.diff(values) ** 2) / 2 / len(values))


def _too_few(steps: int) -> Sameness:
    return Sameness("unknown", steps, f"too few steps ran to compare the loss ({steps:,})")
