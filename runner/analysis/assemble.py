"""Builds the Report from stored results."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from runner.analysis.figures.best_case import rank_cases, sweeps_batch_size
from runner.analysis.figures.chance import Chance
from runner.analysis.figures.ranking import find_crossovers, winners
from runner.analysis.figures.scaling import efficiency_over, find_scaling
from runner.analysis.figures.speedups import speedup_over
from runner.analysis.figures.summary import summarise
from runner.analysis.findings import find_all
from runner.analysis.model.values import CaseReport, Report, Source, Speedup
from runner.analysis.runs.merge import distinct, merge
from runner.analysis.runs.target_case import Case, TargetCase, targets_by_case
from runner.analysis.text.next_step import next_step
from runner.analysis.text.notes import notes_on, projection_scope
from runner.analysis.text.scaling import scaling_notes
from runner.analysis.text.sweep import sweep_answer
from runner.analysis.text.verdict import case_answer
from runner.errors import UsageError
from runner.results.model import Results
from runner.text import closest


def analyse(
    results: Sequence[Results],
    *,
    baseline: str | None = None,
    prices: Mapping[str, float] | None = None,
) -> Report:
    """Merges the folders into one comparison. `prices` are per hour, and replace stored ones."""
    if not results:
        raise UsageError("there are no results to report", "Name at least one results folder.")
    results = distinct(results)
    manifests = [folder.manifest for folder in results]
    merged = merge(results)
    baseline = manifests[0].baseline if baseline is None else baseline
    prices = prices or {}
    _check_name(baseline, merged.targets, "to use as the baseline")
    flags = ["--baseline", baseline] if baseline != manifests[0].baseline else []
    for name, price in prices.items():
        flags += ["--price", f"{name}={price}"]
        _check_name(name, merged.targets, "to give a price")
        if not 0 <= price < math.inf:
            raise UsageError(f"the price of {name} must be a number of 0 or more, not {price}")

    by_case = targets_by_case(merged, prices)
    speedups = [_speedups(targets, baseline) for targets in by_case]
    chance = Chance.among(by_case, speedups)
    cases = tuple(
        _case_report(targets, baseline, own, chance)
        for targets, own in zip(by_case, speedups, strict=True)
    )
    crossovers = tuple(find_crossovers(cases))
    everyone = [target for targets in by_case for target in targets]
    ranking = None
    if len(cases) == 1:
        answer = case_answer(cases[0], baseline)
    else:
        own = _most_often_fastest(cases, everyone)
        ranking = rank_cases(own, chance)
        answer = sweep_answer(cases, crossovers, baseline, ranking, sweeps_batch_size(own))
    answer = replace(answer, cautions=(*answer.cautions, *projection_scope(everyone)))
    report = Report(
        job=" + ".join(dict.fromkeys(manifest.job for manifest in manifests)),
        baseline=baseline,
        results_dirs=tuple(folder.folder for folder in results),
        sources=tuple(
            Source(m.created, m.runner_version, m.imported, m.invocation) for m in manifests
        ),
        verdict=answer.sentences,
        answer=answer,
        currency=everyone[0].currency or None,
        crossovers=crossovers,
        cases=cases,
        notes=tuple(merged.notes),
        flags=tuple(flags),
        ranked_cases=ranking.summary if ranking else (),
    )
    return replace(report, answer=replace(answer, next_step=next_step(report)))


def _most_often_fastest(
    cases: Sequence[CaseReport], everyone: Sequence[TargetCase]
) -> list[TargetCase]:
    """Returns that target in each of its cases. One with results comes before one without."""
    wins = Counter(case.clear_winner("fastest") for case in cases)
    best = max(everyone, key=lambda t: (t.valid, not t.facts.fell_back, wins[t.name]))
    return [target for target in everyone if target.name == best.name]


def _check_name(name: str, names: Collection[str], purpose: str) -> None:
    if name not in names:
        close = closest(name, names)
        guess = f"Did you mean {close!r}? " if close else ""
        raise UsageError(
            f"there is no target {name!r} {purpose}",
            f"{guess}The targets are {', '.join(map(repr, names))}.",
        )


def _speedups(targets: Sequence[TargetCase], baseline: str) -> dict[str, Speedup]:
    base = next((target for target in targets if target.name == baseline), None)
    return {
        target.name: _with_efficiency(speedup_over(base, target), base, target)
        for target in targets
        if base and base.valid and target.valid and target is not base
    }


def _with_efficiency(speedup: Speedup, base: TargetCase, target: TargetCase) -> Speedup:
    return replace(speedup, scaling_efficiency=efficiency_over(base, target, speedup))


def _case_report(
    targets: Sequence[TargetCase], baseline: str, speedups: Mapping[str, Speedup], chance: Chance
) -> CaseReport:
    by_name = {target.name: target for target in targets}
    speedups = {name: chance.allowed_for(speedup) for name, speedup in speedups.items()}
    fastest, cheapest = winners(by_name, baseline, speedups, chance)
    first = by_name.get(baseline, targets[0])
    scaling = tuple(find_scaling(targets, baseline))
    notes = [note for target in targets for note in notes_on(target)]
    case = CaseReport(
        params={name: _typed(text) for name, text in first.job_params.items()},
        sweep=dict(first.point),
        verdict=(),
        fastest=fastest,
        cheapest=cheapest,
        targets={target.name: summarise(target, targets) for target in targets},
        speedups=speedups,
        scaling=scaling,
        findings=find_all(Case(first, targets)),
        notes=(*notes, *scaling_notes(scaling, by_name)),
        revisions=dict(_revisions(by_name, baseline, chance)),
    )
    return replace(case, verdict=case_answer(case, baseline).sentences)


def _revisions(
    targets: Mapping[str, TargetCase], baseline: str, chance: Chance
) -> Iterator[tuple[str, tuple[str, Speedup | None]]]:
    """Pairs a target such as gpu@HEAD with gpu@main, if the baseline is at main."""
    first_ref = targets[baseline].merged.stored.ref if baseline in targets else None
    for name, target in targets.items():
        ref = target.merged.stored.ref
        if not ref or not first_ref or ref == first_ref or not name.endswith(f"@{ref}"):
            continue
        if earlier := targets.get(name.removesuffix(ref) + first_ref):
            speedup = _speedups([earlier, target], earlier.name).get(name)
            yield name, (earlier.name, speedup and chance.allowed_for(speedup))


def _typed(text: str) -> str | int | float | bool:
    """Converts a param to a bool or number if nothing is lost: `3.10` and `007` stay text."""
    if text in ("true", "false"):
        return text == "true"
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if str(value := kind(text)) == text and math.isfinite(value):
                return value
    return text
