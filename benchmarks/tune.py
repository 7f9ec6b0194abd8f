"""What `runner tune` finds, beside its own lines pasted in and the best of an exhaustive search."""

import json
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from benchmarks.bench import JOBS, RUNNER, Bench, BenchError, python_for
from benchmarks.goals import Outcome, Row, at_least, at_most, within
from runner.analysis.text.tuning import label_of, outcome_of
from runner.results.tuning import TrialOutcome

BUDGET_SECONDS = {"torch": 90, "keras": 120}  # Each has time for about 15 runs.
Settings = Mapping[str, object]


@dataclass(frozen=True)
class SlowJob:
    script: str
    framework: str
    cures: Sequence[str]
    """The settings that cure the faults which were put into the job."""
    grid: Mapping[str, Sequence[object]]
    """The exhaustive search tries every combination. None leaves a setting to the script."""


# Their epochs take over 10 s even when tuned, since --quick runs shorter ones whole.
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


PLANTED_JOBS = {"torch": "offset_torch.py", "keras": "offset_keras.py"}
"""These learn nothing under `autocast`."""
# A job's own settings are not tried, so with these `autocast` is the only trial.
_ALL_BUT_AUTOCAST: Mapping[str, Settings] = {
    "torch": {"compile": False, "threads": 2, "fused_optimizer": False, "loader_workers": 0},
    "keras": {"compile": False, "threads": 2, "steps_per_execution": 1},
}


def measure(bench: Bench, job: SlowJob) -> Outcome:
    code = _copy(bench, job.script)
    budget = BUDGET_SECONDS[job.framework]
    job_file = _job_file(code, job.framework, "tune", {"cpu": {}})
    tuning, elapsed_seconds = _tune(bench, job_file, budget)
    name, best = job.script, tuning["best"]
    raw: dict[str, object] = {
        "trials": [f"{each['settings']} {each['outcome']}" for each in tuning["trials"]]
    }
    finds, cures = f"{name}: `tune` finds", ", ".join(job.cures)
    # The budget does not cover starting the runner and writing the report.
    on_time = at_most(f"{name}: its time", elapsed_seconds, budget + 5, " s")
    if not best or not best["confirmed"]:
        return Outcome([Row(finds, "no confirmed gain", cures, False), on_time], raw)

    grid = combinations(job.grid)
    targets = {f"t{number}": {"settings": each} for number, each in enumerate(grid)}
    searched = _seconds(bench, _job_file(code, job.framework, "exhaustive", targets), repeats=1)
    winner = grid[int(min(searched, key=searched.__getitem__)[1:])]

    # The best of many single runs flatters itself, so it is measured again beside the others.
    script = (code / "train.py").read_text("utf-8")
    (code / "pasted.py").write_text(pasted(script, best["lines"]), "utf-8")
    finalists: dict[str, Any] = {"original": {}, "pasted": {"command": "python pasted.py"}}
    if winner != best["settings"]:
        finalists |= {"tuned": {"settings": best["settings"]}, "winner": {"settings": winner}}
    final = _seconds(bench, _job_file(code, job.framework, "final", finalists), repeats=2)

    speedup = best["speedup"]["ratio"]
    is_cured = all(cure in best["settings"] for cure in job.cures)
    share = final["winner"] / final["tuned"] if "winner" in final else 1
    by_pasting = final["original"] / final["pasted"]
    by_search = (
        f"{final['original'] / final['winner']:.2f}x with {label_of(winner)}"
        if "winner" in final
        else "the same"
    )
    rows = [
        Row(finds, f"{speedup:.2f}x with {label_of(best['settings'])}", cures, is_cured),
        Row(f"{name}: trying all {len(grid)} combinations finds", by_search),
        at_least(f"{name}: its speed against that", 100 * share, 95, "%"),
        within(f"{name}: its lines, pasted, against its speedup", by_pasting, speedup, 0.15),
        on_time,
    ]
    return Outcome(rows, raw | {f"{target}_seconds": seconds for target, seconds in final.items()})


def measure_planted(bench: Bench) -> Outcome:
    rows: list[Row] = []
    raw: dict[str, object] = {}
    for framework, script in PLANTED_JOBS.items():
        target = {"cpu": {"settings": _ALL_BUT_AUTOCAST[framework]}}
        job_file = _job_file(_copy(bench, script), framework, framework, target)
        tuning, _ = _tune(bench, job_file, BUDGET_SECONDS[framework])
        tried = (*tuning["trials"], *tuning["skipped"])
        trial = next((each for each in tried if each["setting"] == "autocast"), None)
        outcome: TrialOutcome = trial["outcome"] if trial else "not-tried"
        # A CPU without bfloat16 ignores the setting, so there is nothing to reject.
        is_met = None if outcome == "ignored" else outcome == "trains-differently"
        measured = f"{script}: `autocast`, which breaks its learning"
        rows.append(Row(measured, outcome_of(outcome), "rejected", is_met))
        raw[script] = trial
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


def _copy(bench: Bench, script: str) -> Path:
    """Returns a new folder that holds the script as train.py."""
    folder = bench.folder / Path(script).stem
    folder.mkdir()
    shutil.copy(JOBS / script, folder / "train.py")
    return folder


def _tune(bench: Bench, job_file: Path, budget_seconds: int) -> tuple[dict[str, Any], float]:
    """Returns the report's `tuning`, and the seconds that the command took."""
    name = job_file.stem
    flags = [f"--budget={budget_seconds}s", f"--out={bench.folder / name}", "--format=json"]
    done = bench.run(name, [RUNNER, "tune", job_file, *flags])
    return json.loads(done.stdout.read_bytes())["tuning"], done.elapsed_seconds


def _job_file(folder: Path, framework: str, name: str, targets: Mapping[str, object]) -> Path:
    keys = {"command": "python train.py", "python": str(python_for(framework)), "device": "cpu"}
    path = folder / f"{name}.yaml"
    path.write_text(json.dumps({**keys, "targets": targets}, indent=2), "utf-8")
    return path


def _seconds(bench: Bench, job_file: Path, repeats: int) -> dict[str, float]:
    """Returns the projected time of the whole job on each target."""
    case = bench.compare(job_file.stem, str(job_file), "--quick", f"--repeats={repeats}").case
    if unknown := [name for name, target in case["targets"].items() if not target["wall"]]:
        raise BenchError(f"--quick gave no time for the whole job of {', '.join(unknown)}")
    return {name: target["wall"]["seconds"] for name, target in case["targets"].items()}
