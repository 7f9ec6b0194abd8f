"""A whole comparison against the least that could time the same containers."""

import json
import shlex
from statistics import mean

from benchmarks.bench import JOBS, RUNNER, Bench
from benchmarks.goals import Outcome, at_most

_ROUNDS = 3
_RUNS = 5


def measure(bench: Bench) -> Outcome:
    image = bench.run("image", [RUNNER, "build", "cpu"]).stdout.read_text().strip()
    commands = [_bare_run(image, f"--cpuset-cpus={_first_core(bench, image)}"), _bare_run(image)]
    ours: list[float] = []
    theirs: list[float] = []
    our_walls: list[float] = []
    their_runs: list[float] = []

    def runner(label: str) -> None:
        compared = bench.compare(label, "three-seconds.yaml", f"--repeats={_RUNS}")
        ours.append(compared.elapsed_seconds)
        our_walls.append(mean(t["wall"]["seconds"] for t in compared.case["targets"].values()))

    def hyperfine(label: str) -> None:
        export = bench.folder / f"{label}.json"
        options = ["--shell=none", f"--runs={_RUNS}", f"--export-json={export}"]
        theirs.append(bench.run(label, ["hyperfine", *options, *commands]).elapsed_seconds)
        their_runs.append(mean(each["mean"] for each in json.loads(export.read_bytes())["results"]))

    for number in range(1, _ROUNDS + 1):
        # They take turns to go first, so that a drifting machine favours neither.
        for side in (hyperfine, runner) if number % 2 else (runner, hyperfine):
            side(f"{side.__name__}-{number}")

    title = "A whole comparison against hyperfine over bare `docker run`"
    raw: dict[str, object] = {
        "runner_seconds": ours,
        "hyperfine_seconds": theirs,
        "job_wall_seconds": our_walls,
        "docker_run_seconds": their_runs,
        "image": image,
    }
    return Outcome([at_most(title, mean(ours) / mean(theirs), 1.08, "x")], raw)


def _bare_run(image: str, *options: str) -> str:
    mount = [f"--volume={JOBS}:/job:ro", "--workdir=/job"]
    job = ["python", "three_seconds.py"]
    return shlex.join(["docker", "run", "--rm", *mount, *options, image, *job])


def _first_core(bench: Bench, image: str) -> int:
    """Returns the core that `cpus: 1` pins a job to. Asking also warms the engine up."""
    ask = ["python", "-c", "import os; print(min(os.sched_getaffinity(0)))"]
    return int(bench.run("core", ["docker", "run", "--rm", image, *ask]).stdout.read_text())
