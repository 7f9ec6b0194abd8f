"""Searches for one target's fastest settings. It proposes runs and reads what they gave.

It starts no run and has no clock, so that it can be simulated. It adds one setting at a time to the
best so far. A trial whose gain may be noise is repeated once all others have had their turn.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean
from typing import Literal

from runner.execution.run import QUICK_WINDOW_SECONDS
from runner.job.settings import SETTINGS
from runner.results.manifest import SettingValue
from runner.results.model import Run
from runner.results.tuning import TrialOutcome
from runner.tuning.candidates import Candidate, Diagnosis, candidates_for

Choice = Mapping[str, SettingValue]
"""Settings that are added to the job's own."""
Stage = Literal["original", "explore", "lengthen", "prune"]

MIN_GAIN = math.log(1.03)  # A judgement: less is not worth a line in a script.
_MAX_RUNS = 3
# A gain is kept if it exceeds this many standard errors, which noise does in 1 trial of 20.
_CLEAR_ERRORS = 1.65
_WORTH_A_REPEAT = math.log(1.06)  # A judgement: a smaller gain could hardly be confirmed.
# Until repeats say otherwise, runs are taken to vary by 4%, as they do on a shared VM.
_USUAL_NOISE, _USUAL_NOISE_WEIGHT = 0.04, 2
_WORTH_LONGER_RUNS = math.log(1.15)  # A judgement: they cost the time of several trials.
_STEPS_OF_LONGER_RUNS = 300  # A judgement: most losses have clearly fallen by then.
_ALIKE_BATCHES = 1.1  # A judgement: an epoch's last batch may be short.


@dataclass(frozen=True)
class Proposal:
    """A run that the search asks for."""

    case: int
    settings: Choice
    repeat: int
    """The number of earlier runs of the same settings and length. It chooses the seed."""
    stage: Stage


@dataclass(frozen=True)
class Measured:
    """What one run gave."""

    elapsed_seconds: float
    """What the run took from the budget."""
    seconds: float = 0.0
    """The time of the whole job or, if its length is unknown, of a step."""
    is_whole_job: bool = True
    fault: TrialOutcome | None = None
    reason: str | None = None
    diagnosis: Diagnosis = field(default_factory=Diagnosis)
    samples_per_second: float | None = None
    step_size: float | None = None
    """The number of samples in a step."""
    run: Run | None = None
    loss_steps: int = 0
    """The number of steps whose loss was recorded."""
    window_seconds: float = 0
    """The search sets this to its `window_seconds` at the time of the run."""


Objection = tuple[TrialOutcome, str | None]
Objector = Callable[[Sequence[Measured], Sequence[Measured], Choice], Objection | None]
"""Given the original's runs and a trial's, says why the trial may not train the same."""


@dataclass(frozen=True)
class Trial:
    """One setting, tried on top of those that were kept before it."""

    name: str
    value: SettingValue
    on_top_of: Choice
    outcome: TrialOutcome
    gain: float | None = None
    """The logarithm of the speedup over `on_top_of`."""
    reason: str | None = None

    @property
    def settings(self) -> Choice:
        return {**self.on_top_of, self.name: self.value}


_Steps = Generator[Proposal, Measured | None, None]


class Search:
    """Answer each `proposal` with `read`, until it is None. `best` is valid at any time."""

    def __init__(
        self,
        objector: Objector,
        allows: Callable[[Choice], bool] = bool,
        sweep: Sequence[Mapping[str, str]] = ({},),
        longest_window_seconds: float = 0,
    ) -> None:
        self.window_seconds: float = QUICK_WINDOW_SECONDS
        """The least time for which each run trains. It grows if the loss needs more steps."""
        self._longest_window_seconds = longest_window_seconds
        self.best: Choice = {}
        self.trials: dict[tuple[str, SettingValue], Trial] = {}
        self.case = 0
        self.batch_sizes: dict[int, Measured] = {}
        """A run of each case, if the sweep has several that differ only in their batch size."""
        self.last_run: Measured | None = None
        self._objector, self._allows, self._sweep = objector, allows, sweep
        self._runs: defaultdict[frozenset[object], list[Measured]] = defaultdict(list)
        self._steps = self._search()
        self.proposal: Proposal | None = next(self._steps)

    def read(self, measured: Measured | None) -> None:
        """Takes the result of the proposed run, or None if there was no time for it."""
        measured = measured and replace(measured, window_seconds=self.window_seconds)
        self.last_run = measured or self.last_run
        try:
            self.proposal = self._steps.send(measured)
        except StopIteration:
            self.proposal = None

    def runs_of(self, settings: Choice) -> list[Measured]:
        """Returns the runs of these settings that worked."""
        return [run for run in self._runs.get(frozenset(settings.items()), ()) if not run.fault]

    def gain(self, settings: Choice, over: Choice) -> float:
        faster, slower = (_log_seconds(self.runs_of(each)) for each in (settings, over))
        return fmean(slower) - fmean(faster)

    @property
    def noise(self) -> float:
        """The standard deviation of a run's time, on a log scale, pooled over all repeats."""
        squares, freedom = _USUAL_NOISE_WEIGHT * _USUAL_NOISE**2, _USUAL_NOISE_WEIGHT
        for times in filter(None, map(_log_seconds, self._runs.values())):
            squares += sum((each - fmean(times)) ** 2 for each in times)
            freedom += len(times) - 1
        return math.sqrt(squares / freedom)

    def _search(self) -> _Steps:
        if len(self._sweep) > 1:
            yield from self._choose_case()
        else:
            yield from self._run({}, "original")
        if not self.runs_of({}):
            return
        # A second seed shows how far two losses lie apart by chance, and two timings too.
        yield from self._run({}, "original")
        while True:
            if candidate := self._next_candidate():
                yield from self._try(candidate.name, candidate.value)
            elif unclear := [each for each in self.trials.values() if each.outcome == "unclear"]:
                trial = max(unclear, key=lambda each: each.gain or 0)
                yield from self._try(trial.name, trial.value, again=True)
            else:
                break
        for name in list(self.best):
            if len(self.best) > 1:
                yield from self._drop_if_needless(name)

    def _choose_case(self) -> _Steps:
        """Takes the batch size with the most samples a second. Other params keep their first value.

        Only a run shows whether a param is the batch size, so each is changed until that is clear.
        """
        if not (first := (yield Proposal(0, {}, 0, "original"))):
            return
        chosen, start = first, self._sweep[0]
        for param in (name for name, value in start.items() if value.isdigit()):
            runs = {0: first}
            for case, point in enumerate(self._sweep):
                if case and {**point, param: start[param]} == start:
                    if measured := (yield Proposal(case, {}, 0, "explore")):
                        runs[case] = measured
                    if _batches_differ(runs.values()) is False:
                        break
            worked = [case for case, run in runs.items() if not run.fault]
            is_out_of_memory = any(run.fault == "out-of-memory" for run in runs.values())
            differ = _batches_differ(runs.values())
            if differ or (differ is None and is_out_of_memory and worked):
                self.batch_sizes = runs
                self.case = max(worked, key=lambda case: runs[case].samples_per_second or 0)
                chosen = runs[self.case]
                break
        self._runs[frozenset()].append(chosen)

    def _run(self, settings: Choice, stage: Stage) -> Generator[Proposal, Measured | None, bool]:
        """Asks for one more run of these settings. Returns False if there was no time for it."""
        runs = self._runs[frozenset(settings.items())]
        repeat = sum(run.window_seconds == self.window_seconds for run in runs)
        if measured := (yield Proposal(self.case, settings, repeat, stage)):
            runs.append(measured)
        return measured is not None

    def _next_candidate(self) -> Candidate | None:
        """Diagnoses the best so far, since each gain moves the bottleneck."""
        at_first = self.runs_of({})[0].diagnosis.in_effect
        for each in candidates_for(self.runs_of(self.best)[-1].diagnosis):
            is_tried = (each.name, each.value) in self.trials
            is_new = not is_tried and at_first.get(each.name) != each.value
            if is_new and self._allows({**self.best, each.name: each.value}):
                return each
        return None

    def _try(self, name: str, value: SettingValue, again: bool = False) -> _Steps:
        earlier = self.trials.get((name, value))
        trial = Trial(name, value, self.best, "not-tried")
        if again and len(self.runs_of(self.best)) <= len(self.runs_of(trial.settings)):
            # A slow moment in the best's only run would flatter every trial.
            yield from self._run(self.best, "explore")
        if (yield from self._run(trial.settings, "explore")):
            trial = self._judged(trial)
            if trial.outcome == "unchecked" and (trial.gain or 0) >= _WORTH_LONGER_RUNS:
                trial = yield from self._check_for_longer(trial)
        elif earlier:
            trial = replace(earlier, outcome="no-gain")
        self.trials.pop((name, value), None)
        self.trials[name, value] = trial
        if trial.outcome == "kept":
            if name in self.best:
                self._mark(name, "replaced")
            self.best = trial.settings

    def _check_for_longer(self, trial: Trial) -> Generator[Proposal, Measured | None, Trial]:
        """Repeats the original and the trial with more steps. All later runs are as long."""
        original, usual = self.runs_of({})[-1], self.window_seconds
        wanted = _STEPS_OF_LONGER_RUNS * (original.diagnosis.step_seconds or 0)
        window = min(wanted, self._longest_window_seconds)
        if not original.loss_steps or window < 2 * usual:
            return trial
        self.window_seconds = window
        if not (yield from self._run({}, "lengthen")):
            self.window_seconds = usual
            return trial
        yield from self._run({}, "original")
        has_run = yield from self._run(trial.settings, "explore")
        return self._judged(trial) if has_run else trial

    def _judged(self, trial: Trial) -> Trial:
        runs = self._runs[frozenset(trial.settings.items())]
        if fault := runs[-1].fault:
            return replace(trial, outcome=fault, reason=runs[-1].reason)
        gain = self.gain(trial.settings, over=self.best)
        objection = self._objector(self.runs_of({}), runs, trial.settings)
        outcome, reason = self._weigh(trial.settings, self.best), None
        # It does not matter that a setting cannot be checked, if it is no faster.
        if objection and (objection[0], outcome) != ("unchecked", "no-gain"):
            outcome, reason = objection
        return replace(trial, outcome=outcome, gain=gain, reason=reason)

    def _weigh(self, settings: Choice, against: Choice) -> TrialOutcome:
        counts = [len(self.runs_of(each)) for each in (settings, against)]
        gain = self.gain(settings, over=against)
        error = self.noise * math.sqrt(sum(1 / count for count in counts))
        if gain >= max(MIN_GAIN, _CLEAR_ERRORS * error):
            return "kept"
        could_matter = gain > 0 and gain + error >= _WORTH_A_REPEAT
        return "unclear" if could_matter and counts[0] < _MAX_RUNS else "no-gain"

    def _drop_if_needless(self, name: str) -> _Steps:
        """Runs the best without one setting, which a later one may have made needless."""
        without = {key: value for key, value in self.best.items() if key != name}
        for _ in range(_MAX_RUNS):
            if self.runs_of(without) and self._weigh(self.best, without) == "kept":
                return
            fewer = min(without, self.best, key=lambda each: len(self.runs_of(each)))
            before = len(self.runs_of(fewer))
            yield from self._run(fewer, "prune")
            if len(self.runs_of(fewer)) == before:
                break
            if self.gain(self.best, over=without) < MIN_GAIN:
                break
        runs = self.runs_of(without)
        adds_nothing = runs and self.gain(self.best, over=without) < MIN_GAIN
        if adds_nothing and not self._objector(self.runs_of({}), runs, without):
            self._mark(name, "needless")
            self.best = without

    def _mark(self, name: str, outcome: TrialOutcome) -> None:
        key = name, self.best[name]
        self.trials[key] = replace(self.trials[key], outcome=outcome)


def changes_arithmetic(settings: Choice) -> list[str]:
    return [name for name in settings if SETTINGS[name].changes_arithmetic]


def _batches_differ(runs: Iterable[Measured]) -> bool | None:
    """Returns None until two runs have shown their batch size."""
    sizes = [run.step_size for run in runs if run.step_size and not run.fault]
    return max(sizes) > _ALIKE_BATCHES * min(sizes) if len(sizes) > 1 else None


def _log_seconds(runs: Sequence[Measured]) -> list[float]:
    return [math.log(run.seconds) for run in runs if not run.fault]
