"""Puts the Report together."""

import math
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace

from runner.analysis.figures.ranking import winners
from runner.analysis.figures.speedups import speedup_over
from runner.analysis.figures.summary import summarise
from runner.analysis.findings import find_all
from runner.analysis.model.values import CaseReport, Report, Source
from runner.analysis.runs.merge import distinct, merge
from runner.analysis.runs.side import Side, sides_of
from runner.analysis.text import coverage
from runner.analysis.text.notes import notes_on
from runner.analysis.text.sweep import find_crossovers, sweep_verdict
from runner.analysis.text.verdict import case_verdict
from runner.errors import UsageError
from runner.results.model import Results
from runner.text import closest


def analyse(
    results: Sequence[Results],
    *,
    baseline: str | None = None,
    prices: Mapping[str, float] | None = None,
) -> Report:
    """Merges the folders into one comparison. `prices` are by the hour, and replace stored ones."""
    if not results:
        raise UsageError("there are no results to report", "Name at least one results folder.")
    results = distinct(results)
    manifests = [folder.manifest for folder in results]
    merged = merge(results)
    baseline = manifests[0].baseline if baseline is None else baseline
    prices = prices or {}
    _check_name(baseline, merged.pools, "to use as the baseline")
    for name, price in prices.items():
        _check_name(name, merged.pools, "to give a price")
        if not 0 <= price < math.inf:
            raise UsageError(f"the price of {name} must be a number of 0 or more, not {price}")

    sides = sides_of(merged, prices)
    cases = tuple(_case(of_case, baseline) for of_case in sides)
    crossovers = tuple(find_crossovers(cases))
    verdict = cases[0].verdict if len(cases) == 1 else sweep_verdict(cases, crossovers, baseline)
    scope = coverage.scope([side for of_case in sides for side in of_case])
    return Report(
        job=" + ".join(dict.fromkeys(manifest.job for manifest in manifests)),
        baseline=baseline,
        results_dirs=tuple(folder.folder for folder in results),
        sources=tuple(
            Source(m.created, m.runner_version, m.imported, m.invocation) for m in manifests
        ),
        verdict=(*verdict, *scope),
        crossovers=crossovers,
        cases=cases,
        notes=tuple(merged.notes),
    )


def _check_name(name: str, names: Collection[str], purpose: str) -> None:
    if name not in names:
        close = closest(name, names)
        guess = f"Did you mean {close!r}? " if close else ""
        raise UsageError(
            f"there is no target {name!r} {purpose}",
            f"{guess}The targets are {', '.join(map(repr, names))}.",
        )


def _case(sides: Sequence[Side], baseline: str) -> CaseReport:
    by_name = {side.name: side for side in sides}
    base = by_name.get(baseline)
    speedups = {
        side.name: speedup_over(base, side)
        for side in sides
        if base and base.valid and side.valid and side is not base
    }
    fastest, cheapest = winners(by_name, baseline, speedups)
    first = base or sides[0]
    case = CaseReport(
        params={name: _typed(text) for name, text in first.job_params.items()},
        sweep=dict(first.point),
        verdict=(),
        fastest=fastest,
        cheapest=cheapest,
        targets={side.name: summarise(side, sides) for side in sides},
        speedups=speedups,
        findings=find_all(sides, first),
        notes=tuple(note for side in sides for note in notes_on(side)),
    )
    return replace(case, verdict=tuple(case_verdict(case, baseline)))


def _typed(text: str) -> str | int | float | bool:
    """A number only if nothing is lost: the version 3.10 and the id 007 stay text."""
    if text in ("true", "false"):
        return text == "true"
    for kind in (int, float):
        with suppress(ValueError, OverflowError):
            if str(value := kind(text)) == text and math.isfinite(value):
                return value
    return text
