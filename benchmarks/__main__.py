"""Runs the benchmarks one after the other, and prints their table."""

import argparse
import json
import sys
import time
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path

from benchmarks import accuracy, loops, overhead, probe, quick, replay, report, tune, tune_claims
from benchmarks.bench import Bench, BenchError, say
from benchmarks.goals import Outcome, Row
from benchmarks.hardware import describe_hardware
from benchmarks.page import page

Benchmark = Callable[[Bench], Outcome]


def benchmarks() -> dict[str, Benchmark]:
    """Returns the benchmarks by name. The short ones are first, so that a fault shows early."""
    return {
        "replay": replay.measure,
        "accuracy": accuracy.measure,
        "probe": probe.measure,
        "loops": loops.measure,
        "report": report.measure,
        "overhead": overhead.measure,
        **{name: partial(quick.measure, shape=shape) for name, shape in quick.SHAPES.items()},
        "tune-claims": tune_claims.measure,
        "tune-planted": tune.measure_planted,
        **{name: partial(tune.measure, job=job) for name, job in tune.SLOW_JOBS.items()},
    }


def choose(asked: list[str], known: list[str]) -> list[str]:
    """Returns the benchmarks that were asked for. `quick` stands for every `quick-...`."""
    chosen = []
    for word in asked or known:
        names = [name for name in known if word in (name, name.partition("-")[0])]
        if not names:
            raise BenchError(f"no benchmark is named {word!r}; there are {', '.join(known)}")
        chosen += names
    return list(dict.fromkeys(chosen))


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    known = ", ".join(benchmarks())
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{known}; or a first word")
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("bench-results", time.strftime("%Y%m%d-%H%M%S")),
        help="a new folder for the figures and the results (default: bench-results/TIME)",
    )
    return parser.parse_args()


def main() -> int:
    """Exits 1 if a benchmark could not be measured. A missed goal is a result, not a failure."""
    args = arguments()
    known = benchmarks()
    names = choose(args.names, list(known))
    folder: Path = args.out.resolve()
    if folder.exists():
        raise BenchError(f"{folder} exists already; give --out a new folder")
    folder.mkdir(parents=True)
    hardware = describe_hardware()
    outcomes: dict[str, Outcome] = {}
    code = 0
    for number, name in enumerate(names, 1):
        say(f"[{number}/{len(names)}] {name}")
        bench = Bench(folder / name)
        try:
            outcomes[name] = known[name](bench)
        except BenchError as error:
            say(f"{name} failed: {error}")
            outcomes[name] = Outcome([Row(name, "could not be measured")], {"error": str(error)})
            code = 1
        if bench.queued:
            spoilt = f"another comparison held up {', '.join(bench.queued)}"
            outcomes[name].rows.append(Row(f"{name}: its times", spoilt, "undisturbed", False))
        save(folder, hardware, outcomes)
    print(page(hardware, outcomes), end="")
    say(f"The figures and the results are in {folder}")
    return code


def save(folder: Path, hardware: dict[str, str], outcomes: dict[str, Outcome]) -> None:
    figures = {"hardware": hardware, **{name: asdict(each) for name, each in outcomes.items()}}
    texts = {"figures.json": json.dumps(figures, indent=2), "figures.md": page(hardware, outcomes)}
    for name, text in texts.items():
        draft = folder / f"{name}.new"
        draft.write_text(text, "utf-8")
        draft.replace(folder / name)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except BenchError as error:
        say(f"error: {error}")
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
