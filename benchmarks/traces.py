"""Records the time of each step of a real job in five frameworks, for the replay benchmark."""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.bench import JOBS, Bench, BenchError, measured, python_for, say
from benchmarks.hardware import describe_hardware
from benchmarks.loops import FRAMEWORKS

FOLDER = Path(__file__).resolve().parent / "recordings"
# Times are stored as whole tenths of a millisecond, to keep the files small.
_TICKS_PER_SECOND = 10_000
_MIN_STEPS = 100


def load(path: Path) -> dict[str, list[float]]:
    """Returns the seconds of each step, for each framework in a recording."""
    traces = json.loads(path.read_bytes())["ticks"]
    return {name: [each / _TICKS_PER_SECOND for each in ticks] for name, ticks in traces.items()}


def record(bench: Bench, seconds: float) -> dict[str, object]:
    """Runs the jobs without the probe. They share `seconds`, which includes their start-up."""
    due, ticks, loads = time.time() + seconds, {}, []
    for done, name in enumerate(FRAMEWORKS):
        deadline = time.time() + (due - time.time()) / (len(FRAMEWORKS) - done)
        finished = bench.run(name, [python_for(name), JOBS / "steps.py", name, str(deadline)])
        (steps,) = measured(finished.stdout)
        if len(steps) < _MIN_STEPS:
            raise BenchError(f"{name} had time for only {len(steps)} steps; raise --seconds")
        ticks[name] = [round(each * _TICKS_PER_SECOND) for each in steps]
        loads.append(round(os.getloadavg()[0], 1))
    hardware = describe_hardware()
    machine = {key: hardware[key] for key in ("CPU", "Cores", "Date")}
    return {"machine": machine, "load_averages": loads, "ticks": ticks}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.traces", description=__doc__)
    parser.add_argument("name", help="what the machine is like, such as idle or busy")
    parser.add_argument(
        "--seconds", type=float, default=230, help="for all five jobs (default: %(default)s)"
    )
    args = parser.parse_args()
    path = FOLDER / f"{args.name}.json"
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)  # The trainers write their logs to the current folder.
        recording = record(Bench(Path(scratch, "logs")), args.seconds)
    FOLDER.mkdir(exist_ok=True)
    path.write_text(json.dumps(recording, separators=(",", ":")) + "\n", "utf-8")
    say(f"Wrote {path}")


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        say(f"error: {error}")
        sys.exit(2)
