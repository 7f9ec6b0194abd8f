"""Chooses which settings are worth a trial, and in what order, from what a run showed."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from runner.job.settings import SETTINGS
from runner.results.manifest import SettingValue

# All of these are judgements. They decide only what is tried; a trial decides what is kept.
_WAITING_SHARE = 0.05  # A shorter wait for input is not worth a trial.
_TINY_STEP_SECONDS = 0.005  # In a shorter step, the framework's own work per step is a large part.
_LONG_STEP_SECONDS = 0.1  # In a longer one, that work is too small a part to measure.
_SECONDS_PER_EXECUTION = 0.1
_MAX_STEPS_PER_EXECUTION = 128  # On a tiny model, 128 measured 12% less time a step than 32.
_MAX_WORKERS = 32
_WORKERS_PER_CORE = 4  # Workers that wait for a disk or a network need no core.
_BLIND_FACTOR = 4  # Where the wait is unknown, mere doubling would use up the budget.
_BUSY_GPU_PERCENT = 50
_MIN_SECONDS_TO_COMPILE = 30  # `torch.compile` itself takes about this long, or longer.


@dataclass(frozen=True)
class Diagnosis:
    """What one run says about where its time goes. What is unknown is None."""

    in_effect: Mapping[str, SettingValue] = field(default_factory=dict)
    """The settings that have a meaning for this training, with the values that they had."""
    framework: str | None = None
    backend: str | None = None
    on_gpu: bool = False
    cores: int = 1
    step_seconds: float | None = None
    steps: int | None = None
    epoch_steps: int | None = None
    input_kind: str | None = None
    input_wait_share: float | None = None
    gpu_percent: float | None = None


@dataclass(frozen=True)
class Candidate:
    name: str
    value: SettingValue
    promise: float
    """A guess at the share of the job's time that it saves. It is used only for the order."""


def candidates_for(seen: Diagnosis) -> list[Candidate]:
    """Returns the settings that have a meaning here and are not in effect, the likeliest first."""
    found = [
        each
        for each in (*_for_input(seen), *_for_overhead(seen), *_for_arithmetic(seen))
        if each.name in seen.in_effect
        and not _is_in_effect(each, seen.in_effect[each.name])
        and (seen.on_gpu or not SETTINGS[each.name].needs_gpu)
    ]
    return sorted(found, key=lambda each: -each.promise)


def _is_in_effect(candidate: Candidate, value: object) -> bool:
    return bool(value) if candidate.value is True else value == candidate.value


def _count(seen: Diagnosis, name: str) -> int:
    value = seen.in_effect.get(name)
    return value if isinstance(value, int) else 0


def _for_input(seen: Diagnosis) -> Iterator[Candidate]:
    # Keras reads its input inside the step, where the probe cannot time the wait.
    wait = 0.3 if seen.input_wait_share is None else seen.input_wait_share
    if wait < _WAITING_SHARE:
        return
    workers = _count(seen, "loader_workers")
    most = min(_WORKERS_PER_CORE * seen.cores, _MAX_WORKERS)
    # A batch takes this many times as long to make as to train on, so it needs as many workers.
    needed = max(workers, 1) * max(wait / max(1 - wait, 0.01), 2)
    if seen.input_wait_share is None:
        needed = max(workers, 1) * _BLIND_FACTOR
    more = min(2 ** math.ceil(math.log2(needed)), most, max(2 * seen.cores, 2 * workers))
    if seen.in_effect.get("loader_workers") == "auto":
        more = 0
    if more > workers:
        # While a job waits for its workers, a faster step gains nothing and would be given up.
        hides_other_gains = workers and wait >= 2 * _WAITING_SHARE
        yield Candidate("loader_workers", more, 1 if hides_other_gains else wait)
    if max(workers, 1) < seen.cores < more:
        yield Candidate("loader_workers", seen.cores, wait / 10)
    if workers and (seen.step_seconds or _LONG_STEP_SECONDS) < _TINY_STEP_SECONDS:
        # Data that is in memory takes longer to hand over than to read.
        yield Candidate("loader_workers", 0, wait / 3)
    yield Candidate("prefetch", True, wait / 2)
    yield Candidate("pin_memory", True, wait / 4)


def _for_overhead(seen: Diagnosis) -> Iterator[Candidate]:
    busy = 1 - (seen.input_wait_share or 0)
    step = (seen.step_seconds or _LONG_STEP_SECONDS) * busy
    overhead = busy * min(1, _TINY_STEP_SECONDS / max(step, 1e-9))
    if step < _LONG_STEP_SECONDS:
        steps = min(_SECONDS_PER_EXECUTION / max(step, 1e-9), _MAX_STEPS_PER_EXECUTION)
        steps = min(steps, seen.epoch_steps or steps)
        # Keras cannot keep to `steps_per_epoch` unless that is a multiple of this number.
        near = range(math.ceil(steps / 2), round(2 * steps))
        divisors = [n for n in near if seen.epoch_steps and seen.epoch_steps % n == 0]
        steps = min(divisors, key=lambda n: abs(n - steps), default=2 ** round(math.log2(steps)))
        if steps > 2 * _count(seen, "steps_per_execution"):
            yield Candidate("steps_per_execution", steps, 0.6 * overhead)
    yield Candidate("fused_optimizer", True, 0.03 + 0.25 * overhead)
    threads = _count(seen, "threads") or seen.cores
    if not seen.on_gpu and threads > 1:
        # Threads cost more than they give in a tiny step, and take cores from a loader's workers.
        crowded = _count(seen, "loader_workers") > 1
        fewer = 1 if step < _TINY_STEP_SECONDS else threads // 2
        yield Candidate("threads", fewer, 0.02 + 0.2 * max(overhead, 0.5 * crowded))
    if not seen.on_gpu and threads < seen.cores:
        yield Candidate("threads", seen.cores, 0.3 * (busy - overhead))
    if seen.backend != "torch":
        yield Candidate("compile", True, 0.15 * busy)
    elif not seen.steps or seen.steps * step >= _MIN_SECONDS_TO_COMPILE:
        # It goes last, since each trial after it would have to compile too.
        yield Candidate("compile", True, 0)


def _for_arithmetic(seen: Diagnosis) -> Iterator[Candidate]:
    """The shares follow public tables: 16 bits give the most, then TF32, then the layout."""
    busy = 1 - (seen.input_wait_share or 0)
    is_tiny = (seen.step_seconds or _LONG_STEP_SECONDS) * busy < _TINY_STEP_SECONDS
    is_idle = is_tiny if seen.gpu_percent is None else seen.gpu_percent < _BUSY_GPU_PERCENT
    share = busy * (0.1 if is_idle else 1)
    yield Candidate("autocast", True, (0.6 if seen.on_gpu else 0.1) * share)
    yield Candidate("tf32", True, (0.02 if seen.in_effect.get("autocast") else 0.4) * share)
    yield Candidate("channels_last", True, 0.15 * share)
    yield Candidate("cudnn_benchmark", True, 0.1 * share)
