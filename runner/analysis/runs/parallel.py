"""Trainings that run at the same time: the ranks of one launch, and independent ones."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from runner.analysis.runs.training import Fit, sum_if_known
from runner.results.events import Epoch, FitBegin, FitEnd, Steps

# A judgement: a smaller overlap comes from the edges of trainings that follow each other.
MIN_CONCURRENCY = 1.01

Span = tuple[float, float]  # From a start to an end, on the run's clock.


def fold_ranks(fits: Sequence[Fit]) -> list[Fit]:
    """Joins the n-th fit of each rank of a launch into one, with the samples of all of them."""
    seen: Counter[object] = Counter()
    trainings: dict[object, list[Fit]] = defaultdict(list)
    for fit in fits:
        event = _first_event(fit)
        if event is None or event.rank is None:
            trainings[id(fit)].append(fit)
            continue
        origin = event.group, fit.inferred, fit.epochs[0].loop if fit.epochs else None
        trainings[origin, seen[origin, event.rank]].append(fit)
        seen[origin, event.rank] += 1
    return [_folded(ranks) for ranks in trainings.values()]


def _first_event(fit: Fit) -> FitBegin | FitEnd | Epoch | Steps | None:
    return fit.begin or fit.end or next(iter(fit.epochs), None) or next(iter(fit.windows), None)


def _folded(fits: Sequence[Fit]) -> Fit:
    """Returns the fit of the lowest rank, after adding the samples of the others to it.

    That rank usually validates and saves alone, while the others wait for it inside a step.
    """
    events = [event for fit in fits if (event := _first_event(fit))]
    if not events or events[0].rank is None:
        return fits[0]
    ranks = {id(fit): event.rank for fit, event in zip(fits, events, strict=True)}
    first = min(fits, key=lambda fit: (fit.projection is None, ranks[id(fit)]))
    first.ranks = max(len(fits), *(event.ranks or 0 for event in events))
    first.other_ranks = [fit for fit in fits if fit is not first]
    # If a rank sent nothing, as on another machine, the sum of the samples is unknown.
    missing = [None] * (first.ranks - len(fits))
    sizes = [*(fit.samples_per_step for fit in fits), *missing]
    first.samples_per_step = sum(filter(None, sizes)) if all(sizes) else None

    def with_all_samples(index: int, epoch: Epoch) -> Epoch:
        counts = (fit.epochs[index].samples if index < len(fit.epochs) else None for fit in fits)
        return epoch.model_copy(update={"samples": sum_if_known([*counts, *missing])})

    first.epochs = [with_all_samples(index, epoch) for index, epoch in enumerate(first.epochs)]
    return first


def concurrency(fits: Sequence[Fit]) -> float:
    """Returns how many of the fits trained at once, on average over the time that any did."""
    spans = [_spans(fit) for fit in fits] if len(fits) > 1 else []
    on_the_clock = _length(span for own in spans for span in own)
    found = sum(map(_length, spans)) / on_the_clock if on_the_clock else 1.0
    return found if found >= MIN_CONCURRENCY else 1.0


def _spans(fit: Fit) -> list[Span]:
    if fit.begin and fit.end and fit.begin.t is not None and fit.end.t is not None:
        # An unedited loop's end may be sent long after its last step.
        return [(fit.begin.t, min(fit.end.t, fit.begin.t + fit.end.seconds))]
    parts: Sequence[Epoch | Steps] = fit.windows or fit.epochs
    return [(part.t - part.seconds, part.t) for part in parts if part.t is not None]


def _length(spans: Iterable[Span]) -> float:
    """Returns the time that at least one of the spans covers."""
    covered, reached = 0.0, float("-inf")
    for start, end in sorted(spans):
        covered += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return covered
