"""The chart that goes with the answer: a plain bar for each target's time, and one for its cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from runner.analysis import Report, wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.tuning_values import Tuning
from runner.analysis.model.values import CaseReport
from runner.analysis.text.verdict import pairs_of
from runner.report.html.bars import Bar, Part
from runner.report.html.cost import comparable_points
from runner.report.html.styles import Styles
from runner.report.overview import MAX_ROWS
from runner.report.table_model import case_name

_MIN_VISIBLE_PERCENT = 0.25  # About one pixel of a bar.
_GREY = "Colour is training at its steady pace. Grey is start-up, warm-up and the rest."


@dataclass(frozen=True)
class Totals:
    title: str
    bars: Sequence[Bar]
    column: str = ""
    """The column of the overview table that has the same figures."""
    note: str = ""


def total_charts(report: Report, styles: Styles) -> list[Totals]:
    """Returns the bars of time, and of cost if there are prices. Unlike figures get no chart."""
    if report.tuning and (tuned := _before_and_after(report, report.tuning, styles)):
        return tuned
    if len(report.cases) > 1:
        return _ranked_cases(report, styles)
    (case,) = report.cases
    if not case.fastest:
        return []
    names = [report.baseline, *(pair.name for pair in pairs_of(case, report.baseline))]
    names = [name for name in names if name not in case.fastest.apart]
    if case.fastest.measure == "steady":
        charts = [_paces(case, names, styles)]
    else:
        charts = [_times(case, case.fastest.measure == "wall", names, styles), _costs(case, styles)]
    return [chart for chart in charts if chart and len(chart.bars) > 1]


def _times(case: CaseReport, is_whole: bool, names: list[str], styles: Styles) -> Totals | None:
    means = {
        name: mean
        for name in names
        if (mean := case.targets[name].wall if is_whole else case.targets[name].train)
    }
    longest = max((mean.seconds for mean in means.values()), default=0)
    if not longest:
        return None
    steady = {name: _steady_training(case.targets[name]) for name in means}
    is_split = None not in steady.values() and is_whole
    bars = []
    for name, mean in sorted(means.items(), key=lambda item: item[1].seconds):
        training = min(steady[name] or 0, mean.seconds) if is_split else mean.seconds
        parts = [
            Part(key, 100 * s / longest, "", wording.marked(wording.seconds(s), mean.projected))
            for key, s in (("steps", training), ("startup", mean.seconds - training))
        ]
        bars.append(Bar(styles[name], styles[name].label, parts, wording.mean(mean)))
    if is_whole:
        shows_grey = any(bar.parts[-1].percent > _MIN_VISIBLE_PERCENT for bar in bars)
        return Totals("Time for the whole job", bars, "whole job", _GREY if shows_grey else "")
    return Totals("Time for the training", bars, "training")


def _steady_training(target: TargetReport) -> float | None:
    """Returns the training time without its warm-up, as the answer's "trains faster" means it."""
    if target.train is None or target.split is None or target.split.warmup is None:
        return None
    return max(0.0, target.train.seconds - target.split.warmup)


def _paces(case: CaseReport, names: list[str], styles: Styles) -> Totals | None:
    """Draws the steady pace, since the totals are unknown or are for unequal work."""
    speedups = {name: case.speedups[name] for name in names if name in case.speedups}
    ratios = {name: speedup.steady for name, speedup in speedups.items() if speedup.steady}
    units = {speedups[name].steady_per for name in ratios}
    if len(units) != 1:
        return None
    seconds = {name: ratio.target_seconds for name, ratio in ratios.items()}
    for baseline in set(names) - set(speedups):
        seconds[baseline] = next(iter(ratios.values())).baseline_seconds
    texts = {
        name: wording.marked(wording.seconds(value), case.targets[name].projected)
        for name, value in seconds.items()
    }
    unit = units.pop()
    return Totals(f"Time for each {unit} after warm-up", _plain_bars(seconds, texts, styles), unit)


def _costs(case: CaseReport, styles: Styles) -> Totals:
    costs = {name: cost for name, (_, cost) in comparable_points(case)}
    texts = {
        name: wording.marked(wording.money(costs[name], target.currency), target.projected)
        for name, target in case.targets.items()
        if name in costs
    }
    return Totals("Cost of one run", _plain_bars(costs, texts, styles), "cost")


def _plain_bars(values: Mapping[str, float], texts: Mapping[str, str], styles: Styles) -> list[Bar]:
    """Returns a bar for each target. The shortest comes first."""
    longest = max(values.values(), default=0) or 1
    return [
        Bar.plain(styles[name], styles[name].label, values[name] / longest, texts[name])
        for name in sorted(values, key=values.__getitem__)
    ]


def _before_and_after(report: Report, tuning: Tuning, styles: Styles) -> list[Totals]:
    """Returns a chart for each target whose gain was confirmed by fresh runs."""
    charts = []
    for name, target in tuning.targets.items():
        if (best := target.best) and best.confirmed:
            ratio, first = best.speedup, styles.get(name, styles[report.baseline])
            tuned = first if len(tuning.targets) > 1 else list(styles.values())[-1]
            longest = max(ratio.baseline_seconds, ratio.target_seconds)
            bars = [
                Bar.plain(style, label, s / longest, wording.marked(wording.seconds(s), marked))
                for style, label, s, marked in (
                    (first, "original", ratio.baseline_seconds, ratio.projected),
                    (tuned, "tuned", ratio.target_seconds, ratio.projected),
                )
            ]
            what = "the whole job" if best.whole_job else "each step"
            where = f" on {name}" if len(tuning.targets) > 1 else ""
            charts.append(Totals(f"Time for {what}{where}", bars))
    return charts


def _ranked_cases(report: Report, styles: Styles) -> list[Totals]:
    """Draws the best cases of a sweep on a single target, by the figure that ranks them."""
    ranked = report.ranked_cases[:MAX_ROWS]
    if len(styles) > 1 or not ranked:
        return []
    ((name, style),) = styles.items()
    walls = {case_name(c): c.targets[name].wall for c in report.cases if name in c.targets}
    labels = [wording.assignments(case.sweep) for case in ranked]
    if rates := [rate for case in ranked if (rate := case.samples_per_second)]:
        title, column = "Samples a second: more is faster", "samples/s"
        figures = [(rate, wording.rate(rate)) for rate in rates]
    else:
        title, column = "Time for the whole job", "whole job"
        figures = [(w.seconds, wording.mean(w)) for label in labels if (w := walls.get(label))]
    if len(figures) < len(ranked):
        return []
    highest = max(value for value, _ in figures) or 1
    bars = [
        Bar.plain(style, label, value / highest, text)
        for label, (value, text) in zip(labels, figures, strict=True)
    ]
    return [Totals(title, bars, column)]
