"""Answers the user's question about one case. The most important sentence comes first."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from runner.analysis import wording
from runner.analysis.findings.noise import is_crowded
from runner.analysis.findings.unseen import untimed_work
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import Answer, CaseReport, Finding
from runner.analysis.text import money, pairs
from runner.analysis.text.pairs import Pair, direction, why_no_speedup, why_unusable

# A judgement: with more targets beside the baseline, the table is clearer than text.
MAX_CLAIMS = 3
ONLY_WALL_TIME = (
    "Only wall time is known. It includes start-up, such as imports and loading data, so the "
    "speedup of the training itself may be far from this."
)
FIND_A_GPU = "Run it on a machine with an NVIDIA GPU, or add `--host ssh://user@vm`."
UNKNOWN_LENGTH = (
    "--quick could not tell the job's length. For the whole job's time and cost, give it with "
    "`--total-steps N`."
)
# With one of these findings, the faster target may be the wrong choice, so none is recommended.
_DOUBTS = ("wrong-device", "device-unverified", "loss-mismatch", "settings-differ")


def case_answer(case: CaseReport, baseline: str) -> Answer:
    compared = _revision_pairs(case) or pairs_of(case, baseline)
    names = [name for pair in compared for name in (pair.baseline, pair.name)]
    doubts = doubts_about([case], names)
    only_wall = money.only_wall_time(case, *names)
    no_gpu = no_gpu_tested([case])
    advise = not (doubts or only_wall or no_gpu or case.cheapest or case.revisions)
    unseen = unseen_work([case])
    found = list(_comparison(case, compared, advise and not unseen))
    missing = list(_missing(case, baseline, has_answer=bool(compared or no_gpu)))
    if not found:
        found, missing = missing or list(_lone_time(case, bool(no_gpu))), []
    if no_gpu and not case.revisions:
        found = [no_gpu, FIND_A_GPU, *found]
    if case.cheapest and case.fastest:
        if_short = any(pair.short_job_winner == case.fastest.target for pair in compared)
        found[:0] = money.rent_advice(case, baseline, case.cheapest, case.fastest, if_short)

    headline, *support = found
    doubted = [*doubt_sentences(doubts), *[ONLY_WALL_TIME] * only_wall]
    if unseen and not no_gpu:
        doubted.append(unseen + _choice_despite_unseen(case, compared, advise))
    cautions = [*money.price_caveats(case), *money.left_out(case.fastest)]
    cautions += (caution for pair in compared[:MAX_CLAIMS] for caution in pairs.cautions(pair))
    told = {"price-assumed"}
    told |= {"unseen-work"} if unseen and not no_gpu else set()
    told |= {"no-epochs"} if only_wall else set()
    told |= {"gpu-fallback"} if no_gpu and not case.revisions else set()
    told |= {"unequal-work"} if any(pair.amounts for pair in compared[:1]) else set()
    # The sentences on the missing GPU, or on what a machine saves, come before those on length.
    kept = 1 if no_gpu or case.cheapest else 0
    support[kept:kept] = _without_length(case, compared)
    at = int(support[:1] == [FIND_A_GPU])
    support[at:at] = [*doubted, *missing]
    return Answer(headline, once(support), once(cautions), told=frozenset(told))


def once(sentences: Iterable[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(sentences))


def doubts_about(cases: Sequence[CaseReport], names: Sequence[str]) -> list[Finding]:
    """Returns the first finding of each kind that puts the choice among these targets in doubt."""
    about = (f for case in cases for f in case.findings if f.target in names)
    found = [f for f in about if (f.code in _DOUBTS and f.severity != "advice") or is_crowded(f)]
    return list({finding.code: finding for finding in reversed(found)}.values())


def doubt_sentences(doubts: Sequence[Finding]) -> list[str]:
    messages = [finding.message for finding in doubts]
    return [f"Do not rely on this yet. {first}" for first in messages[:1]] + messages[1:]


def unseen_work(cases: Sequence[CaseReport]) -> str | None:
    found = next((f for case in cases for f in case.findings if f.code == "unseen-work"), None)
    if found is None:
        return None
    return f"That is only for the work that --quick timed. It leaves out {untimed_work(found)}."


def _choice_despite_unseen(case: CaseReport, compared: Sequence[Pair], advise: bool) -> str:
    if sum(target.price_per_hour is not None for target in case.targets.values()) > 1:
        return " So do not choose by cost until that work is timed."
    best = case.clear_winner("fastest")
    if best and advise and not any(p.depends_on_length or p.depends_on_amount for p in compared):
        return f" If that work is short, use {case.targets[best].label}."
    return ""


def _without_length(case: CaseReport, compared: Sequence[Pair]) -> Iterator[str]:
    """Yields what 1,000 steps take, if `--quick` could not project the whole job."""
    shown = [compared[0].ours, compared[0].theirs] if compared else []
    if shown and all(target.seconds_per_1000_steps for target in shown):
        ours, theirs = (f"{_thousand_steps(target)} on {target.label}" for target in shown)
        yield f"1,000 steps take {ours}, and {theirs}."
    if any(target.seconds_per_1000_steps for target in case.targets.values()):
        yield UNKNOWN_LENGTH


def _thousand_steps(target: TargetReport) -> str:
    time = wording.marked(wording.seconds(target.seconds_per_1000_steps), True)
    if (cost := target.cost_per_1000_steps) is None or not target.for_rent:
        return time
    return f"{time} and cost {wording.marked(wording.money(cost, target.currency), True)}"


def no_gpu_tested(cases: Sequence[CaseReport]) -> str | None:
    """Returns a sentence if a target fell back to the CPU, and no other target had a GPU."""
    targets = [target for case in cases for target in case.targets.values()]
    fell_back = any(target.device.fell_back for target in targets)
    ran = [target for target in targets if target.ok_runs]
    if not fell_back or not ran or any(target.device.used != "cpu" for target in ran):
        return None
    return "No GPU was tested: none was found, so every run used the CPU."


def is_second_cpu(target: TargetReport, baseline: TargetReport) -> bool:
    """True if the target fell back to the CPU and runs the baseline's job: its ratio is no news."""
    ours, theirs = ((t.setup.command, t.setup.params, t.setup.settings) for t in (target, baseline))
    return target.device.fell_back and not baseline.device.fell_back and ours == theirs


def pairs_of(case: CaseReport, baseline: str) -> list[Pair]:
    """Returns the targets that have a speedup. The fastest comes first."""
    found = [
        Pair(case, baseline, name)
        for name in case.speedups
        if not why_no_speedup(case, baseline, name)
        and not is_second_cpu(case.targets[name], case.targets[baseline])
    ]
    winners = [winner for winner in (case.fastest, case.cheapest) if winner]
    order = [*(w.target for w in winners), *(w.runner_up for w in winners), *case.speedups]
    return sorted(found, key=lambda pair: order.index(pair.name))


def _revision_pairs(case: CaseReport) -> list[Pair]:
    """Pairs each target with itself at the first revision. The worst clear change comes first."""
    found = [
        Pair(replace(case, speedups={name: speedup}), earlier, name)
        for name, (earlier, speedup) in case.revisions.items()
        if speedup and speedup.main
    ]

    def urgency(pair: Pair) -> tuple[int, bool, float]:
        way = direction(pair.hidden_pace or pair.main)
        return (-1, 1, 0).index(way), pair.ours.device.fell_back, pair.main.ratio

    return sorted(found, key=urgency)


def _comparison(case: CaseReport, compared: Sequence[Pair], advise: bool) -> Iterator[str]:
    if not compared:
        return
    first, *others = compared
    ranking = _ranking(case, compared, advise) if others and not case.revisions else None
    if ranking and not case.cheapest:
        yield ranking
    ending = pairs.choice(first) if advise and not ranking else ""
    yield f"{pairs.claim(first)}{_on_revision(first) if case.revisions else ending}."
    yield from pairs.work_done(first)
    if not case.revisions and not first.ours.device.fell_back:
        yield from pairs.choice_by_length(first)
    is_quoted = first.ours.seconds_per_1000_steps and first.theirs.seconds_per_1000_steps
    if not is_quoted and (not case.cheapest or case.cheapest.measure == "steady"):
        yield pairs.times(first)
    for pair in compared if len(compared) <= MAX_CLAIMS else [first]:
        if pair is not first:
            yield f"{pairs.claim(pair)}."
            yield from pairs.work_done(pair)
        yield from money.break_even_price(pair.case, pair.baseline, pair.name)


def _on_revision(pair: Pair) -> str:
    """Returns the ending of a claim that says what a change of the code did."""
    ways = {direction(ratio) for ratio in (pair.main, pair.hidden_pace) if ratio} - {0}
    if len(ways) == 1 and not pair.amounts:
        return f", so the change {'speeds the job up' if 1 in ways else 'slows the job down'}"
    return ", so the change does not slow the job down" if pairs.is_level(pair.main) else ""


def _ranking(case: CaseReport, compared: Sequence[Pair], advise: bool) -> str | None:
    names = {name for pair in compared for name in (pair.baseline, pair.name)}
    if not (fastest := case.fastest) or not {fastest.target, fastest.rival} <= names:
        return None
    best, rival = (case.targets[name].label for name in (fastest.target, fastest.rival))
    among = f"Of {len(names - set(fastest.apart))} targets"
    if fastest.clear:
        it_depends = any(pair.depends_on_length or pair.depends_on_amount for pair in compared)
        ending = money.steady_clause(fastest) + (", so use it" if advise and not it_depends else "")
        return f"{among}, {best} is the fastest{ending}. The next is {rival}."
    if fastest.close:
        return f"{among}, {best} and {rival} are the fastest, and about level."
    return f"{among}, {best} looks fastest, but the runs cannot tell it from {rival}."


def _missing(case: CaseReport, baseline: str, has_answer: bool) -> Iterator[str]:
    """Yields why targets have no speedup. Targets with the same reason share a sentence."""
    unusable: dict[str, list[str]] = {}
    for name in once([baseline, *case.targets]):
        if reason := why_unusable(case.targets.get(name)):
            unusable.setdefault(reason, []).append(name)
    clauses = [
        f"{wording.listing(names)} {reason.replace('was ', 'were ', len(names) > 1)}"
        for reason, names in unusable.items()
    ]
    if clauses:
        outcome = "The comparison is incomplete" if has_answer else "There is no comparison"
        failed = any(t.status not in ("ok", "interrupted") for t in case.targets.values())
        yield f"{outcome}: {'; '.join(clauses)}.{' Fix that, and run it again.' * failed}"
    if why_unusable(case.targets.get(baseline)):
        return
    for name in case.speedups:
        reason = why_no_speedup(case, baseline, name)
        if reason and not why_unusable(case.targets[name]):
            yield f"{case.targets[name].label} has no speedup: {reason}."


def _lone_time(case: CaseReport, no_gpu: bool) -> Iterator[str]:
    """Yields the time of a target that has nothing to be compared with."""
    usable = [target for target in case.targets.values() if not why_unusable(target)]
    if no_gpu:
        usable = [target for target in usable if not target.device.fell_back] or usable
    target = usable[0]
    if target.seconds_per_1000_steps:
        yield f"On {target.label}, 1,000 steps take {_thousand_steps(target)}."
        return
    if not (time := target.wall or target.train):
        yield f"{target.label} has no time that can be used."
        return
    took = f"{'would take' if target.projected else 'takes'} {wording.mean(time)}"
    if time.low is not None and time.high is not None:
        took += f" (95%: {wording.seconds(time.low)} to {wording.seconds(time.high)})"
    if target.cost is not None and target.for_rent:
        cost = wording.marked(wording.money(target.cost, target.currency), target.projected)
        took += f" and {'cost' if target.projected else 'costs'} {cost}"
    yield f"On {target.label}, the {'whole job' if target.wall else 'training'} {took}."
    if len(case.targets) == 1 and not no_gpu:
        yield "There is no other target to compare it with."
