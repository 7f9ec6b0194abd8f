"""The sentences that say which target wins where along a sweep."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from runner.analysis.model.values import CaseReport, Contest, Crossover
from runner.analysis.text import money
from runner.analysis.text.verdict import ONLY_WALL_TIME, in_training_alone, speedup_sentences
from runner.analysis.wording import assignments, listing

MAX_SENTENCES = 4  # A choice, to keep the verdict short. The tables show the rest.


def sweep_verdict(
    cases: Sequence[CaseReport], crossovers: Sequence[Crossover], baseline: str
) -> Iterator[str]:
    labels = {name: target.label for case in cases for name, target in case.targets.items()}
    if any(case.cheapest for case in cases):
        wins = _wins(cases, "cheapest")
        choices = [f"{name} {_where(won, cases)}" for name, won in wins.items()]
        clause = money.steady_clause(*(case.cheapest for case in cases))
        advice = f"To pay least, rent {'; '.join(choices)}{clause}."
        if not wins:
            advice = "No target is clearly the cheapest in any case."
        yield " ".join([advice, *money.price_caveats(next(c for c in cases if c.cheapest))])
    if not any(case.fastest for case in cases):
        yield "No case has a speedup."
        return
    wins = _wins(cases, "fastest")
    claims = [f"{labels[name]} is the fastest {_where(won, cases)}" for name, won in wins.items()]
    yield f"{'; '.join(claims)}." if wins else _no_winner(cases)
    changes = [change for change in crossovers if change.of == "fastest"]
    for change in changes[:MAX_SENTENCES]:
        yield (
            f"The winner changes from {labels[change.winner_before]} to "
            f"{labels[change.winner_after]} between {change.param}={change.before} and "
            f"{change.after}{f', with {assignments(change.fixed)}' if change.fixed else ''}."
        )
    if len(changes) > MAX_SENTENCES:
        yield f"It changes in {len(changes)} places in all."
    yield from _by_chance(cases)
    yield from money.left_out(*(case.fastest for case in cases))
    if any(case.fastest and case.fastest.by_sample for case in cases):
        yield "Where the targets' batches differ, they are ranked by the time for each sample."
    yield from _widest_gap(cases, baseline)
    if any(money.only_wall_time(case, *case.targets) for case in cases):
        yield ONLY_WALL_TIME
    yield from _break_evens(cases, baseline)


def _by_chance(cases: Sequence[CaseReport]) -> Iterator[str]:
    """Explains why a ratio that stands out in the tables may name no winner."""
    ratios = [ratio for case in cases for s in case.speedups.values() if (ratio := s.main)]
    doubted = [ratio for ratio in ratios if ratio.may_be(1) and not ratio.holds(1)]
    if doubted:
        yield (
            f"{len(doubted)} of the {len(ratios)} speedups may differ from 1 by chance alone, "
            "because so many are compared. More repeats would tell."
        )


def _break_evens(cases: Sequence[CaseReport], baseline: str) -> Iterator[str]:
    """Yields a sentence on price and one on length for each target, covering all its cases."""
    limits: dict[str, list[str]] = defaultdict(list)
    starts: dict[str, list[str]] = defaultdict(list)
    for case in cases:
        place = f"({assignments(case.sweep) or 'no sweep'})"
        for name in case.speedups:
            if limit := money.price_limit(case, baseline, name):
                unit = "" if limits[name] else f" the price of {baseline}"
                limits[name].append(f"{limit} times{unit} {place}")
            if length := money.winning_length(case, baseline, name):
                starts[name].append(f"from {length} on {place}")
    for name in list(limits)[:MAX_SENTENCES]:
        yield f"{name} is worth it at up to {listing(limits[name])}."
    for name in list(starts)[:MAX_SENTENCES]:
        yield f"{name} starts slower but runs faster: it wins {listing(starts[name])}."


def _no_winner(cases: Sequence[CaseReport]) -> str:
    leaders = set(map(_two_leaders, cases))
    if len(leaders) == 1 and (pair := leaders.pop()):
        return f"{listing(pair)} lead in every case, with no clear difference between them."
    return "No target is clearly the fastest in any case."


def _two_leaders(case: CaseReport) -> tuple[str, ...]:
    """Returns the labels of the two fastest, or nothing if no target differs from the baseline."""
    if case.fastest is None or not _clear_gaps(case):
        return ()
    pair = (case.fastest.target, case.fastest.runner_up)
    return tuple(target.label for name, target in case.targets.items() if name in pair)


def _clear_gaps(case: CaseReport) -> dict[str, float]:
    """Returns how many times faster or slower each target is, for those that clearly differ."""
    ratios = ((name, speedup.main) for name, speedup in case.speedups.items())
    return {name: max(r.ratio, 1 / r.ratio) for name, r in ratios if r and not r.may_be(1)}


def _widest_gap(cases: Sequence[CaseReport], baseline: str) -> Iterator[str]:
    """Yields the largest clear speedup of any case, which shows how much winning is worth."""
    gaps = [(gap, case, name) for case in cases for name, gap in _clear_gaps(case).items()]
    if gaps:
        _, case, name = max(gaps, key=lambda gap: gap[0])
        first, *rest = speedup_sentences(case, baseline, name)
        yield f"The widest gap is at {assignments(case.sweep) or 'no sweep'}, where {first}."
        yield from rest
        return
    # Start-up, which no device shortens, may be what hides a gap in a short job.
    hidden = [
        (max(train.ratio, 1 / train.ratio), case, name)
        for case in cases
        for name, speedup in case.speedups.items()
        if (train := speedup.train) and in_training_alone(case, baseline, name)
    ]
    if hidden:
        _, case, name = max(hidden, key=lambda gap: gap[0])
        where = assignments(case.sweep) or "no sweep"
        yield f"In training alone at {where}, {in_training_alone(case, baseline, name)}."


def _wins(cases: Sequence[CaseReport], contest: Contest) -> dict[str, list[CaseReport]]:
    wins = defaultdict(list)
    for case in cases:
        if winner := case.clear_winner(contest):
            wins[winner].append(case)
    return wins


def _where(won: Sequence[CaseReport], cases: Sequence[CaseReport]) -> str:
    if len(won) == len(cases):
        return "in every case"
    params = {tuple(case.sweep) for case in won}
    if len(params) == 1 and len(only := params.pop()) == 1:
        return f"at {only[0]}={listing(case.sweep[only[0]] for case in won)}"
    return f"in {len(won)} of {len(cases)} cases"
