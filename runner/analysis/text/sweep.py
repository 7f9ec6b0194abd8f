"""Answers the question of a sweep: which target wins where or, on one target, which case wins."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from runner.analysis import wording
from runner.analysis.figures.best_case import CaseRanking
from runner.analysis.model.values import Answer, CaseReport, Contest, Crossover
from runner.analysis.text import money, pairs, verdict
from runner.analysis.text.pairs import Pair, why_unusable
from runner.analysis.wording import assignments, listing

MAX_SENTENCES = 4  # A choice, to keep the verdict short. The tables show the rest.
BATCH_CAUTION = (
    "The batch size changes the training itself: check that the model still learns as well."
)


def sweep_answer(
    cases: Sequence[CaseReport],
    crossovers: Sequence[Crossover],
    baseline: str,
    ranking: CaseRanking | None,
    sweeps_batch_size: bool,
) -> Answer:
    """`ranking` holds the cases of one target: the one that is the fastest most often."""
    compared = [pair for case in cases for pair in verdict.pairs_of(case, baseline)]
    found = list(_rent(cases))
    if no_gpu := verdict.no_gpu_tested(cases):
        found += [no_gpu, verdict.FIND_A_GPU]
    if compared:
        first, *rest = _between_targets(cases, crossovers, compared, baseline)
        best_batch = [_best_case(ranking), BATCH_CAUTION] if ranking and sweeps_batch_size else []
        found += [first, *best_batch, *rest]
    elif ranking:
        found += _between_cases(ranking, sweeps_batch_size)
    headline, *support = [*found, *_missing(cases, bool(found))]
    names = [name for case in cases for name in case.targets]
    doubts = verdict.doubts_about(cases, names)
    only_wall = any(money.only_wall_time(case, *case.targets) for case in cases)
    cautions = [verdict.ONLY_WALL_TIME] * only_wall
    if any(target.seconds_per_1000_steps for case in cases for target in case.targets.values()):
        cautions.append(verdict.UNKNOWN_LENGTH)
    if priced := next((case for case in cases if case.cheapest), None):
        cautions += money.price_caveats(priced)
    cautions += [*_by_chance(cases), *money.left_out(*(case.fastest for case in cases))]
    cautions += (caution for pair in compared[:MAX_SENTENCES] for caution in pairs.cautions(pair))
    told = {"no-epochs": only_wall, "gpu-fallback": no_gpu, "price-assumed": priced}
    at = int(support[:1] == [verdict.FIND_A_GPU])
    support[at:at] = verdict.doubt_sentences(doubts)
    return Answer(
        headline,
        verdict.once(support),
        verdict.once(cautions),
        told=frozenset(code for code, said in told.items() if said),
    )


def _rent(cases: Sequence[CaseReport]) -> Iterator[str]:
    if not any(case.cheapest for case in cases):
        return
    choices = [f"{name} {_where(won, cases)}" for name, won in _wins(cases, "cheapest").items()]
    clause = money.steady_clause(*(case.cheapest for case in cases))
    if choices:
        yield f"To pay least, rent {'; '.join(choices)}{clause}."
    else:
        yield "No target is clearly the cheapest in any case."


def _missing(cases: Sequence[CaseReport], has_answer: bool) -> Iterator[str]:
    lacking = [case for case in cases if any(map(why_unusable, case.targets.values()))]
    if not has_answer:
        yield "There is no comparison: too few cases have a time that can be used."
    elif lacking:
        yield f"Results are missing {_where(lacking, cases)}."


def _names(ranking: CaseRanking) -> list[str]:
    return [assignments(dict(case.point)) or "no sweep" for case in ranking.cases]


def _best_case(ranking: CaseRanking) -> str:
    on, (best, second, *_) = f"On {ranking.cases[0].label}", _names(ranking)
    lead = "trains the most samples a second" if ranking.figure == "samples" else "is the fastest"
    if ranking.lead and pairs.direction(ranking.lead):
        return f"{on}, {best} {lead}."
    if ranking.span and pairs.direction(ranking.span):
        return f"{on}, {best} {lead}, but the runs cannot tell it from {second}."
    return f"{on}, no case is clearly faster than another."


def _between_cases(ranking: CaseRanking, sweeps_batch_size: bool) -> Iterator[str]:
    yield _best_case(ranking)
    names, span = _names(ranking), ranking.span

    def figure(index: int) -> str:
        value = ranking.values[index]
        if ranking.figure == "samples":
            return f"{wording.rate(value)} at {names[index]}"
        projected = ranking.cases[index].projected and ranking.figure != "step"
        return f"{wording.marked(wording.seconds(value), projected)} at {names[index]}"

    subject = {
        "samples": "The samples a second are",
        "wall": "The whole job takes",
        "train": "The training takes",
        "step": "A steady step takes",
    }[ranking.figure]
    if span and pairs.direction(span):
        gain = f"{pairs.factor(span)} than the slowest, {names[-1]}{pairs.interval(span, True)}"
        yield f"It is {gain}."
    if sweeps_batch_size:
        yield BATCH_CAUTION
    if ranking.unequal:
        yield "The cases did different amounts of work, and that counts in their times."
    yield f"{subject} {figure(0)} and {figure(-1)}."


def _between_targets(
    cases: Sequence[CaseReport],
    crossovers: Sequence[Crossover],
    compared: Sequence[Pair],
    baseline: str,
) -> Iterator[str]:
    labels = {name: target.label for case in cases for name, target in case.targets.items()}
    wins = _wins(cases, "fastest")
    claims = [f"{labels[name]} is the fastest {_where(won, cases)}" for name, won in wins.items()]
    yield f"{'; '.join(claims)}." if wins else _no_winner(cases)
    yield from _widest_gap(compared)
    changes = [change for change in crossovers if change.of == "fastest"]
    for change in changes[:MAX_SENTENCES]:
        yield (
            f"The winner changes from {labels[change.winner_before]} to "
            f"{labels[change.winner_after]} between {change.param}={change.before} and "
            f"{change.after}{f', with {assignments(change.fixed)}' if change.fixed else ''}."
        )
    if len(changes) > MAX_SENTENCES:
        yield f"It changes in {len(changes)} places in all."
    if any(case.fastest and case.fastest.by_sample for case in cases):
        yield "Where the targets' batches differ, they are ranked by the time for each sample."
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
    ratios = (speedup.main for speedup in case.speedups.values())
    if case.fastest is None or all(ratio.may_be(1) for ratio in ratios if ratio):
        return ()
    pair = (case.fastest.target, case.fastest.runner_up)
    return tuple(target.label for name, target in case.targets.items() if name in pair)


def _widest_gap(compared: Sequence[Pair]) -> Iterator[str]:
    """Yields the largest clear speedup of any case, which shows how much winning is worth."""
    gaps = [(pair.main, pair) for pair in compared if pairs.direction(pair.main)]
    # Start-up, which no device shortens, may be what hides a gap in a short job.
    gaps = gaps or [(pace, pair) for pair in compared if (pace := pair.hidden_pace)]
    if gaps:
        _, pair = max(gaps, key=lambda each: pairs.gap(each[0]))
        where = assignments(pair.case.sweep) or "no sweep"
        yield f"The widest gap is at {where}, where {pairs.claim(pair)}."
        yield from pairs.work_done(pair)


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
