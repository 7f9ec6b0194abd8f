"""Did the targets do the same work, with the same result?"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from runner.analysis import wording
from runner.analysis.findings.context import Check, Context
from runner.analysis.model.values import Finding
from runner.analysis.runs import work
from runner.analysis.runs.side import Side
from runner.analysis.statistics import average, t_quantile
from runner.results.events import FitBegin, Model

LOSS_SHARE = 0.1
LOSS_SPREADS = 3
# Of 1, or of the first loss if that is larger: gaps below it are between losses near zero.
LOSS_FLOOR = 0.01
UNSEEDED_QUANTILE = 0.9995
_READ_LOG = "Read the job's log: the script may catch an error, or exit before it trains."


def no_epochs(side: Side, _: Context) -> Finding | None:
    if side.imported or not side.ok or any(run.epoch_count for run in side.ok):
        return None
    called_fit = any(run.fits or run.all(FitBegin) for run in side.ok)
    if not called_fit and any(run.phases for run in side.ok):
        return None
    pattern = side.pool.manifest.epoch_pattern
    remedy = "Wrap a custom loop in `runner_probe.epochs`, or set `epoch_pattern`."
    if called_fit or side.untrained:
        remedy = _READ_LOG
    elif pattern:
        remedy = "Check `epoch_pattern` against the job's log: it matched no line."
    return Finding(
        "no-epochs",
        "warning",
        side.name,
        {"runs": len(side.ok), "epoch_pattern": pattern},
        f"No epochs were captured from {side.label}"
        + ("." if side.untrained else ", so only wall time is compared."),
        remedy,
    )


def trained_nothing(side: Side, _: Context) -> Finding | None:
    if not side.untrained:
        return None
    epochs = [run.epoch_count for run in side.ok]
    return Finding(
        "unequal-work",
        "invalid",
        side.name,
        {"epochs": epochs, "steps": [run.steps for run in side.ok]},
        f"{side.label} finished no epoch in {epochs.count(0)} of "
        f"{wording.count(len(epochs), 'run')}, although the same program did in others.",
        _READ_LOG,
    )


def unequal_work(side: Side, context: Context) -> Finding | None:
    if side.untrained:
        return None
    base = context.compared_with(side)
    evidence = _work(side)
    if work.repeats_differ(side):
        message = f"The runs of {side.label} did unequal work: {_amount(side)}."
    elif base and not work.repeats_differ(base) and work.targets_differ(base, side):
        evidence |= {f"baseline_{key}": value for key, value in _work(base).items()}
        message = f"{side.label} did {_amount(side)}, but {base.label} did {_amount(base)}."
    else:
        return None
    return Finding(
        "unequal-work",
        "warning",
        side.name,
        evidence,
        f"{message} Only the steady pace is a fair comparison.",
        "Fix the number of epochs: turn off early stopping, and see that the data does not "
        "run out.",
    )


def _work(side: Side) -> dict[str, object]:
    runs = work.trained(side)
    return {"epochs": [run.epoch_count for run in runs], "steps": [run.steps for run in runs]}


def _amount(side: Side) -> str:
    runs = work.trained(side)
    epochs = wording.span(run.epoch_count for run in runs)
    steps = [run.steps for run in runs if run.steps is not None and not side.imported]
    text = "1 epoch" if epochs == "1" else f"{epochs} epochs"
    return f"{text} ({wording.span(steps)} steps)" if steps else text


def loss_mismatch(side: Side, context: Context) -> Finding | None:
    ours = _final_losses(side)
    evidence: dict[str, object] = {"final_loss": ours}
    base = context.compared_with(side)
    if broken := [loss for loss in ours if not math.isfinite(loss)]:
        message = (
            f"The loss of {side.label} ended at {broken[0]} in {len(broken)} of "
            f"{wording.count(len(ours), 'run')}, so it did not learn."
        )
    elif base and _should_agree(base, side) and _losses_differ(base, side):
        theirs, ours = _paired_losses(base, side)
        evidence = {"final_loss": ours, "baseline_final_loss": theirs}
        message = (
            f"{side.label} ended at a loss of {wording.amount(average(ours))} and {base.label} "
            f"at {wording.amount(average(theirs))}, so they may not have trained the same thing."
        )
    else:
        return None
    remedy = "Check the learning rate and the data, and try `precision: float` on every target."
    return Finding("loss-mismatch", "warning", side.name, evidence, message, remedy)


def _final_losses(side: Side) -> list[float]:
    return [run.losses[-1] for run in side.ok if run.losses]


def _paired_losses(*pair: Side) -> list[list[float]]:
    """Runs that were stopped are compared at the last epoch that all of them finished."""
    if not any(side.projected for side in pair):
        return [_final_losses(side) for side in pair]
    shared = min(len(run.losses) for side in pair for run in side.ok)
    return [[run.losses[shared - 1] for run in side.ok if shared] for side in pair]


def _should_agree(one: Side, other: Side) -> bool:
    # A script may choose its model from `env`, whose values are never stored.
    models = [{m.key for run in side.ok for m in run.all(Model)} for side in (one, other)]
    by_env = (one.launch.env or other.launch.env) and models[0] != models[1]
    return one.same_job(other) and not by_env and not work.unequal(one, other)


def _losses_differ(*pair: Side) -> bool:
    finals = _paired_losses(*pair)
    # The cap keeps the squares of a diverged loss finite.
    finals = [[max(-1e100, min(x, 1e100)) for x in side if math.isfinite(x)] for side in finals]
    if not all(finals):
        return False
    means = [fmean(side) for side in finals]
    gap, larger = abs(means[0] - means[1]), max(map(abs, means))
    start = min(abs(run.losses[0]) for side in pair for run in side.ok if run.losses)
    spread = max((stdev(side) for side in finals if len(side) > 1), default=0.0)
    if gap <= max(LOSS_SHARE * larger, LOSS_SPREADS * spread, LOSS_FLOOR * max(1.0, start)):
        return False
    if _same_draws(*pair):
        return True
    if all(len(side) == 1 for side in finals):
        # With no seed and no spread, only a side that hardly learned stands out from chance.
        return gap > max(larger, start) / 2
    return gap > _chance_gap(finals, spread)


def _same_draws(one: Side, other: Side) -> bool:
    """One seed gives other weights in another framework, another version of it, or in float64."""
    sources = {
        (
            side.pool.manifest.seed,
            side.settings.backend,
            side.settings.dtype_policy == "float64",
            *map(side.versions.get, ("keras", side.settings.backend or "tensorflow")),
        )
        for side in (one, other)
    }
    return len(sources) == 1 and one.pool.manifest.seed is not None


def _chance_gap(finals: Sequence[Sequence[float]], spread: float) -> float:
    """Student's t: a few unseeded runs often land three of their own spreads apart by chance."""
    freedom = sum(len(side) - 1 for side in finals)
    error = spread * math.sqrt(sum(1 / len(side) for side in finals))
    return t_quantile(freedom, UNSEEDED_QUANTILE) * error


CHECKS: list[Check] = [no_epochs, trained_nothing, unequal_work, loss_mismatch]
