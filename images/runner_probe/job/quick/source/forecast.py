"""Runs the copy of the script's loops to its end."""

from typing import Any, Dict, List, Optional

from runner_probe.job.quick.source.skeleton import Skeleton
from runner_probe.job.quick.source.values import ENDLESS, Items, Unknown

# This many turns take about half a second. Training on ImageNet for 300 epochs has 1.5 million.
MAX_TURNS = 3_000_000


class Forecast:
    """One run of the copy. A loop of unknown length gets `guess` turns."""

    def __init__(
        self, skeleton: Skeleton, guess: int, max_turns: int, needs_certainty: bool
    ) -> None:
        self._guess, self._needs_certainty = guess, needs_certainty
        self.is_certain, self.has_guessed, self.is_upper_bound = True, False, False
        self.epoch_starts = [0]
        """The number of steps before each epoch."""
        self.runs: Dict[int, List[int]] = {}
        """For each of `Skeleton.branches`, the number of steps before each time that it runs."""
        fuel = iter(range(max_turns))
        names: Dict[str, Any] = dict(skeleton.counters.namespace, range=range, zip=zip, fuel=fuel)
        names.update(steps=0, synced=True, epoch_starts=self.epoch_starts, End=_End)
        names.update(doubt=self._doubt, size_of=self._size_of, ran=self._ran)
        exec(skeleton.code, names)
        try:
            names["run"]()
        except _End:
            pass
        except (Unknown, ArithmeticError, LookupError, TypeError, ValueError, NameError):
            self.is_certain = False
        self.is_certain = self.is_certain and next(fuel, None) is not None
        self.steps: int = names["steps"]

    @property
    def epoch_steps(self) -> Optional[int]:
        """The steps of each epoch but the last, which may be short. It is None if they differ."""
        ends = self.epoch_starts[1:] or [self.steps]
        sizes = {end - start for start, end in zip(self.epoch_starts, ends)}
        return max(sizes) if 0 < max(sizes) <= min(sizes) + 1 else None

    @property
    def epochs(self) -> int:
        ends = [*self.epoch_starts[1:], self.steps]
        return sum(end > start for start, end in zip(self.epoch_starts, ends))

    def _doubt(self) -> None:
        self.is_certain = False
        if self._needs_certainty:
            raise Unknown

    def _size_of(self, items: Items, depth: int) -> int:
        self.is_upper_bound = self.is_upper_bound or items.is_upper_bound
        if items.size is not None:
            return items.size
        if not depth:  # Only a limit on a counter can tell where the outermost loop ends.
            self.is_upper_bound = True
            return ENDLESS
        self.has_guessed = True
        return self._guess

    def _ran(self, branch: int, steps: int) -> None:
        self.runs.setdefault(branch, []).append(steps)


class _End(Exception):
    """The script leaves its loops by ending its process."""
