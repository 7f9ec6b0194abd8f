"""Why is the job slower than its device allows?"""

from statistics import fmean, median

from runner.analysis import wording
from runner.analysis.findings.advice import advice_for, input_advice
from runner.analysis.model.values import Finding
from runner.analysis.runs.target_case import IDLE_GPU_PERCENT, Case, TargetCase
from runner.analysis.runs.timed_run import TimedRun
from runner.analysis.statistics import average, median_or_none, total
from runner.results.events import Model

# Judgements: input must slow a step by both this factor and this time, to stand out from noise.
INPUT_FACTOR = 1.5
INPUT_SECONDS = 0.001
MAX_WAIT_SHARE = 0.999  # A step takes some time, even if too little to measure beside its wait.
# Judgements: in steps this short, launching kernels takes much of the time. The second is stricter,
# for a GPU whose utilisation is unknown.
SMALL_STEP_SECONDS = 0.005
TINY_STEP_SECONDS = 0.002
# Judgements: more and shorter fits than folds would make, which lose this share outside steps.
MANY_FITS = 20
SHORT_FIT_SECONDS = 1.0
LOST_SHARE = 0.3


def input_bound(target: TargetCase, _: Case) -> Finding | None:
    diagnosed = [
        (real, held, found.input_kind)
        for found in target.diagnoses
        if (real := found.real_step_seconds) and (held := found.held_step_seconds)
    ]
    in_memory = diagnosed and not any(f.inferred for run in target.ok for f in run.fits)
    # For an unedited loop, --diagnose only watches the same waits for a shorter time.
    measured = [] if in_memory else _measured_waits(target)
    slowed = [
        (real, held, kind)
        for real, held, kind in measured or diagnosed
        if real >= max(INPUT_FACTOR * held, held + INPUT_SECONDS)
    ]
    if not slowed:
        return None
    real, held, kind = max(slowed, key=lambda steps: steps[0] / steps[1])
    without = "on a batch held in memory" if in_memory else "without the wait"
    step = "A step" if measured else "In the run of --diagnose, a step"
    # Making a batch takes at least the difference, and no device shortens that.
    device_gain = real / (real - held)
    return Finding(
        "input-bound",
        "advice",
        {
            "input_kind": kind,
            "real_step_seconds": real,
            "held_step_seconds": held,
            "waiting_share": 1 - held / real,
            "most_device_gain": device_gain,
        },
        f"{target.label} waits for data {wording.percent(1 - held / real)} of the time. "
        f"{step} takes {wording.seconds(real)}, and {wording.seconds(held)} {without}. "
        f"Faster input could make it up to {wording.times(real / held)} faster, and a faster "
        f"device at most {wording.times(device_gain)}.",
        input_advice(target, kind),
    )


def _measured_waits(target: TargetCase) -> list[tuple[float, float, str | None]]:
    """Returns the steady step with and without its wait for input, if the timed runs saw that."""
    step, share = average(run.steady_step for run in target.ok), target.input_wait_share
    if not step or share is None:
        return []
    kind = next((found.input_kind for found in target.diagnoses), None)
    return [(step, step * (1 - min(share, MAX_WAIT_SHARE)), kind)]


def _usual_step(run: TimedRun) -> float | None:
    if any(own.fit.windows for own in run.stepped):
        return run.steady_step
    return median_or_none(epoch.median_step_seconds for epoch in run.epochs)


def small_steps(target: TargetCase, case: Case) -> Finding | None:
    step = median_or_none(map(_usual_step, target.ok))
    if target.used_device != "gpu" or step is None or input_bound(target, case):
        return None
    busy = target.gpu_utilisation
    # An idle GPU whose input is known to keep up is running many small kernels, as an RNN does.
    input_keeps_up = any(found.held_step_seconds for found in target.diagnoses)
    if busy is None:
        small = step < TINY_STEP_SECONDS
    else:
        small = busy < IDLE_GPU_PERCENT and (step < SMALL_STEP_SECONDS or input_keeps_up)
    if not small:
        return None
    fits = (own.fit for run in target.ok for own in run.stepped)
    sizes = (fit.batch_size or round((fit.step_size or 0) / fit.ranks) for fit in fits)
    batch_size = next(sizes, 0) or None
    advice = advice_for(target)
    step = average(run.steady_step for run in target.ok) or step  # The figure of the tables.
    return Finding(
        "small-steps",
        "advice",
        {"step_seconds": step, "gpu_utilisation_percent": busy, "batch_size": batch_size},
        f"The steps of {target.label} are too small to fill the GPU: each takes "
        + wording.seconds(step)
        + ("." if busy is None else f", and the GPU is busy {busy:.0f}% of the time."),
        f"Try {advice.batch}{f' than {batch_size}' if batch_size else ''}, or "
        f"{advice.fewer_launches}.",
    )


def fit_in_loop(target: TargetCase, _: Case) -> Finding | None:
    runs = [
        run
        for run in target.ok
        if sum(fit.is_fit_call and not fit.inferred for fit in run.fits) >= MANY_FITS
    ]
    if not runs:
        return None
    call = median(fit.seconds for run in runs for fit in run.fits)
    lost = average(map(_share_between_steps, runs))
    if call >= SHORT_FIT_SECONDS or (lost is not None and lost < LOST_SHARE):
        return None
    calls = fmean(len(run.fits) for run in runs)
    return Finding(
        "fit-in-loop",
        "advice",
        {"fit_calls": calls, "median_fit_seconds": call, "lost_share": lost},
        f"{target.label} calls `fit` {calls:.0f} times, for {wording.seconds(call)} each"
        + ("." if lost is None else f", and loses {wording.percent(lost)} of that between steps."),
        "Call `fit` once on all the data, or use `train_on_batch` in the loop.",
    )


def _share_between_steps(run: TimedRun) -> float | None:
    """Returns the share of fit time outside steps and validation, without the compiling first."""
    seconds = sum(fit.seconds for fit in run.fits[1:])
    epochs = [epoch for fit in run.fits[1:] for epoch in fit.epochs]
    steps = total(epoch.step_seconds for epoch in epochs)
    if steps is None or not seconds:
        return None
    return max(0.0, 1 - (steps + sum(e.validation_seconds or 0 for e in epochs)) / seconds)


def rnn_without_cudnn(target: TargetCase, _: Case) -> Finding | None:
    layers = {
        slow.layer: slow.reason
        for run in target.ok
        for model in run.stored.all(Model)
        for slow in model.rnn_without_cudnn
    }
    if target.used_device != "gpu" or not layers:
        return None
    listed = wording.listing((f"{name} ({reason})" for name, reason in layers.items()), 3)
    return Finding(
        "rnn-without-cudnn",
        "advice",
        {"layers": layers},
        f"On {target.label}, {listed} cannot use the fast cuDNN kernel.",
        "Keep the layer's default activations and bias, with no `recurrent_dropout` or `unroll`.",
    )


CHECKS = [input_bound, small_steps, fit_in_loop, rnn_without_cudnn]
