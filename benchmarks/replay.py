"""Does the interval of `--quick` hold the truth, when recorded step times are replayed?

Each job takes an hour. A run of it has a recording's first steps, and then goes round the rest from
a random place, so the job's true length is known. A recording lasts a minute or two, which means
that this checks the noise of that time scale, and not a machine that slows down over hours.

A long run sees much of such a recording, which flatters it. Each run is therefore also held against
a job that goes on with only the steps that the run did not see. That errs the other way, since
those few steps are a noisy sample too.
"""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, cycle, product
from statistics import fmean, median, quantiles

from benchmarks import traces
from benchmarks.bench import Bench, BenchError
from benchmarks.fake_job import FakeJob, FakeKerasFit, FakeTrainer, report_of
from benchmarks.goals import Outcome, Row, at_least

_JOB_SECONDS = 3600
_RUNS = 3
# With five frameworks, five shapes and two loops, this makes 200 comparisons of each recording.
_REPEATS = 4
_WARMUP_STEPS = 3
# The probe has one stopper for Keras's `fit`, and one for the loops that it infers.
LOOPS: dict[str, type[FakeJob]] = {"keras": FakeKerasFit, "inferred": FakeTrainer}


@dataclass(frozen=True)
class Shape:
    epoch_seconds: float
    queues: bool = False
    step_seconds: float = 0.0
    """Recorded steps are joined into steps of about this length."""


SHAPES = {
    "short_epochs": Shape(0.5),
    "long_epochs": Shape(360),
    "one_epoch": Shape(_JOB_SECONDS),
    "queued_steps": Shape(360, queues=True),
    "slow_steps": Shape(_JOB_SECONDS, step_seconds=1),
}


@dataclass(frozen=True)
class Projected:
    """A projected wall time and its interval, beside the true time."""

    seconds: float
    low: float
    high: float
    truth: float

    @property
    def holds(self) -> bool:
        return self.low <= self.truth <= self.high

    @property
    def error(self) -> float:
        return self.seconds / self.truth - 1

    @property
    def width(self) -> float:
        return (self.high - self.low) / self.truth


@dataclass(frozen=True)
class Comparison:
    together: Projected
    runs: list[Projected]
    against_unseen: list[Projected]
    """The runs that left some of the recording unseen, against the pace of that part."""
    timed_seconds: list[float]
    """How long each run went on after its first step."""


def replay(
    trace: Sequence[float], shape: Shape, loop: type[FakeJob], draw: random.Random
) -> Comparison:
    warmup, rest = _steps_of(trace, shape)
    steps = max(1, round(shape.epoch_seconds / fmean(rest)))
    epochs = round(_JOB_SECONDS / shape.epoch_seconds)

    def job_seconds(later_steps: Sequence[float]) -> float:
        return sum(warmup) + (epochs * steps - len(warmup)) * fmean(later_steps)

    starts = [draw.randrange(len(rest)) for _ in range(_RUNS)]
    orders = [rest[start:] + rest[:start] for start in starts]
    jobs = [loop(epochs, steps, chain(warmup, cycle(order)), shape.queues) for order in orders]
    target, truth = report_of([job.run() for job in jobs]), job_seconds(rest)
    runs, against_unseen, timed_seconds = [], [], []
    for run, job, order in zip(target["runs"], jobs, orders, strict=True):
        if not (own := run["projection"]):
            raise BenchError("a replayed run was not stopped")
        times = run["wall_seconds"], own["wall_low"], own["wall_high"]
        runs.append(Projected(*times, truth))
        if unseen := order[job.steps_done - len(warmup) :]:
            against_unseen.append(Projected(*times, job_seconds(unseen)))
        timed_seconds.append(own["stopped_after_seconds"] - warmup[0])
    wall = target["wall"]
    together = Projected(wall["seconds"], wall["low"], wall["high"], truth)
    return Comparison(together, runs, against_unseen, timed_seconds)


def _steps_of(trace: Sequence[float], shape: Shape) -> tuple[list[float], list[float]]:
    """Returns the seconds of the job's first steps, and those of the steps that it repeats."""
    warmup, rest = list(trace[:_WARMUP_STEPS]), list(trace[_WARMUP_STEPS:])
    joined = round(shape.step_seconds / fmean(rest))
    if joined <= 1:
        return warmup, rest
    rest = [sum(rest[at : at + joined]) for at in range(0, len(rest) - joined + 1, joined)]
    return [sum(warmup) + rest[0]], rest


def measure(bench: Bench) -> Outcome:
    rows: list[Row] = []
    raw: dict[str, object] = {}
    for path in sorted(traces.FOLDER.glob("*.json")):
        recorded, draw = [*traces.load(path).values()] * _REPEATS, random.Random(0)
        by_kind = {
            f"{loop}_{shape}": [replay(each, SHAPES[shape], LOOPS[loop], draw) for each in recorded]
            for loop, shape in product(LOOPS, SHAPES)
        }
        rows += judge(f"Replay of {path.stem}", [*chain(*by_kind.values())])
        for kind, comparisons in by_kind.items():
            figures = "; ".join(row.figure for row in judge("", comparisons))
            raw[f"{path.stem}_{kind}, in the order of the table's rows"] = figures
    if not rows:
        raise BenchError(
            f"{traces.FOLDER} has no recording; run `python -m benchmarks.traces NAME`"
        )
    return Outcome(rows, raw)


def judge(title: str, comparisons: Sequence[Comparison]) -> list[Row]:
    rows = []
    groups = {
        f"intervals of {_RUNS} runs": [each.together for each in comparisons],
        "single runs": [run for each in comparisons for run in each.runs],
        "single runs, against unseen steps": [
            run for each in comparisons for run in each.against_unseen
        ],
    }
    for what, projections in groups.items():
        if not projections:
            continue
        held = 100 * fmean(each.holds for each in projections)
        error = median(abs(each.error) for each in projections)
        width = median(each.width for each in projections)
        rows += [
            at_least(f"{title}: of {len(projections)} {what}, the truth is in", held, 90, "%"),
            Row(
                f"{title}: their median error, and width from end to end",
                f"{error:.1%}, {width:.1%}",
            ),
        ]
    seconds = [timed for each in comparisons for timed in each.timed_seconds]
    figure = " / ".join(f"{each:.1f}" for each in quantiles(seconds))
    return [*rows, Row(f"{title}: a run's time after its first step, quartiles", f"{figure} s")]
