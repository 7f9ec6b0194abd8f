"""Did the targets do the same work, with the same result?"""

import math
from collections.abc import Sequence
from statistics import fmean, stdev

from runner.analysis import wording
from runner.analysis.model.values import Finding
from runner.analysis.runs import work
from runner.analysis.runs.target_case import Case, TargetCase
from runner.analysis.statistics import average, known, t_quantile
from runner.frameworks import LIBRARIES
from runner.results.events import FitBegin, Model

# Judgements: two losses differ only if their gap exceeds a share of the larger one, a number of
# standard deviations, and a floor (of 1, or of a larger first loss) that excuses losses near zero.
LOSS_SHARE = 0.1
LOSS_SPREADS = 3
LOSS_FLOOR = 0.01
UNSEEDED_QUANTILE = 0.9995  # A two-sided test, with one false alarm in 1,000.
_READ_LOG = "Read the job's log: the script may catch an error, or exit before it trains."
_FIX_EPOCHS = (
    "Make every run train equally long: turn off early stopping, and check that the data does not "
    "run out."
)
_FIX_SAMPLES = (
    "To compare whole runs, train each target on the same number of samples. A larger batch or "
    "more ranks need fewer steps."
)


def no_epochs(target: TargetCase, _: Case) -> Finding | None:
    if target.imported or not target.ok or target.trained:
        return None
    called_fit = any(run.fits or run.stored.all(FitBegin) for run in target.ok)
    if not called_fit and not target.untimed_reasons and any(run.phases for run in target.ok):
        return None
    pattern = target.merged.manifest.epoch_pattern
    remedy = "To time the training, wrap its loop in `runner_probe.epochs`, or set `epoch_pattern`."
    message = f"No epochs or steps were captured from {target.label}"
    if reasons := target.untimed_reasons:
        message = f"The probe cannot tell what a step of {target.label} is ({'; '.join(reasons)})"
    elif called_fit or target.untrained:
        remedy = _READ_LOG
    if pattern and remedy != _READ_LOG:
        remedy = "Check `epoch_pattern` against the job's log: it matched no line."
    return Finding(
        "no-epochs",
        "warning",
        {"runs": len(target.ok), "epoch_pattern": pattern, "untimed": reasons},
        message + ("." if target.untrained else ", so only wall time is compared."),
        remedy,
    )


def trained_nothing(target: TargetCase, _: Case) -> Finding | None:
    if not target.untrained:
        return None
    epochs = [run.epoch_count for run in target.ok]
    idle = sum(not run.trained for run in target.ok)
    return Finding(
        "unequal-work",
        "invalid",
        {"epochs": epochs, "steps": [run.step_count for run in target.ok]},
        f"{target.label} finished no epoch or step in {idle} of "
        f"{wording.count(len(epochs), 'run')}, although the same script trained in other runs.",
        _READ_LOG,
    )


def unequal_work(target: TargetCase, case: Case) -> Finding | None:
    if target.untrained:
        return None
    base = case.compared_with(target)
    evidence, remedy = _work_evidence(target), _FIX_EPOCHS
    if work.repeats_differ(target):
        message = f"The runs of {target.label} did unequal work: {_amount(target)}."
    elif base and not work.repeats_differ(base) and work.targets_differ(base, target):
        # Someone who asks for more data knows it. That a larger batch is more work is easy to miss.
        if work.step_sizes_differ(base.trained + target.trained):
            remedy = _FIX_SAMPLES
        elif not base.same_job(target):
            return None
        evidence |= {f"baseline_{key}": value for key, value in _work_evidence(base).items()}
        message = f"{target.label} did {_amount(target)}, but {base.label} did {_amount(base)}."
    else:
        return None
    message += " Only their pace after warm-up can be compared fairly."
    return Finding("unequal-work", "warning", evidence, message, remedy)


def _work_evidence(target: TargetCase) -> dict[str, object]:
    runs = work.runs_with_known_work(target)
    return {
        "epochs": [run.epoch_count for run in runs],
        "steps": [run.step_count for run in runs],
        "samples": [run.samples for run in runs],
    }


def _amount(target: TargetCase) -> str:
    runs = work.runs_with_known_work(target)
    counts = {
        "epoch": [run.epoch_count for run in runs],
        "step": [run.step_count or 0 for run in runs if run.step_count is not None],
        "sample": [run.samples or 0 for run in runs if run.counted_samples],
    }
    if target.imported and any(counts["epoch"]):
        del counts["step"]  # A log's counter may count samples or steps.
    amounts = [wording.counts(each, noun) for noun, each in counts.items() if any(each)]
    first, *rest = amounts or ["no epoch"]
    return f"{first} ({', '.join(rest)})" if rest else first


def loss_mismatch(target: TargetCase, case: Case) -> Finding | None:
    ours = _final_losses(target)
    evidence: dict[str, object] = {"final_loss": ours}
    base = case.compared_with(target)
    if broken := [loss for loss in ours if not math.isfinite(loss)]:
        message = (
            f"The loss of {target.label} ended at {broken[0]} in {len(broken)} of "
            f"{wording.count(len(ours), 'run')}, so it did not learn."
        )
    elif base and _should_agree(base, target) and _losses_differ(base, target):
        theirs, ours = _paired_losses(base, target)
        evidence = {"final_loss": ours, "baseline_final_loss": theirs}
        message = (
            f"{target.label} ended at a loss of {wording.amount(average(ours))} and {base.label} "
            f"at {wording.amount(average(theirs))}, so they may not have trained the same thing."
        )
    else:
        return None
    remedy = "Check the learning rate and the data, and try `precision: float` on every target."
    return Finding("loss-mismatch", "warning", evidence, message, remedy)


def _final_losses(target: TargetCase) -> list[float]:
    return known(run.final_loss for run in target.ok)


def _paired_losses(*pair: TargetCase) -> list[list[float]]:
    """Returns each target's final losses or, under `--quick`, those of the last shared epoch."""
    if not any(target.projected for target in pair):
        return [_final_losses(target) for target in pair]
    shared = min(len(run.epoch_losses) for target in pair for run in target.ok)
    return [[run.epoch_losses[shared - 1] for run in target.ok if shared] for target in pair]


def _should_agree(one: TargetCase, other: TargetCase) -> bool:
    # A script may choose its model from `env`, whose values are never stored.
    models = [{m.key for run in t.ok for m in run.stored.all(Model)} for t in (one, other)]
    by_env = (one.launch.env or other.launch.env) and models[0] != models[1]
    other_batch = work.step_sizes_differ(one.trained + other.trained)
    return one.same_job(other) and not (by_env or other_batch or work.unequal(one, other))


def _losses_differ(*pair: TargetCase) -> bool:
    finals = _paired_losses(*pair)
    # The cap keeps the squares of a diverged loss finite.
    finals = [[max(-1e100, min(x, 1e100)) for x in own if math.isfinite(x)] for own in finals]
    if not all(finals):
        return False
    means = [fmean(losses) for losses in finals]
    gap, larger = abs(means[0] - means[1]), max(map(abs, means))
    start = min(map(abs, known(run.first_loss for target in pair for run in target.ok)))
    spread = max((stdev(losses) for losses in finals if len(losses) > 1), default=0.0)
    if gap <= max(LOSS_SHARE * larger, LOSS_SPREADS * spread, LOSS_FLOOR * max(1.0, start)):
        return False
    if _same_random_numbers(*pair):
        return True
    if all(len(losses) == 1 for losses in finals):
        # With no seed and no spread, only a target that hardly learned stands out from chance.
        return gap > max(larger, start) / 2
    return gap > _chance_gap(finals, spread)


def _same_random_numbers(one: TargetCase, other: TargetCase) -> bool:
    """True if a seed gives both the same weights. Framework, version and float64 change them."""
    sources = {
        (
            target.merged.manifest.seed,
            target.settings.backend,
            target.settings.dtype_policy == "float64",
            *map(target.versions.get, (*LIBRARIES, target.settings.backend or "tensorflow")),
        )
        for target in (one, other)
    }
    return len(sources) == 1 and one.merged.manifest.seed is not None


def _chance_gap(finals: Sequence[Sequence[float]], spread: float) -> float:
    """Returns the largest gap that chance explains between a few unseeded runs, by Student's t."""
    freedom = sum(len(losses) - 1 for losses in finals)
    error = spread * math.sqrt(sum(1 / len(losses) for losses in finals))
    return t_quantile(freedom, UNSEEDED_QUANTILE) * error


CHECKS = [no_epochs, trained_nothing, unequal_work, loss_mismatch]
