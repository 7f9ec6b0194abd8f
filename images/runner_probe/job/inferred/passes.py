"""Follows passes over data loaders, to tell the training's input from a validation's."""

from typing import TYPE_CHECKING, Any, Callable, Iterator, List, Optional, Set

from runner_probe.job.windows import total

if TYPE_CHECKING:
    from runner_probe.job.inferred.recorder import StepRecorder
    from runner_probe.job.quick.rehearsal import Rehearsal

# Accelerate and timm read one batch ahead, so they take two before the first step.
_MAX_BATCHES_BEFORE_A_STEP = 2


class Pass:
    """One iterator over a loader."""

    def __init__(self, kind: str, loader: int, length: Optional[int], begun: float) -> None:
        self.kind, self.loader, self.length = kind, loader, length
        self.batches, self.loader_id = 0, loader
        """`loader_id` is the `id` of the object that the script iterates over."""
        self.settings: Any = None
        """The loader's `settings.shared.Input`, if the hook has one."""
        self.is_exhausted = self.has_trained = False
        self.unused = 0
        """The number of batches that were taken since the last work of a step."""
        self.unused_samples: Optional[int] = 0
        self.unused_since: Optional[float] = begun
        self.spare_steps = 0
        """The number of steps that can still run on batches that were read ahead."""
        self.can_be_cut = self.is_cut = False
        """A hook that sets the first ends the pass early once `--quick` sets the second."""
        self.source: Optional[Callable[[], Any]] = None
        """A weak reference to the loader, if it is torch's."""
        self.time_restart: Optional[Callable[[], float]] = None
        """Returns the seconds that the loader needs to start its workers for another pass."""

    @property
    def is_whole(self) -> bool:
        return self.is_exhausted or self.batches == self.length


class Passes:
    """A hook calls `begin`, then `before_batch` and `after_batch` around each request for one."""

    def __init__(self, recorder: "StepRecorder") -> None:
        self._recorder = recorder
        self.training: Optional[Pass] = None
        """The pass that gives the epochs, where the script's loops do not."""
        self.unused: List[Pass] = []
        """The passes that gave batches since the last work of a step."""
        self.last: Optional[Pass] = None
        """The pass that was last begun or asked for a batch."""
        self.rehearsal: Optional[Rehearsal] = None
        self._last_used: List[Pass] = []

    def begin_fit(self) -> None:
        """Forgets the pass of an earlier fit, which a `break` may have left unfinished."""
        if self._last_used and self.training not in self._last_used:
            self.training = self._last_used[0]

    def begin(self, kind: str, loader: int, length: Optional[int]) -> Pass:
        """Starts a pass. `loader` identifies what it reads, and `length` counts its batches."""
        self._leave_last()
        self._drop([reading for reading in self.unused if reading.loader == loader])
        last = self.last
        took_one = last and last.has_trained and last.batches == 1 and not last.is_whole
        if last and took_one and last.loader == loader:
            last.batches = 0  # Each step takes `next(iter(loader))`.
            return last
        # A step may take its batches from two loaders.
        is_zipped = last and last.loader != loader and not (last.batches or last.is_exhausted)
        if not is_zipped and not self.holds_training_batch():
            self._recorder.interrupt()
        self.last = Pass(kind, loader, length, self._recorder.watch.now())
        if self.rehearsal:
            self.rehearsal.begin_pass(self.last)
        return self.last

    def before_batch(self, reading: Pass) -> Any:
        """Returns a mark to give to `after_batch`."""
        if self.rehearsal:
            self.rehearsal.before_batch(reading)
        if reading is not self.last:
            self._leave_last()
            self.last = reading
        if reading.unused_since is None and not reading.has_trained:
            reading.unused_since = self._recorder.watch.now()
        return self._recorder.begin_input()

    def after_batch(self, reading: Pass, mark: Any, samples: Optional[int]) -> None:
        self._recorder.end_input(mark)
        self.add_batch(reading, samples)
        if self.rehearsal:
            self.rehearsal.after_batch(reading)

    def add_batch(self, reading: Pass, samples: Optional[int]) -> None:
        reading.batches += 1
        reading.unused += 1
        if reading.unused == 1:
            self.unused.append(reading)
        reading.unused_samples = total([reading.unused_samples, samples])

    def end(self, reading: Pass) -> None:
        """Notes that the pass has no more batches."""
        reading.is_exhausted = True
        if reading.has_trained:
            self._recorder.expect_last_step()
        elif reading.unused > _MAX_BATCHES_BEFORE_A_STEP or self._recorder.is_validating:
            self._report_validation(reading)
        if self.rehearsal:
            self.rehearsal.end_pass(reading)

    def holds_training_batch(self) -> bool:
        return any(map(self._is_for_training, self.unused))

    def use_for_step(self) -> Optional[int]:
        """Gives a step the batches that were taken since the last one. Returns their samples."""
        samples = total([reading.unused_samples for reading in self.unused])
        for reading in self.unused:
            if not reading.has_trained:
                reading.has_trained, reading.spare_steps = True, reading.unused - 1
                before = self.training
                if before is None or before.is_whole or before.loader == reading.loader:
                    self.training = reading
            reading.unused = reading.unused_samples = 0
        self._last_used = self.unused[:]
        self.unused.clear()
        return samples

    def drop_other_batches(self) -> None:
        """Forgets the unused batches, except those that the next step is likely to use."""
        self._drop([reading for reading in self.unused if not self._is_for_training(reading)])

    def _drop(self, passes: List[Pass]) -> None:
        for reading in passes:
            reading.unused, reading.unused_samples, reading.unused_since = 0, 0, None
            self.unused.remove(reading)

    def _is_for_training(self, reading: Pass) -> bool:
        is_early = reading.batches <= _MAX_BATCHES_BEFORE_A_STEP and not reading.is_exhausted
        is_known = self.training is not None and reading.loader == self.training.loader
        return reading.has_trained or (is_known and is_early)

    def _leave_last(self) -> None:
        last = self.last
        if last and not last.has_trained and last.unused > (0 if last.is_exhausted else 1):
            self._report_validation(last)

    def _report_validation(self, reading: Pass) -> None:
        recorder = self._recorder
        if recorder.trainer is None:
            recorder.begin_validation(reading.unused_since)
            recorder.end_validation()


def batch_length(batch: Any) -> Optional[int]:
    """Returns the first dimension that all the arrays of a batch share, or None if they differ."""
    lengths: Set[Any] = set(_lengths(batch))
    length = lengths.pop() if len(lengths) == 1 else None
    return length if isinstance(length, int) else None


def _lengths(value: Any) -> Iterator[Any]:
    shape = getattr(value, "shape", None)
    if shape is not None:
        yield from tuple(shape)[:1]
    elif isinstance(value, (list, tuple)) or hasattr(value, "keys"):
        for item in value.values() if hasattr(value, "keys") else value:
            yield from _lengths(item)
