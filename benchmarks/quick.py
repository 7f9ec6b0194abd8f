"""How much sooner `--quick` answers than three full runs, and how far off its answer is."""

from dataclasses import asdict, dataclass
from statistics import mean, stdev

from benchmarks.bench import JOBS, RUNNER, Bench, Compared, say
from benchmarks.goals import Outcome, Row, at_least, within
from benchmarks.sizing import Shape, pace_of, steps_for

RUN_SECONDS = 300
SHAPES = {
    "quick-short": Shape("Many short epochs", "short-epochs.yaml", 4, 20, epoch_seconds=1.5),
    "quick-long": Shape("A few long epochs", "long-epochs.yaml", 4, 50, epochs=5),
    "quick-cached": Shape("A cached dataset", "cached.yaml", 4, 16, epoch_seconds=3),
}
_REPEATS = 3
# On a shared machine a later run can be a quarter faster, and none should come out short.
_MARGIN = 1.35
_ENDLESS = 100_000


@dataclass(frozen=True)
class Figures:
    full_elapsed_seconds: list[float]
    full_wall_seconds: list[float]
    quick_elapsed_seconds: float
    projected: bool
    quick_wall_seconds: float | None
    low: float | None
    high: float | None


def measure(bench: Bench, shape: Shape, run_seconds: float) -> Outcome:
    # If the runner refuses the job, that should show before the first long run.
    bench.run("dry-run", [RUNNER, "compare", JOBS / shape.job, "--quick", "--dry-run"])
    first, size = _first_full_run(bench, shape, _MARGIN * run_seconds)
    say(f"  sized to {size['epochs']} epochs of {size['steps']} steps")

    # They take turns, as the targets of a comparison do, since a shared machine drifts.
    full, stopped = [first], []
    for number in range(1, _REPEATS + 1):
        if number > 1:
            full.append(bench.compare(f"full-{number}", shape.job, "--repeats=1", **size))
        stopped.append(
            bench.compare(f"quick-{number}", shape.job, "--quick", "--repeats=1", **size)
        )
    quick = bench.merge("quick", stopped)

    wall = quick.target["wall"] or {}
    figures = Figures(
        full_elapsed_seconds=[each.elapsed_seconds for each in full],
        full_wall_seconds=[each.target["wall"]["seconds"] for each in full],
        quick_elapsed_seconds=quick.elapsed_seconds,
        projected=wall.get("projected", False),
        quick_wall_seconds=wall.get("seconds"),
        low=wall.get("low"),
        high=wall.get("high"),
    )
    raw = {
        **size,
        **asdict(figures),
        "quick_run_wall_seconds": [run["wall_seconds"] for run in quick.target["runs"]],
        "quick_steps_seconds": [each.target["split"]["steps"] for each in stopped],
        "quick_waiting_seconds": [each.target["split"]["waiting"] for each in stopped],
        "full_steps_seconds": [each.target["split"]["steps"] for each in full],
        "full_first_epoch_seconds": [each.target["first_epoch"]["seconds"] for each in full],
        "full_steady_epoch_seconds": [each.target["steady"]["seconds"] for each in full],
        "full_waiting_seconds": [each.target["split"]["waiting"] for each in full],
        "versions": [" ".join(pair) for pair in quick.target["setup"]["versions"].items()],
    }
    return Outcome(judge(shape.title, figures), raw)


def _first_full_run(
    bench: Bench, shape: Shape, run_seconds: float
) -> tuple[Compared, dict[str, int]]:
    """Returns the first full run, and the params with which the others do the same work."""

    def run(label: str, **params: float) -> Compared:
        return bench.compare(label, shape.job, "--repeats=1", **params)

    trial = run("calibration", epochs=shape.trial_epochs, steps=shape.trial_steps)
    pace = pace_of(trial.target["runs"][0], shape)
    train_seconds = max(1, run_seconds - pace.outside_seconds)
    steps = steps_for(shape, pace, train_seconds)
    if shape.epochs:
        first = run("full-1", epochs=shape.epochs, steps=steps)
    else:
        # Idle waits can add half to an epoch, so this run itself finds how many fill the time.
        first = run("full-1", epochs=_ENDLESS, steps=steps, stop_after=train_seconds)
    return first, {"epochs": len(first.target["runs"][0]["epoch_seconds"]), "steps": steps}


def judge(title: str, figures: Figures) -> list[Row]:
    walls = figures.full_wall_seconds
    truth = mean(walls)
    spread = stdev(walls) / truth
    saving = sum(figures.full_elapsed_seconds) / figures.quick_elapsed_seconds
    rows = [
        at_least(f"{title}: the shortest full run", min(walls), RUN_SECONDS, " s"),
        Row(f"{title}: the full runs' mean and spread", f"{truth:.1f} s ± {spread:.1%}"),
        at_least(f"{title}: `--quick` answers sooner by", saving, 10, "x"),
    ]
    error = f"{title}: error of the projection"
    if not figures.projected or figures.quick_wall_seconds is None:
        return [*rows, Row(error, "nothing was projected", "a projection", False)]
    low, high = figures.low, figures.high
    interval, holds = "none", False
    if low is not None and high is not None:
        interval, holds = f"{low:.1f}-{high:.1f} s", low <= truth <= high
    return [
        *rows,
        within(error, figures.quick_wall_seconds, truth, max(0.05, spread)),
        Row(f"{title}: its interval", interval, f"holds {truth:.1f} s", holds),
    ]
