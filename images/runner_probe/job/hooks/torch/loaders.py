"""Times the waits for torch's DataLoader, and counts the samples that it gives."""

import functools
import sys
import weakref
from typing import Any, NamedTuple, Optional

from runner_probe.job import curve
from runner_probe.job.frameworks import Clock
from runner_probe.job.hooks.torch import compiler
from runner_probe.job.inferred import of_thread, step_recorder
from runner_probe.job.inferred.passes import Pass, batch_length
from runner_probe.job.inferred.recorder import StepRecorder
from runner_probe.job.settings.loaders import input_of

_KNOWN_SAMPLERS = ("torch.utils.data.", "accelerate.data_loader")


class _Reading(NamedTuple):
    """What the probe keeps on a loader's iterator."""

    recorder: StepRecorder
    current_pass: Pass
    batch_size: Optional[int]
    samples: Optional[int]
    """The number of samples in the whole pass."""


def install(torch: Any) -> None:
    module = sys.modules["torch.utils.data.dataloader"]
    make_iterator, next_batch = module.DataLoader.__iter__, module._BaseDataLoaderIter.__next__

    @functools.wraps(make_iterator)
    def timed_iter(loader: Any) -> Any:
        if compiler.is_tracing():
            return make_iterator(loader)
        begun = compiler.observe(_begin_pass, loader)
        iterator = make_iterator(loader)
        if begun:
            compiler.observe(_keep_pass, loader, iterator, *begun)
        return iterator

    @functools.wraps(next_batch)
    def timed_next(iterator: Any) -> Any:
        if compiler.is_used and compiler.is_tracing():
            return next_batch(iterator)
        routine, reading = of_thread.recorder.routine, getattr(iterator, "_runner_probe", None)
        is_routine = (
            routine
            and reading
            and routine.reading is reading.current_pass
            and len(routine.samples) < routine.max_batches
        )
        mark = routine.mark() if is_routine else compiler.observe(_before_batch, reading)
        if mark is None or reading is None:
            return next_batch(iterator)
        try:
            if reading.current_pass.is_cut:
                raise StopIteration
            batch = next_batch(iterator)
        except StopIteration:
            compiler.observe(_end_pass, reading)
            raise
        if is_routine and of_thread.recorder.routine is routine:
            # A routine ends before the last batch, which may be short.
            is_full = reading.samples is not None
            routine.samples.append(
                reading.batch_size if is_full else compiler.observe(_count_samples, reading, batch)
            )
            routine.waits.append((mark, routine.mark()))
        else:
            compiler.observe(_after_batch, reading, mark, batch)
        if curve.wants_batches:
            compiler.observe(curve.note_batch, batch, reading.current_pass)
        return batch

    module.DataLoader.__iter__ = compiler.never_compiled(timed_iter)
    module._BaseDataLoaderIter.__next__ = compiler.never_compiled(timed_next)


def _begin_pass(loader: Any) -> Any:
    recorder = step_recorder()
    if recorder is None:
        return None
    # Accelerate makes the loader anew from its batch sampler.
    batches, samples, length = loader.batch_sampler, None, None
    is_plain = type(batches) is sys.modules["torch.utils.data"].BatchSampler
    size = batches.batch_size if is_plain else None
    # A sampler of the script's own may shuffle to find its length, so it is not asked.
    is_known = is_plain and type(batches.sampler).__module__.startswith(_KNOWN_SAMPLERS)
    if is_known and hasattr(batches.sampler, "__len__"):
        samples, length = len(batches.sampler), len(batches)
    begun = recorder.passes.begin("DataLoader", id(loader), length)
    begun.can_be_cut, begun.source = True, weakref.ref(loader)
    begun.settings = input_of(loader)
    # Starting the workers is a wait for input too.
    return _Reading(recorder, begun, size, samples), recorder.begin_input()


def _time_restart(reference: Any) -> float:
    loader, begun = reference(), Clock.now()
    if loader is None or not loader.num_workers:
        return 0.0
    iterator = loader._get_iterator()
    next(iterator, None)
    return Clock.now() - begun


def _keep_pass(loader: Any, iterator: Any, reading: _Reading, mark: Any) -> None:
    # Only now has the job's `loader_workers` been applied.
    if loader.num_workers and not getattr(loader, "persistent_workers", False):
        reading.current_pass.time_restart = functools.partial(_time_restart, weakref.ref(loader))
    reading.recorder.end_input(mark)
    iterator._runner_probe = reading


def _before_batch(reading: Optional[_Reading]) -> Any:
    # Another thread that reads ahead does not hold up the steps.
    if reading is None or step_recorder() is not reading.recorder:
        return None
    return reading.recorder.passes.before_batch(reading.current_pass)


def _after_batch(reading: _Reading, mark: Any, batch: Any) -> None:
    reading.recorder.passes.after_batch(reading.current_pass, mark, _count_samples(reading, batch))


def _count_samples(reading: _Reading, batch: Any) -> Optional[int]:
    size = reading.batch_size
    if size and reading.samples is not None:
        return min(size, reading.samples - size * reading.current_pass.batches)
    found = batch_length(batch)
    return min(size, found) if size and found else size or found


def _end_pass(reading: _Reading) -> None:
    step_recorder()  # This ends a routine.
    if reading.recorder.is_validating:
        reading.recorder.watch.clock.after_queued_work()
    reading.recorder.passes.end(reading.current_pass)
