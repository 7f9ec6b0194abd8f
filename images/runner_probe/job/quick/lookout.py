"""Looks for what the stopped run of an inferred fit would miss: rare branches, and a cache."""

from typing import Any, Dict, List, Optional

from runner_probe.job.faults import attempt
from runner_probe.job.inferred.loops import Nest
from runner_probe.job.inferred.passes import Pass
from runner_probe.job.quick import caches
from runner_probe.job.quick.branches import Branches
from runner_probe.job.quick.pauses import Series
from runner_probe.job.quick.progress import Progress
from runner_probe.job.training import Interval
from runner_probe.job.windows import Window


class Lookout:
    """It is made in the fit's first step. `nest` is None if there is a trainer."""

    def __init__(self, nest: Optional[Nest], reading: Optional[Pass], progress: Progress) -> None:
        self._branches = attempt(Branches.around_step, nest, reading) if nest else None
        self._progress, self._epoch_steps = progress, progress.epoch_steps
        self._intervals: Dict[Series, List[Optional[Interval]]] = {}
        self._caches: List[Dict[str, Any]] = []

    def note_pause(self, series: Series) -> None:
        """Is called inside a pause. If that is in a branch on a counter, it tells the interval."""
        if self._branches is None:
            return
        found = self._intervals.setdefault(series, [])
        here = attempt(
            self._branches.interval_here, self._epoch_steps or self._progress.epoch_steps
        )
        if here not in found:
            found.append(here)
            # Pauses of one kind that come from several places have no one interval.
            series.stated = here if len(found) == 1 else None

    def waits_for_cache(
        self, reading: Optional[Pass], windows: List[Window], window: float
    ) -> bool:
        """Is called when the job is about to end. True if the first epoch should run whole."""
        progress, loader = self._progress, reading.source() if reading and reading.source else None
        waited = sum(each.input_wait_seconds or 0.0 for each in windows[1:])
        if waited < caches.MIN_SHARE_OF_STEP * sum(each.seconds for each in windows[1:]):
            return False
        if not reading or not reading.length or loader is None or progress.epochs:
            return False
        pass_steps = reading.length * progress.steps / reading.batches
        if (progress.total_steps or float("inf")) <= pass_steps:
            return False  # No item is read twice.
        samples = loader.batch_sampler.batch_size * reading.batches / progress.steps
        step, each = progress.step_seconds, samples / max(1, loader.num_workers)
        cache = attempt(caches.find_cache, loader.dataset, each, step, window)
        if cache is None:
            return False
        # Each worker, and each rank, would fill a cache of its own over many epochs.
        is_filled = not loader.num_workers and len(loader.batch_sampler.sampler) == len(
            loader.dataset
        )
        is_near = (pass_steps - progress.steps) * step <= caches.PATIENCE_WINDOWS * window
        is_epoch = pass_steps <= (progress.epoch_steps or 0) + 1
        if cache.is_harmless and is_filled and is_near and is_epoch:
            return True
        self._caches.append(cache.unseen())
        return False

    def unseen(self, has_restarted: bool) -> List[Dict[str, Any]]:
        """`has_restarted` is True if a rehearsal has timed all that ends this epoch."""
        progress = self._progress
        if self._branches is None:
            return self._caches
        done = progress.steps + ((progress.steps_left_in_epoch or 0) + 1 if has_restarted else 0)
        since = progress.steps - sum(steps for _, steps in progress.steady)
        rare = self._branches.unseen(done, since, progress.epoch_steps)
        stated = {series.stated.setting for series in self._intervals if series.stated}
        return self._caches + [each for each in rare if each["place"] not in stated]
