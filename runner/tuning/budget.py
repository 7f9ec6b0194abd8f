"""Decides which of a search's runs there is time for, and keeps enough back to confirm its best."""

import math
from collections.abc import Callable, Iterator
from statistics import median

from runner.analysis.statistics import t_quantile
from runner.tuning.search import Choice, Proposal, Search

# The runs of each side in the confirmation. With two, only a large gain is clear.
_MIN_REPEATS, _USUAL_REPEATS, _MAX_REPEATS = 2, 3, 8
_LIKELY_TRIALS = 3  # A judgement: the first trials are worth making even if none can be confirmed.
_WANTED_MARGIN = 0.05  # As for `repeats: auto`.
# Judgements: a run may take a little longer than the last, and one that takes far longer has hung.
_SLACK = 1.1
_HUNG_FACTOR, _HUNG_SECONDS = 3, 15
_ENDING_SECONDS = 3  # A run that is stopped has 2 s to end, and its results must be stored.
_SLOW_FACTOR = 1.5  # A judgement: a trial gets this much longer than the best, to start or compile.


class Budget:
    def __init__(self, search: Search, seconds: float, clock: Callable[[], float]) -> None:
        self._search = search
        self._clock = clock
        self.deadline = clock() + seconds - _ENDING_SECONDS

    @property
    def seconds_left(self) -> float:
        return self.deadline - self._clock()

    def runs(self) -> Iterator[tuple[Proposal, float]]:
        """Yields each run to make, with its time limit. The caller gives the search its result."""
        while proposal := self._search.proposal:
            if limit := self._limit(proposal):
                yield proposal, limit
            else:
                self._search.read(None)

    def repeats_to_confirm(self) -> int:
        """Returns the runs of each side, or 0 if nothing was found or too few runs fit.

        The number is fixed before those runs: deciding on their results would spoil the interval.
        """
        if not self._search.best:
            return 0
        fit = int(self.seconds_left / self._pair_seconds)
        return min(fit, _repeats_wanted(self._search)) if fit >= _MIN_REPEATS else 0

    def limit_to_confirm(self) -> float:
        return _hung_seconds(max(map(self._usual_seconds, ({}, self._search.best))))

    def _limit(self, proposal: Proposal) -> float | None:
        """Returns the time that the run may take, or None if there is no time for it."""
        search = self._search
        left, usual = self.seconds_left, self._usual_seconds(search.best)
        if proposal.stage == "original":
            return left if left > usual else None
        if proposal.stage == "lengthen":
            # Two runs of the original and one of the trial must fit, and then the fresh runs.
            needed = 3 * self._usual_seconds({}) + _USUAL_REPEATS * self._pair_seconds
            return min(left, _hung_seconds(self._usual_seconds({}))) if left >= needed else None
        if proposal.stage == "explore":
            left -= max(len(search.best) - 1, 0) * usual  # For dropping needless settings.
        for repeats in self._repeats_to_keep_time_for():
            spare = left - repeats * self._pair_seconds
            if proposal.settings.get("compile") and not search.best.get("compile"):
                # If it wins, each run of the confirmation will compile as long.
                limit = (spare + repeats * usual) / (repeats + 1)
                if limit >= _SLOW_FACTOR * usual:
                    return min(limit, self._longest_useful_seconds())
            elif spare >= usual:
                # A run without one of the kept settings may be as slow as the original.
                longest = max(usual, self._usual_seconds({}))
                return min(max(spare, _SLOW_FACTOR * usual), left, _hung_seconds(longest))
        return None

    def _repeats_to_keep_time_for(self) -> tuple[int, ...]:
        """Until something is kept, a trial with a short confirmation is better than no trial."""
        if self._search.best:
            return (_USUAL_REPEATS,)
        tried = sum(trial.outcome != "not-tried" for trial in self._search.trials.values())
        return (_USUAL_REPEATS, _MIN_REPEATS, *([0] if tried < _LIKELY_TRIALS else []))

    @property
    def _pair_seconds(self) -> float:
        return self._usual_seconds({}) + self._usual_seconds(self._search.best)

    def _usual_seconds(self, settings: Choice) -> float:
        search = self._search
        runs = search.runs_of(settings) or ([search.last_run] if search.last_run else [])
        times = [run.elapsed_seconds + search.window_seconds - run.window_seconds for run in runs]
        return _SLACK * median(times) if runs else 0.0

    def _longest_useful_seconds(self) -> float:
        """A trial that outlasts the whole job has already lost."""
        best = self._search.best
        run = self._search.runs_of(best)[-1]
        hung = _hung_seconds(self._usual_seconds(best))
        return max(run.seconds, hung) if run.is_whole_job else math.inf


def _hung_seconds(usual: float) -> float:
    return _HUNG_FACTOR * usual + _HUNG_SECONDS


def _repeats_wanted(search: Search) -> int:
    """Returns the fewest runs whose interval should be narrow, and well clear of no gain."""
    wanted = min(_WANTED_MARGIN, search.gain(search.best, over={}) / 2)
    for repeats in range(_USUAL_REPEATS, _MAX_REPEATS):
        if t_quantile(2 * repeats - 2, 0.975) * search.noise * math.sqrt(2 / repeats) <= wanted:
            return repeats
    return _MAX_REPEATS
