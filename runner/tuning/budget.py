"""Shares a machine's time between its targets' searches, and keeps enough back to confirm them."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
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
_COMPILING_FACTOR = 1.5  # A judgement: with less time than this, a trial that compiles is hopeless.


@dataclass(frozen=True)
class Turn:
    target: str
    proposal: Proposal
    limit_seconds: float
    """The run is ended after this time."""


class Budget:
    def __init__(
        self, searches: Mapping[str, Search], seconds: float, clock: Callable[[], float]
    ) -> None:
        self._searches = searches
        self._clock = clock
        self._spent = dict.fromkeys(searches, 0.0)
        self.deadline = clock() + seconds - _ENDING_SECONDS

    @property
    def seconds_left(self) -> float:
        return self.deadline - self._clock()

    def turns(self) -> Iterator[Turn]:
        """Yields the runs to make. The caller gives each result to that target's search."""
        while active := [name for name, search in self._searches.items() if search.proposal]:
            name = min(active, key=self._spent.__getitem__)
            search = self._searches[name]
            assert search.proposal
            if (limit := self._limit(search, search.proposal)) is None:
                search.read(None)
                continue
            began = self._clock()
            yield Turn(name, search.proposal, limit)
            self._spent[name] += self._clock() - began

    def repeats_to_confirm(self) -> int:
        """Returns the runs of each side, or 0 if too few fit.

        The number is fixed before those runs: deciding on their results would spoil the interval.
        """
        if not (each := self._confirming_seconds()):
            return 0
        fit = int(self.seconds_left / each)
        wanted = max(map(_repeats_wanted, self._searches.values()))
        return min(fit, wanted) if fit >= _MIN_REPEATS else 0

    def limit_to_confirm(self) -> float:
        """Returns the time after which a run of the confirmation is taken to have hung."""
        searches = self._searches.values()
        return _hung_seconds(
            max(_usual_seconds(s, each) for s in searches for each in ({}, s.best))
        )

    def _limit(self, search: Search, proposal: Proposal) -> float | None:
        """Returns the time that the run may take, or None if there is no time for it."""
        left, usual = self.seconds_left, _usual_seconds(search, search.best)
        if not usual or (proposal.stage == "original" and left > usual):
            # A target that has not run yet gets its share, so that it cannot starve the others.
            waiting = sum(not spent for spent in self._spent.values())
            return left / max(waiting, 1) if left > 0 else None
        if proposal.stage == "explore":
            left -= sum(map(_pruning_seconds, self._searches.values()))
        each = self._confirming_seconds(hopeful=search)
        for repeats in self._repeats_to_keep_time_for(search):
            spare = left - repeats * each
            if proposal.settings.get("compile") and not search.runs_of(proposal.settings):
                # If it wins, each run of the confirmation will compile as long.
                limit = (spare + repeats * usual) / (repeats + 1)
                if limit >= _COMPILING_FACTOR * usual:
                    return min(limit, _longest_useful_seconds(search, usual))
            elif spare >= usual:
                return min(max(spare, _COMPILING_FACTOR * usual), left, _hung_seconds(usual))
        return None

    def _repeats_to_keep_time_for(self, search: Search) -> tuple[int, ...]:
        """Until something is kept, a trial with a short confirmation is better than no trial."""
        if any(other.best for other in self._searches.values()):
            return (_USUAL_REPEATS,)
        tried = sum(trial.outcome != "not-tried" for trial in search.trials.values())
        return (_USUAL_REPEATS, _MIN_REPEATS, *([0] if tried < _LIKELY_TRIALS else []))

    def _confirming_seconds(self, hopeful: Search | None = None) -> float:
        """Returns the time of one repeat of the confirmation, if `hopeful` too finds a gain."""
        tuned = [each for each in self._searches.values() if each.best or each is hopeful]
        if not tuned:
            return 0.0
        originals = sum(_usual_seconds(search, {}) for search in self._searches.values())
        return originals + sum(_usual_seconds(search, search.best) for search in tuned)


def _usual_seconds(search: Search, settings: Choice) -> float:
    runs = search.runs_of(settings) or ([search.last_run] if search.last_run else [])
    return _SLACK * median(run.elapsed_seconds for run in runs) if runs else 0.0


def _hung_seconds(usual: float) -> float:
    return _HUNG_FACTOR * usual + _HUNG_SECONDS


def _longest_useful_seconds(search: Search, usual: float) -> float:
    """A trial that outlasts the whole job has already lost."""
    best = search.runs_of(search.best)[-1]
    return max(best.seconds, _hung_seconds(usual)) if best.is_whole_job else math.inf


def _pruning_seconds(search: Search) -> float:
    return max(len(search.best) - 1, 0) * _usual_seconds(search, search.best)


def _repeats_wanted(search: Search) -> int:
    """Returns the fewest runs whose interval should be narrow, and well clear of no gain."""
    if not search.best:
        return _USUAL_REPEATS
    wanted = min(_WANTED_MARGIN, search.gain(search.best, over={}) / 2)
    for repeats in range(_USUAL_REPEATS, _MAX_REPEATS):
        if t_quantile(2 * repeats - 2, 0.975) * search.noise * math.sqrt(2 / repeats) <= wanted:
            return repeats
    return _MAX_REPEATS
