"""Remarks that say how to read the table of scaling."""

from collections.abc import Iterator, Mapping, Sequence

from runner.analysis import wording
from runner.analysis.model.values import Note, Scaling
from runner.analysis.runs.target_case import TargetCase

_WHOLE_MACHINE = (
    "the price is that of the whole VM, although some of its GPUs were not asked for. "
    "For the cost on a smaller VM, give that one's price with `--price`"
)


def scaling_notes(rows: Sequence[Scaling], targets: Mapping[str, TargetCase]) -> Iterator[Note]:
    """Yields each remark once, for all the targets that it is about."""
    about: dict[str, list[str]] = {}
    for row in rows:
        for remark in _remarks(row):
            about.setdefault(remark, []).append(row.target)
    for name in dict.fromkeys(name for row in rows for name in (row.reference, row.target)):
        if _pays_for_unused_gpus(targets[name]):
            about.setdefault(_WHOLE_MACHINE, []).append(name)
    for remark, names in about.items():
        yield Note(f"scaling: {remark}", names[0], f"On {wording.listing(names)}, {remark}.")


def _remarks(row: Scaling) -> Iterator[str]:
    if row.same_work is None:
        yield (
            "the size of the batch is unknown, so a step may be more work than on "
            f"{row.reference}. No efficiency is given, and the speedup may be too low"
        )
    elif row.fixed_batch is None:
        yield f"no steps were timed, so the efficiency assumes the work of {row.reference}"
    elif row.fixed_batch != "total":
        yield (
            f"a step has a different number of samples than on {row.reference}. The figures "
            "compare samples a second, but the model may need more samples to reach the same loss"
        )


def _pays_for_unused_gpus(target: TargetCase) -> bool:
    is_rent = target.price is not None and target.price == target.facts.price_per_hour
    return is_rent and len(target.gpus) < (target.facts.machine_gpus or 0)
