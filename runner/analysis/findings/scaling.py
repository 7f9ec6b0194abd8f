"""Did every GPU work, and did it pay to have several?"""

from statistics import fmean, median

from runner.analysis import wording
from runner.analysis.figures.scaling import scaling_of
from runner.analysis.findings.advice import input_advice
from runner.analysis.model.values import Finding
from runner.analysis.runs.steps import input_wait_share, time_steps
from runner.analysis.runs.target_case import Case, TargetCase
from runner.analysis.runs.timed_run import TimedRun

# A judgement. In Lambda's public benchmarks, nine models in ten do better on two GPUs.
POOR_EFFICIENCY = 0.7
# Judgements: a rank must lose this share of each step, and this time, to stand out from noise.
STRAGGLER_SHARE = 0.1
STRAGGLER_SECONDS = 0.001
INPUT_WAIT_SHARE = 0.3  # A judgement: from here on, input is the first thing to look at.
_USE_EVERY_GPU = {
    "keras": "Build and compile the model inside `tf.distribute.MirroredStrategy().scope()`",
    "tensorflow": "Build the model inside `tf.distribute.MirroredStrategy().scope()`",
    "jax": "Shard the batches over `jax.devices()`",
    "lightning": "Give the Trainer `devices=-1`",
}
_START_RANKS = (
    "Start a rank for each GPU with `torchrun --nproc-per-node ${gpus}`, "
    "and put each on the GPU that its LOCAL_RANK names"
)


def idle_gpu(target: TargetCase, _: Case) -> Finding | None:
    idle = [gpu for gpu in target.each_gpu if gpu.trained is False]
    if not idle or not target.valid:
        return None
    framework = target.settings.framework or ""
    if framework == "keras" and target.settings.backend in ("jax", "torch"):
        framework = target.settings.backend
    names = wording.listing(f"GPU {gpu.index}" for gpu in idle)
    return Finding(
        "idle-gpu",
        "warning",
        {"gpus": len(target.gpus), "idle_uuids": [gpu.uuid for gpu in idle]},
        f"{target.label} was given {len(target.gpus)} GPUs, but {names} did no training. "
        f"Its times are not what {len(target.gpus)} GPUs can do.",
        f"{_USE_EVERY_GPU.get(framework, _START_RANKS)}. Or ask for fewer GPUs.",
    )


def poor_scaling(target: TargetCase, case: Case) -> Finding | None:
    """Judges the steady pace, since start-up makes any short job seem to scale badly."""
    scaling = scaling_of(target, case.targets, case.baseline.name)
    if not scaling or not scaling.steady or idle_gpu(target, case):
        return None
    efficiency, more_gpus = scaling.steady_efficiency, scaling.gpus / scaling.reference_gpus
    if efficiency is None or efficiency >= POOR_EFFICIENCY:
        return None
    if not scaling.steady.rules_out(POOR_EFFICIENCY * more_gpus):
        return None
    remedy = "Try a larger batch for each GPU, or fewer GPUs: sharing the gradients takes time."
    if straggling_rank(target, case) or (target.input_wait_share or 0) >= INPUT_WAIT_SHARE:
        remedy = "The GPUs wait for data. Load it faster, and give each rank enough cores."
    elif scaling.fixed_batch == "total":
        remedy = "Each GPU gets a smaller part of the same batch. Try a larger batch or fewer GPUs."
    return Finding(
        "poor-scaling",
        "advice",
        {
            "reference": scaling.reference,
            "gpus": scaling.gpus,
            "reference_gpus": scaling.reference_gpus,
            "steady_speedup": scaling.steady.ratio,
            "steady_efficiency": efficiency,
            "fixed_batch": scaling.fixed_batch,
        },
        f"{target.label} has {more_gpus:.3g} times the GPUs of {scaling.reference}, but its "
        f"speedup after warm-up is only {wording.ratio(scaling.steady)}. That is an efficiency of "
        f"{wording.percent(efficiency)}.",
        remedy,
    )


def straggling_rank(target: TargetCase, _: Case) -> Finding | None:
    """Names a rank only from its wait for input. All ranks have the steps of the slowest."""
    found = [_straggler(run) for run in target.ok]
    seen = [each for each in found if each]
    if len(seen) < len(found) or len({rank for rank, *_ in seen}) != 1:
        return None
    rank = seen[0][0]
    own, usual = (fmean(each[at] for each in seen) for at in (1, 2))
    return Finding(
        "straggling-rank",
        "advice",
        {"rank": rank, "input_wait_share": own, "other_input_wait_share": usual},
        f"Rank {rank} of {target.label} holds up the others: it waits for its input "
        f"{wording.percent(own)} of each step, and they wait {wording.percent(usual)} for theirs.",
        f"See whether rank {rank} gets larger samples or a slower disk. "
        + input_advice(target, "DataLoader"),
    )


def _straggler(run: TimedRun) -> tuple[int, float, float] | None:
    """Returns the rank that waits clearly longest, its share of waiting, and the others' median."""
    longest = max(run.stepped, key=lambda own: own.fit.seconds, default=None)
    if longest is None or not longest.step_seconds:
        return None
    shares: dict[int, float] = {}
    for fit in (longest.fit, *longest.fit.other_ranks):
        # Without a loader, the wait is all the time between steps, which may be spent on a barrier.
        if fit.begin and fit.begin.rank is not None and fit.begin.input_kind == "DataLoader":
            share = input_wait_share(time_steps([fit], ()))
            shares |= {} if share is None else {fit.begin.rank: share}
    if len(shares) < max(2, longest.fit.ranks):
        return None
    rank, *others = sorted(shares, key=shares.__getitem__, reverse=True)
    lead = shares[rank] - shares[others[0]]
    if lead < STRAGGLER_SHARE or lead * longest.step_seconds < STRAGGLER_SECONDS:
        return None
    return rank, shares[rank], median(shares[other] for other in others)


CHECKS = [idle_gpu, poor_scaling, straggling_rank]
