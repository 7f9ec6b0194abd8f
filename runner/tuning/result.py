"""Builds the report of a tuning from its folder, whether or not the tuning came to its end."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from runner.analysis import Report, analyse, wording
from runner.analysis.figures.speedups import speedup_over
from runner.analysis.model.tuning_values import (
    Best,
    EditReport,
    SweptCase,
    TrialReport,
    TunedTarget,
    Tuning,
)
from runner.analysis.model.values import Answer, Ratio
from runner.analysis.runs.target_case import Pair
from runner.analysis.text.tuning import STOPPED_EARLY, label_of, outcome_of, tuning_verdict
from runner.errors import ResultsError
from runner.results import layout
from runner.results.model import Results
from runner.results.reader import read_results
from runner.results.tuning import StoredSearch, read_tuning
from runner.tuning.measure import (
    break_even_steps,
    fault_of,
    objection_in,
    sameness_of,
    speedup_of,
    targets_in,
)
from runner.tuning.search import MIN_GAIN, changes_arithmetic

# A judgement: the best of a few noisy trials can show a smaller gain than this by chance alone.
_MIN_UNCONFIRMED_SPEEDUP = 1.25
_NO_TRIAL = ("ignored", "not-tried")


def tuning_report(folder: Path, baseline: str | None, prices: Mapping[str, float]) -> Report:
    """Its case compares `original` with `tuned` or, of several targets, the best of each."""
    folder = folder.absolute()
    stored = read_tuning(folder)
    results = {name: _Result(folder, name, own, prices) for name, own in stored.searches.items()}
    is_alone = len(results) == 1
    ran = {name: result for name, result in results.items() if result.search.original_rounds}
    if not ran:
        raise ResultsError(
            f"{folder} holds no results: the tuning ended before the job had run once",
            "Raise --budget." if stored.finished else None,
        )
    shown = {name: result.shown(with_original=is_alone) for name, result in ran.items()}
    names = {name: list(rounds[0].manifest.targets) for name, rounds in shown.items()}
    baseline = baseline or (stored.baseline if stored.baseline in ran else next(iter(ran)))
    report = analyse(
        [each for rounds in shown.values() for each in rounds],
        baseline=names.get(baseline, [baseline])[0],
        prices={each: price for name, price in prices.items() for each in names.get(name, [name])},
    )
    targets = {name: result.summary(report) for name, result in results.items()}
    fastest = report.cases[0].fastest
    worked = [name for name in ran if targets[name].ran] or list(ran)
    winner = next((name for name in worked if fastest and fastest.target in names[name]), worked[0])
    targets = {winner: targets[winner]} | targets
    tried = [trial for result in results.values() for trial in result.trials()]
    tuning = Tuning(
        best=targets[winner].best,
        job_file=targets[winner].job_file,
        trials=tuple(trial for trial in tried if trial.outcome not in _NO_TRIAL),
        skipped=tuple(trial for trial in tried if trial.outcome in _NO_TRIAL),
        targets=targets,
        budget_seconds=stored.budget_seconds,
        finished=stored.finished,
        comparison=report.cases[0].verdict if len(worked) > 1 else (),
    )
    headline, *support = tuning_verdict(tuning)
    stopped = () if stored.finished else (STOPPED_EARLY,)
    scope = report.verdict[len(report.cases[0].verdict) :]
    answer = Answer(headline, tuple(support), (*stopped, *scope))
    report = replace(report, verdict=answer.sentences, answer=answer, tuning=tuning)
    return replace(report, results_dirs=(folder,), sources=report.sources[:1])


class _Result:
    """What the search of one target came to."""

    def __init__(
        self, folder: Path, name: str, search: StoredSearch, prices: Mapping[str, float]
    ) -> None:
        self._folder, self._name, self.search = folder, name, search
        self._price = prices.get(name, prices.get(search.original))
        self._best: Best | None = None
        self._rejected: str | None = None
        self._is_sound = False
        """True if the winner ran well and trained the same, whatever its speed."""
        self._is_undecided = False
        if search.best:
            self._judge()

    def shown(self, with_original: bool) -> list[Results]:
        """Returns the runs for the report's case. A trial that was chosen is never among them."""
        original, tuned = self.search.original, self.search.tuned
        if not self._fresh:
            return [_only(self._read(name), [original]) for name in self.search.original_rounds]
        if with_original:
            return [_only(self._fresh, [original, tuned] if self._is_sound else [original])]
        return [_only(self._fresh, [tuned if self._best else original])]

    def summary(self, report: Report) -> TunedTarget:
        search, targets = self.search, report.cases[0].targets
        own = targets.get(search.original) or targets.get(search.tuned)
        ranked = sorted(search.batch_sizes, key=lambda case: -(case.samples_per_second or 0))
        return TunedTarget(
            best=self._best,
            rejected=self._rejected,
            job_file=self._folder / search.job_file if search.job_file and self._is_sound else None,
            sweep=search.sweep,
            batch_sizes=tuple(SweptCase(c.sweep, c.samples_per_second, c.fault) for c in ranked),
            ran=bool(own and own.ok_runs),
            currency=own.currency if own else "",
            has_steps=bool(own and own.steps),
            is_undecided=self._is_undecided and not self._best,
        )

    def trials(self) -> Iterator[TrialReport]:
        for each in self.search.trials:
            settings = {**each.on_top_of, each.name: each.value}
            yield TrialReport(
                self._name, each.name, settings, each.outcome, each.speedup, each.reason
            )

    def _read(self, round: str) -> Results:
        return read_results(self._folder / layout.ROUNDS / round)

    @cached_property
    def _fresh(self) -> Results | None:
        """The confirmation, unless the budget left it too few runs for an interval."""
        search = self.search
        if not search.confirming_round:
            return None
        results = self._read(search.confirming_round)
        runs = list(results.runs)
        if search.ran_out_of_time and runs and runs[-1].ended.status == "timeout":
            runs.pop()
        made = [run.started.target for run in runs if not run.ended.set_aside]
        names = [search.original, search.tuned]
        tuned_failed = any(r.ended.status != "ok" for r in runs if r.started.target == search.tuned)
        is_enough = tuned_failed or all(made.count(name) >= 2 for name in names)
        return _only(replace(results, runs=runs), names) if is_enough else None

    def _judge(self) -> None:
        search, label = self.search, label_of(self.search.best)
        rounds = (*search.original_rounds, *search.best_rounds)
        targets = targets_in([self._fresh] if self._fresh else list(map(self._read, rounds)))
        pair = original, tuned = targets[search.original], targets[search.tuned]
        sameness = sameness_of(*([run.stored for run in each.ok] for each in pair))
        if objection := fault_of(tuned, search.best) or objection_in(sameness, search.best):
            self._rejected = f"{label} won the search, but not the check: {outcome_of(*objection)}."
            return
        self._is_sound = True
        ratio, whole_job = speedup_of(pair)
        self._is_undecided = not ratio or not self._fresh or ratio.ratio >= _MIN_UNCONFIRMED_SPEEDUP
        if ratio is None or (self._fresh and ratio.low is None):
            self._rejected = f"{label} won the search, but too few runs worked to confirm that."
        elif self._fresh and not is_clear_gain(ratio):
            self._rejected = (
                f"{label} won the search, but its speedup in fresh runs was {wording.ratio(ratio)}."
            )
        elif not self._fresh and ratio.ratio < _MIN_UNCONFIRMED_SPEEDUP:
            self._rejected = f"{label} looked a little faster, but that was not measured again."
        else:
            if whole_job and (original.unseen or tuned.unseen):
                ratio, whole_job = speedup_over(*pair).step or ratio, False
            ratio = ratio if self._fresh else replace(ratio, low=None, high=None)
            is_same = sameness.outcome == "same"
            self._best = replace(
                self._gain(pair, ratio, whole_job, original.price),
                compared_steps=sameness.steps if is_same else 0,
                not_compared=None if is_same else sameness.reason,
            )

    def _gain(self, pair: Pair, ratio: Ratio, whole_job: bool, price: float | None) -> Best:
        price = price if self._price is None else self._price
        saved = ratio.baseline_seconds - ratio.target_seconds if whole_job and self._fresh else None
        return Best(
            target=self._name,
            settings=self.search.best,
            speedup=ratio,
            confirmed=bool(self._fresh),
            whole_job=whole_job,
            saved_seconds=saved,
            saved_cost=None if saved is None or price is None else saved * price / 3600,
            break_even_steps=None if whole_job else break_even_steps(pair),
            gains=_parts_of(ratio.ratio, self.search),
            changes_arithmetic=tuple(changes_arithmetic(self.search.best)),
            lines=tuple(EditReport(e.setting, e.where, e.code) for e in self.search.edits),
        )


def is_clear_gain(ratio: Ratio) -> bool:
    return (ratio.low or 0) > 1 and math.log(ratio.ratio) >= MIN_GAIN


def _parts_of(speedup: float, search: StoredSearch) -> dict[str, float]:
    """Splits the speedup into factors, in proportion to what each setting gave in its trials."""
    gains = dict.fromkeys(search.best, 0.0)
    for trial in search.trials:
        if trial.name in gains and trial.speedup and trial.outcome in ("kept", "replaced"):
            gains[trial.name] += math.log(trial.speedup)
    total = sum(gains.values())
    return {name: speedup ** (gain / total) for name, gain in gains.items()} if total else {}


def _only(results: Results, names: Sequence[str]) -> Results:
    """Returns a round as if it had held only these targets, and planned only the runs it made."""
    manifest = results.manifest
    targets = {name: manifest.targets[name] for name in names}
    # The round's timeout is the budget's, and says nothing about a whole run.
    changes = {"targets": targets, "baseline": names[0], "repeats": None, "timeout_seconds": None}
    kept = manifest.model_copy(update=changes)
    runs = [run for run in results.runs if run.started.target in targets]
    return replace(results, manifest=kept, runs=runs)
