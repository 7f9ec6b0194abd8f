"""Works out what more GPUs of one model gain: the speedup, its efficiency and its cost."""

import math
from collections.abc import Iterator, Sequence

from runner.analysis.figures.speedups import speedup_over
from runner.analysis.model.values import FixedBatch, Ratio, Scaling, Speedup
from runner.analysis.runs import work
from runner.analysis.runs.target_case import Pair, TargetCase
from runner.analysis.statistics import average
from runner.results.events import Model

# A judgement: the short last batch of each epoch moves the mean size of a step by less than this.
ALIKE_BATCH = 1.15
# Targets may differ in these keys, since more GPUs often come with another machine.
_MACHINE_KEYS = {
    *("device", "engine", "host", "cloud", "max_hours"),
    *("cpus", "memory_bytes", "price_per_hour", "currency"),
}


def find_scaling(targets: Sequence[TargetCase], baseline: str) -> Iterator[Scaling]:
    for target in targets:
        if found := scaling_of(target, targets, baseline):
            yield found


def scaling_of(target: TargetCase, targets: Sequence[TargetCase], baseline: str) -> Scaling | None:
    """Compares a target with the one that does the same job on the fewest GPUs of that model."""
    smaller = [t for t in targets if len(t.gpus) < len(target.gpus) and _comparable(t, target)]
    if not smaller:
        return None
    reference = min(
        smaller, key=lambda t: (len(t.gpus), not t.same_job(target), t.name != baseline)
    )
    return _scaling((reference, target), speedup_over(reference, target))


def efficiency_over(baseline: TargetCase, target: TargetCase, speedup: Speedup) -> float | None:
    """Returns the speedup over the ratio of the GPU counts, if the two differ in nothing else."""
    if len(baseline.gpus) == len(target.gpus) or not _comparable(baseline, target):
        return None
    return _scaling((baseline, target), speedup).efficiency


def _comparable(one: TargetCase, other: TargetCase) -> bool:
    """True if both train the same model in the same way, on GPUs of the same kind."""
    pair = one, other
    if not all(each.valid and each.gpus and not each.partly_on_cpu_runs for each in pair):
        return False
    if _conditions(one) != _conditions(other):
        return False
    # FSDP gives each rank a part of the model, so the same job may show different models.
    if one.same_job(other):
        return True
    models = [{m.key for run in each.ok for m in run.stored.all(Model)} for each in pair]
    return models[0] == models[1] if all(models) else one.same_program(other)


def _conditions(target: TargetCase) -> tuple[object, ...]:
    keys = target.merged.stored.model_dump(exclude=_MACHINE_KEYS)
    kinds = {gpu.name for gpu in target.gpus}
    return keys, kinds, target.merged.manifest.code_hash, target.settings.dtype_policy


def _scaling(pair: Pair, speedup: Speedup) -> Scaling:
    reference, target = pair
    more_gpus = len(target.gpus) / len(reference.gpus)
    runs = reference.trained + target.trained
    same_work = (
        speedup.basis != "steady"
        and not work.samples_differ(*pair)
        and len({run.epoch_count for run in runs}) < 2
    )
    main, paid = (speedup.main, speedup.overall) if same_work else (speedup.steady,) * 2
    batch = _fixed_batch(pair, more_gpus)
    # Such steps may hold the same samples, or one batch for each GPU. The answers are far apart.
    is_unclear = batch is None and any(run.step_count for run in runs)

    def efficiency(ratio: Ratio | None) -> float | None:
        return ratio.ratio / more_gpus if ratio and not is_unclear else None

    cost_ratio = None
    if paid and reference.price and target.price is not None and not is_unclear:
        cost_ratio = target.price / reference.price / paid.ratio
    return Scaling(
        target=target.name,
        reference=reference.name,
        gpus=len(target.gpus),
        reference_gpus=len(reference.gpus),
        fixed_batch=batch,
        samples_per_step=_step_size(target),
        reference_samples_per_step=_step_size(reference),
        same_work=None if is_unclear else same_work,
        speedup=main,
        efficiency=efficiency(main),
        steady=speedup.steady,
        steady_per=speedup.steady_per,
        steady_efficiency=efficiency(speedup.steady),
        cost_ratio=cost_ratio,
    )


def _step_size(target: TargetCase) -> float | None:
    sizes = [run.step_size for run in target.trained]
    return average(sizes) if all(sizes) else None


def _fixed_batch(pair: Pair, more_gpus: float) -> FixedBatch | None:
    """Tells which batch stayed the same as GPUs were added. Returns None if that is unknown."""
    before, after = map(_step_size, pair)
    if before and after:
        growth = after / before
        errors: dict[FixedBatch, float] = {
            "total": abs(math.log(growth)),
            "per-gpu": abs(math.log(growth / more_gpus)),
        }
        nearest = min(errors, key=errors.__getitem__)
        return nearest if errors[nearest] <= math.log(ALIKE_BATCH) else "neither"
    # An epoch that has fewer steps, in proportion to the GPUs, is the same data in larger steps.
    before, after = (average(epoch.steps for epoch in each.epochs) for each in pair)
    if before and after and abs(math.log(before / after / more_gpus)) <= math.log(ALIKE_BATCH):
        return "per-gpu"
    return None
