"""What the probe adds to a step and to a fit, and whether it changes how Keras dispatches."""

import sys
from pathlib import Path
from statistics import median, quantiles

from benchmarks.bench import JOBS, Bench, BenchError, measured
from benchmarks.goals import Outcome, Row, under

_MIN_BLOCKS = 20


def measure(bench: Bench) -> Outcome:
    # Keras dispatches asynchronously on JAX and torch only, and our image has neither.
    alone = bench.run(
        "dispatch-alone", [sys.executable, JOBS / "dispatch.py"], {"KERAS_BACKEND": "jax"}
    )
    if not _is_asynchronous(alone.stdout):
        raise BenchError("this Keras does not dispatch asynchronously even without the probe")
    rows: list[Row] = []
    raw: dict[str, object] = {}
    for mode, flags, suffix in (("full", [], ""), ("quick", ["--quick"], ", with `--quick`")):
        blocks = measured(_log(bench, f"cost-{mode}", "hooks.yaml", flags))
        if len(blocks) < _MIN_BLOCKS:
            raise BenchError(f"the {mode} run timed only {len(blocks)} blocks of steps")
        costs = [1e6 * (block["probed"] - block["plain"]) for block in blocks]
        stays_on = _is_asynchronous(_log(bench, f"dispatch-{mode}", "dispatch.yaml", flags))
        rows += [
            under(f"The probe's cost for each step{suffix}", median(costs), 10, " µs"),
            Row(f"Asynchronous dispatch{suffix}", "on" if stays_on else "off", "on", stays_on),
        ]
        raw[f"{mode}_blocks"] = len(blocks)
        raw[f"{mode}_cost_quartiles_microseconds"] = quantiles(costs)
        raw[f"{mode}_keras_alone_microseconds"] = 1e6 * median(block["plain"] for block in blocks)
    return Outcome(rows + _cost_of_fits(bench), raw)


def _cost_of_fits(bench: Bench) -> list[Row]:
    (run,) = bench.compare("fits", "fits.yaml").target["runs"]
    own = measured(Path(run["log"]))
    cost = (sum(each["fit"] for each in own) - run["train_seconds"]) / len(own)
    pairs = zip(run["epoch_seconds"], own, strict=True)
    gap = median(abs(seconds - each["epoch"]) for seconds, each in pairs)
    return [
        under("The probe's cost for each fit", 1e3 * cost, 2, " ms"),
        under("An epoch's time against the script's own clock", 1e3 * gap, 5, " ms"),
    ]


def _log(bench: Bench, label: str, job: str, flags: list[str]) -> Path:
    (run,) = bench.compare(label, job, *flags).target["runs"]
    if not run["epoch_seconds"] and not run["projected"]:
        raise BenchError(f"the probe did not see the fit of {label}")
    return Path(run["log"])


def _is_asynchronous(log: Path) -> bool:
    on_another_thread = measured(log)
    if not on_another_thread:
        raise BenchError(f"no step is reported in {log}")
    return all(on_another_thread)
