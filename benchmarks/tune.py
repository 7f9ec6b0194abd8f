"""What `runner tune` finds, beside its own lines pasted in and the best of an exhaustive search."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.bench import JOBS, RUNNER, Bench, BenchError, python_for
from benchmarks.goals import Outcome, Row, at_least, at_most, within

BUDGET_SECONDS = 110
Settings = Mapping[str, object]


@dataclass(frozen=True)
class SlowJob:
    script: str
    framework: str
    cures: Sequence[str]
    """The settings that cure the faults which were put into the job."""
    grid: Mapping[str, Sequence[object]]
    """The exhaustive search tries every combination. None leaves a setting to the script."""


SLOW_JOBS = {
    "tune-torch": SlowJob(
        "tune_torch.py",
        "torch",
        ("loader_workers", "fused_optimizer"),
        {"loader_workers": (2, 4, 8), "fused_optimizer": (None, True), "threads": (None, 1)},
    ),
    "tune-keras-loader": SlowJob(
        "tune_keras_loader.py",
        "keras",
        ("loader_workers",),
        {"loader_workers": (2, 4, 8), "steps_per_execution": (None, 8)},
    ),
    "tune-keras-steps": SlowJob(
        "tune_keras_steps.py",
        "keras",
        ("steps_per_execution",),
        {"steps_per_execution": (None, 32, 128), "compile": (None, True)},
    ),
}


def measure(bench: Bench, job: SlowJob) -> Outcome:
    code = bench.folder / "code"
    code.mkdir()
    script = (JOBS / job.script).read_text("utf-8")
    (code / "train.py").write_text(script, "utf-8")

    path = _job_file(code, job, "tune", {"cpu": {}})
    flags = [f"--budget={BUDGET_SECONDS}s", f"--out={bench.folder / 'tune'}", "--format=json"]
    tuned = bench.run("tune", [RUNNER, "tune", path, *flags])
    tuning = json.loads(tuned.stdout.read_bytes())["tuning"]
    if not (best := tuning["best"]) or not best["confirmed"]:
        raise BenchError(f"`runner tune` confirmed no gain; see {bench.folder / 'tune'}")

    grid = combinations(job.grid)
    targets = {f"t{number}": {"settings": each} for number, each in enumerate(grid)}
    searched = _seconds(bench, _job_file(code, job, "exhaustive", targets), repeats=1)
    winner = grid[int(min(searched, key=searched.__getitem__)[1:])]

    # The best of many single runs flatters itself, so it is measured again beside the others.
    (code / "pasted.py").write_text(pasted(script, best["lines"]), "utf-8")
    finalists: dict[str, Any] = {
        "original": {},
        "pasted": {"command": "python pasted.py"},
        "tuned": {"settings": best["settings"]},
    }
    if winner != best["settings"]:
        finalists["winner"] = {"settings": winner}
    final = _seconds(bench, _job_file(code, job, "final", finalists), repeats=2)

    name, speedup = job.script, best["speedup"]["ratio"]
    found = ", ".join(f"{key}={value}" for key, value in best["settings"].items())
    is_cured = all(cure in best["settings"] for cure in job.cures)
    share = final.get("winner", final["tuned"]) / final["tuned"]
    by_pasting = final["original"] / final["pasted"]
    rows = [
        Row(
            f"{name}: `tune` finds", f"{speedup:.2f}x with {found}", ", ".join(job.cures), is_cured
        ),
        within(f"{name}: its lines, pasted, against its speedup", by_pasting, speedup, 0.15),
        at_least(f"{name}: its speed against the best of {len(grid)}", 100 * share, 95, "%"),
        # The budget does not cover starting the runner and writing the report.
        at_most(f"{name}: its time", tuned.elapsed_seconds, BUDGET_SECONDS + 5, " s"),
    ]
    raw: dict[str, object] = {
        "trials": [f"{each['settings']} {each['outcome']}" for each in tuning["trials"]],
        "exhaustive_winner": winner,
        **{f"{target}_seconds": seconds for target, seconds in final.items()},
    }
    return Outcome(rows, raw)


def combinations(grid: Mapping[str, Sequence[object]]) -> list[Settings]:
    """Returns every combination, but for the one that is the original."""
    points = (zip(grid, values, strict=True) for values in product(*grid.values()))
    every = ({name: value for name, value in point if value is not None} for point in points)
    return [settings for settings in every if settings]


def pasted(script: str, edits: Sequence[Mapping[str, str]]) -> str:
    """Puts each edit's code in place of the line that ends in `# paste: SETTING`."""
    for edit in edits:
        place = re.search(rf"^( *).*# paste: {edit['setting']}$", script, re.MULTILINE)
        if not place:
            raise BenchError(f"the job has no place for the line {edit['code']!r}")
        code = edit["code"] + ("," if edit["where"].startswith("in the call") else "")
        lines = "\n".join(place[1] + line for line in code.split("\n"))
        script = script[: place.start()] + lines + script[place.end() :]
    return script


def _job_file(folder: Path, job: SlowJob, name: str, targets: Mapping[str, object]) -> Path:
    keys = {"command": "python train.py", "python": str(python_for(job.framework)), "device": "cpu"}
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({**keys, "targets": targets}, indent=2), "utf-8")
    return path


def _seconds(bench: Bench, job_file: Path, repeats: int) -> dict[str, float]:
    """Returns the projected time of the whole job on each target."""
    case = bench.compare(job_file.stem, str(job_file), "--quick", f"--repeats={repeats}").case
    if unknown := [name for name, target in case["targets"].items() if not target["wall"]]:
        raise BenchError(f"--quick gave no time for the whole job of {', '.join(unknown)}")
    return {name: target["wall"]["seconds"] for name, target in case["targets"].items()}
