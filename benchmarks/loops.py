"""What the probe adds to a step of an unedited loop, in each framework."""

from pathlib import Path
from statistics import median, quantiles

from benchmarks.bench import Bench, BenchError, measured, python_for
from benchmarks.goals import Outcome, Row, under

FRAMEWORKS = ("torch", "lightning", "transformers", "jax", "tensorflow")


def measure(bench: Bench) -> Outcome:
    rows: list[Row] = []
    raw: dict[str, object] = {}
    for name in FRAMEWORKS:
        python = python_for(name)
        (run,) = bench.compare(name, "steps.yaml", python=python, framework=name).target["runs"]
        blocks = measured(Path(run["log"]))
        if not run["steps"] or not blocks:
            raise BenchError(f"the probe did not see the steps of {name}")
        costs = [1e6 * (block["probed"] - block["plain"]) for block in blocks]
        rows.append(under(f"The probe's cost for each step: {name}", median(costs), 10, " µs"))
        raw[f"{name}_cost_quartiles_microseconds"] = quantiles(costs)
        raw[f"{name}_alone_microseconds"] = 1e6 * median(block["plain"] for block in blocks)
    return Outcome(rows, raw)
