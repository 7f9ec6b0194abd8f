"""Counts how often `judge` is right on real small trainings, whose faults are planted.

    python -m tests.tuning.calibrate FOLDER FIRST_SEED [FRAMEWORK]

It trains for some minutes, unless FOLDER already has the curves.
"""

import gzip
import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

from runner.results.journal import RunStarted
from runner.results.model import Run
from runner.tuning.sameness import judge
from tests.probe import harness

HERE = Path(__file__).parent
PYTHONS = {"torch": HERE.parents[1] / ".venv-torch/bin/python", "keras": sys.executable}
SEEDS, LENGTHS = 3, (6, 20, 40, 100, 240)
HARMLESS = {
    "torch": {
        "mlp": ["threads", "workers", "bf16", "fp16", "fused"],
        "cnn": ["workers", "bf16", "fused", "compile"],
        "transformer": ["bf16", "fp16", "fused"],
        "memorising": ["bf16", "fused"],
        "unstable": ["bf16", "fused"],
        "noisy": ["bf16", "fused"],
        "sharded": ["workers"],
        "offset-1000": ["fused"],
    },
    "keras": {
        "mlp": ["steps", "bf16", "fp16", "xla"],
        "cnn": ["steps", "bf16", "xla"],
        "noisy": ["steps", "bf16"],
    },
}
_ROUNDED = {"offset-300": ["bf16"], "offset-1000": ["bf16"], "large-inputs": ["fp16"]}
_REPEATED = ["unsharded", *(f"unsharded-{kind}" for kind in ("augmented", "shuffled", "both"))]
BREAKING = {
    "torch": _ROUNDED
    | {"large-targets": ["bf16"]}
    | {task: ["workers"] for task in (*_REPEATED, "dropping", "simulated")},
    "keras": _ROUNDED,
}


def pairs(table, framework):
    return [(task, setting) for task, settings in table[framework].items() for setting in settings]


def record(framework, seeds):
    """Returns the `curve` and `epoch` events of each training, by TASK:SETTING:SEED."""
    trials = pairs(HARMLESS, framework) + pairs(BREAKING, framework)
    every = dict.fromkeys([(task, "original") for task, _ in trials] + trials)
    names = [f"{task}:{setting}:{seed}" for task, setting in every for seed in seeds]
    script, options = HERE / f"scripts/trainings_{framework}.py", {"record_curve": True}
    with tempfile.TemporaryDirectory() as folder:
        job = harness.run(Path(folder), script, python=PYTHONS[framework], args=names, **options)
    assert len(job.ok().all("fit-begin")) == len(names)
    events = job.all("curve") + job.all("epoch")
    kept = {"type", "fit", "losses", "batches", "seconds", "steps", "samples"}
    return {
        name: [json.loads(each.model_dump_json(include=kept)) for each in events if each.fit == fit]
        for fit, name in enumerate(names)
    }


def load(path):
    return json.loads(gzip.decompress(path.read_bytes()))


def stopped_run(stored, repeat, steps):
    """Returns a recorded training as a run that was stopped after this many steps."""
    events = [harness.EVENT.validate_json(json.dumps(each)) for each in stored]
    curves = [each for each in events if each.type == "curve"]
    losses = [point for each in curves for point in each.losses if point[0] <= steps]
    batches = [batch for each in curves for batch in each.batches][:steps]
    epochs = [each for each in events if each.type == "epoch" and each.steps < steps]
    curve = curves[0].model_copy(update={"losses": losses, "batches": batches})
    started = RunStarted(run="run", case=0, target="cpu", repeat=repeat)
    return Run(started, None, [curve, *epochs[:1]])


def verdicts(curves, task, setting, steps, own_seed=False):
    """Judges one trial against two originals, for each seed. `own_seed` gives those one seed."""
    seeds = sorted({name.rpartition(":")[2] for name in curves})
    for seed, other in zip(seeds, seeds[1:] + seeds[:1], strict=True):
        names = [f"{task}:original:{each}" for each in (seed, seed if own_seed else other)]
        originals = [stopped_run(curves[name], n, steps) for n, name in enumerate(names)]
        yield judge(originals, [stopped_run(curves[f"{task}:{setting}:{seed}"], 0, steps)])


def main(folder, first_seed, *frameworks):
    for framework in frameworks or PYTHONS:
        path = Path(folder, f"{framework}-{first_seed}.json.gz")
        if not path.exists():
            curves = record(framework, range(first_seed, first_seed + SEEDS))
            path.write_bytes(gzip.compress(json.dumps(curves).encode()))
        curves = load(path)
        for table, right in ((HARMLESS, "same"), (BREAKING, "differs")):
            for steps, own_seed in ((n, own) for own in (False, True) for n in LENGTHS):
                outcomes, misses = Counter(), Counter()
                for task, setting in pairs(table, framework):
                    for verdict in verdicts(curves, task, setting, steps, own_seed):
                        outcomes[verdict.outcome] += 1
                        misses[f"{task}:{setting} {verdict.outcome}"] += verdict.outcome != right
                title = f"{framework}, {steps} steps{', own seed' * own_seed}, should be {right}"
                print(f"{title}: {dict(outcomes)} {dict(+misses) or ''}", flush=True)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), *sys.argv[3:])
