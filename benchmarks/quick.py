"""How soon `--quick` answers for a job of an hour, and how far off its answer is.

A full run of a few epochs stands for the hour: its later epochs are added as often as they lack.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from statistics import mean, median, stdev
from typing import Any

from benchmarks.bench import Bench, BenchError, Compared, python_for, say
from benchmarks.goals import Outcome, Row, at_least, at_most, within

_HOUR = 3600
_MIN_STEPS = 4
_RUNS = 3
_SLEEP_SECONDS = 0.02
_FRAMEWORKS = {
    "keras": "Keras",
    "torch": "PyTorch",
    "lightning": "Lightning",
    "transformers": "Transformers",
    "jax": "JAX",
}


@dataclass(frozen=True)
class Shape:
    title: str
    job: str
    epoch_seconds: float
    full_epochs: int
    """The epochs that a full run really trains."""
    params: Mapping[str, object] = field(default_factory=dict)
    lasts_an_hour: bool = True
    turns: int = _RUNS
    """The number of full runs. The quick runs are shared out between them."""
    tolerance: float = 0.05
    has_time_goals: bool = False


def _classifier(framework: str) -> Shape:
    params = {"python": python_for(framework), "framework": framework}
    return Shape(_FRAMEWORKS[framework], "classifier.yaml", 6, 5, params, has_time_goals=True)


def _paced(framework: str) -> Shape:
    shape = _classifier(framework)
    title, params = f"{shape.title}, paced by sleep", {**shape.params, "sleep": _SLEEP_SECONDS}
    return replace(shape, title=title, full_epochs=3, params=params, turns=1, tolerance=0.02)


SHAPES = {
    **{f"quick-{name}": _classifier(name) for name in _FRAMEWORKS},
    **{f"paced-{name}": _paced(name) for name in _FRAMEWORKS},
    "tensorflow-short": Shape("TensorFlow, short epochs", "short-epochs.yaml", 1.5, 20),
    "tensorflow-cached": Shape("TensorFlow, a cached dataset", "cached.yaml", 3, 8),
    "tensorflow-long": Shape(
        "TensorFlow, two long epochs", "long-epochs.yaml", 20, 2, lasts_an_hour=False
    ),
}


@dataclass(frozen=True)
class Figures:
    full_seconds: list[float]
    """The wall time of each full run, with the epochs that it lacks."""
    answer_seconds: float
    """The time of the commands that made the quick runs."""
    after_first_step_seconds: list[float]
    """For each quick run, the time from the end of its first step to its own end."""
    projected_seconds: float | None
    low: float | None
    high: float | None


def measure(bench: Bench, shape: Shape) -> Outcome:
    def full_run(label: str, **size: int) -> dict[str, Any]:
        only = ["--only=first"] if shape.job == "classifier.yaml" else []
        done = bench.compare(label, shape.job, "--repeats=1", *only, **shape.params, **size)
        return dict(done.target["runs"][0])

    if "sleep" in shape.params:
        step_seconds = _SLEEP_SECONDS
    else:
        step_seconds = full_run("sizing", epochs=3, steps=20)["steady_step_seconds"]
    steps = max(_MIN_STEPS, math.ceil(shape.epoch_seconds / step_seconds))

    # Full and quick runs take turns, as the targets of a comparison do, since a machine drifts.
    full: list[dict[str, Any]] = []
    stopped: list[Compared] = []
    for turn in range(1, shape.turns + 1):
        full.append(full_run(f"full-{turn}", epochs=shape.full_epochs, steps=steps))
        if turn == 1:
            epochs = planned_epochs(full[0]) if shape.lasts_an_hour else shape.full_epochs
            say(f"  sized to {epochs} epochs of {steps} steps")
        size = {**shape.params, "epochs": epochs, "steps": steps}
        flags = "--quick", f"--repeats={_RUNS // shape.turns}"
        stopped.append(bench.compare(f"quick-{turn}", shape.job, *flags, **size))
    quick = bench.merge("quick", stopped)

    targets = list(quick.case["targets"].values())
    runs = [run for target in targets for run in target["runs"]]
    wall = targets[0]["wall"] or {}
    figures = Figures(
        full_seconds=[scaled_seconds(run, epochs) for run in full],
        answer_seconds=quick.elapsed_seconds,
        after_first_step_seconds=[_after_first_step(Path(run["log"])) for run in runs],
        projected_seconds=wall.get("seconds") if wall.get("projected") else None,
        low=wall.get("low"),
        high=wall.get("high"),
    )
    raw = {
        "epochs": epochs,
        "steps": steps,
        **asdict(figures),
        "projected_run_seconds": [run["wall_seconds"] for run in runs],
        "full_step_seconds": [run["steady_step_seconds"] for run in full],
        "quick_step_seconds": [run["steady_step_seconds"] for run in runs],
        "versions": [" ".join(pair) for pair in targets[0]["setup"]["versions"].items()],
    }
    return Outcome(judge(shape, figures), raw)


def planned_epochs(run: Mapping[str, Any]) -> int:
    """Returns the number of epochs with which this full run would have taken an hour."""
    epochs = run["epoch_seconds"]
    return len(epochs) + math.ceil((_HOUR - float(run["wall_seconds"])) / float(mean(epochs[1:])))


def scaled_seconds(run: Mapping[str, Any], epochs: int) -> float:
    seconds = run["epoch_seconds"]
    return float(run["wall_seconds"] + (epochs - len(seconds)) * mean(seconds[1:]))


def _after_first_step(log: Path) -> float:
    events = [json.loads(line) for line in log.with_name("events.jsonl").read_bytes().splitlines()]
    first = next((event for event in events if event["type"] == "steps"), None)
    if first is None:
        raise BenchError(f"the probe saw no steps in {log.parent}")
    return float(events[-1]["wall_seconds"] - first["t"])


def judge(shape: Shape, figures: Figures) -> list[Row]:
    title, full, ends = shape.title, figures.full_seconds, figures.after_first_step_seconds
    truth = mean(full)
    spread = stdev(full) / truth if len(full) > 1 else 0
    rows = [Row(f"{title}: a full run", f"{truth:.0f} s" + (f" ± {spread:.1%}" if spread else ""))]
    ending = f"{title}: a quick run's end, after its first step"
    if shape.has_time_goals:
        saving = len(ends) * truth / figures.answer_seconds
        rows.append(at_most(ending, median(ends), 4, " s"))
        rows.append(at_least(f"{title}: `--quick` answers sooner by", saving, 200, "x"))
    else:
        rows.append(Row(ending, f"{median(ends):.1f} s"))
    error = f"{title}: error of the projection"
    if figures.projected_seconds is None:
        return [*rows, Row(error, "nothing was projected", "a projection", False)]
    low, high = figures.low, figures.high
    interval, holds = "none", False
    if low is not None and high is not None:
        interval, holds = f"{low:.0f}-{high:.0f} s", low <= truth <= high
    return [
        *rows,
        within(error, figures.projected_seconds, truth, max(shape.tolerance, spread)),
        Row(f"{title}: its interval", interval, f"holds {truth:.0f} s", holds),
    ]
