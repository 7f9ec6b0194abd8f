"""Reports that between them use every section. All figures are made up."""

from functools import cache

from runner.analysis import analyse
from runner.results import events as ev
from tests.analysis.build import (
    ON_GPU,
    fit,
    gpu,
    log,
    report,
    results,
    run,
    runs,
    side_by_side,
    stepped,
    stepped_runs,
    target,
    walls,
)

VERSIONS = {"python": "3.11.2", "tensorflow": "2.22.0", "keras": "3.16.0"}
HOSTILE = "[bold]<script>$x$ a|b =1+1 :smile: \x1b[31m\x1b]0;t\x07\r\n\u202e"


def full(cpu="cpu", gpu_name="gpu", prices=None):
    def settings(xla):
        return ev.Settings(backend="tensorflow", xla=xla, dtype_policy="float32", threads=6)

    idle = ev.GpuUsage(
        utilisation_percent=34, peak_memory_bytes=2 * 10**9, power_watts=61, energy_joules=9000
    )
    usage = ev.Usage(cpu_seconds=300, peak_memory_bytes=10**9, disk_read_bytes=4096)
    learnt = {"loss": [1.9, 1.4, 1.1, 0.9], "metrics": {"accuracy": 0.71}, "wait_seconds": 0.2}
    facts = {"versions": VERSIONS, "cores": 6, "machine_cores": 24, "machine_gpus": 4}
    slow = runs([99, 96, 97, 96], settings(False), usage, validation_seconds=4.0, **learnt)
    on_gpu = usage.model_copy(update={"gpu": idle})
    fast = runs([61, 27, 27, 27], settings(True), ON_GPU, on_gpu, startup=8, **learnt)
    return report({cpu: target(slow, **facts), gpu_name: gpu(fast, **facts)}, prices=prices)


def priced():
    return full(prices={"cpu": 0.34, "gpu": 0.526})


def totals():
    return report({"cpu": walls(394), "gpu": walls(151)}, imported=True)


def fallback():
    return report(
        {
            "one-core": target(runs([9, 8, 8]), cores=1, machine_cores=2),
            "all-cores": runs([5, 4.4, 4.4]),
            "gpu": target(runs([5, 4.5, 4.4]), "auto", fell_back=True),
        }
    )


def failed(text="ModuleNotFoundError: No module named 'cv2'"):
    crash = run(
        status="failed",
        cause="it exited with code 1",
        last_lines=("Traceback (most recent call last):", '  File "train.py", line 1', text),
        remedy="Add this to the job:\n  requirements: [opencv-python]",
    )
    aside = run(set_aside="it downloaded a dataset")
    wrong = run(ev.Device(kind="cpu"), status="wrong-device", cause="the weights were on the CPU")
    return report(
        {"cpu": [aside, *runs([3, 2, 2])], "old": [crash, crash], "gpu": gpu([wrong]), "late": []}
    )


def sweep(prices=None, param="batch_size"):
    return report(
        {
            "cpu": [runs([s + 1, s, s]) for s in (8, 6, 5, 5)],
            "gpu": gpu([runs([s + 1, s, s], ON_GPU) for s in (14, 6, 2, 1)], machine_id="two"),
        },
        sweep=[{param: size} for size in ("8", "32", "128", "512")],
        prices=prices,
    )


def thirty_cases():
    points = [(2**n, units) for units in (32, 64, 128, 256, 512) for n in range(3, 9)]

    def side(step_seconds, unit_seconds, *events):
        paces = (step_seconds / batch + unit_seconds * units for batch, units in points)
        learnt = {"loss": [1.9, 1.2, 0.9, 0.8, 0.74], "validation_seconds": 0.2}
        return [runs([s + 2, s, s, s, s], *events, **learnt) for s in paces]

    return report(
        {"cpu": side(60, 0.03), "gpu": gpu(side(240, 0.003, ON_GPU), machine_id="two")},
        sweep=[{"batch_size": str(batch), "units": str(units)} for batch, units in points],
        prices={"cpu": 0.34, "gpu": 0.526},
    )


def nine_machines():
    times = {"gpu": 38.0}
    for build, gain in (("pip", 1), ("compiled", 0.7)):
        times |= {f"cpu-{build}-{n}": gain * s for n, s in ((8, 157), (16, 97), (32, 80), (64, 85))}
    prices = {n: 0.745 if n == "gpu" else int(n.split("-")[2]) * 0.008 for n in times}
    logs = {n: [log([round(s)] * 20, resolution_seconds=1.0)] for n, s in times.items()}
    return report(logs, prices=prices, imported=True)


def stages(phase="write-test"):
    def job(scale, *more):
        tuning = fit([9 * scale, 6 * scale, 6 * scale], 1, model="all")
        timed = ev.Phase(name=phase, seconds=3 * scale, disk_read_bytes=5 * 10**7)
        end = ev.Exit(wall_seconds=40 * scale, discarded={"model.keras": 3 * 10**8})
        return run(*fit([2 * scale, scale, scale]), *tuning, timed, *more, end)

    return report({"cpu": [job(2), job(2.1)], "gpu": gpu([job(1, ON_GPU), job(1.02, ON_GPU)])})


def early_stop():
    return report({"cpu": runs([5, 4, 4, 4, 4, 4]), "gpu": gpu(runs([3, 2, 2], ON_GPU))})


def steps_only():
    keys = {"validation": 4.0, "loss": lambda done: 0.5 + 200 / (done + 100)}
    on_gpu = ON_GPU.model_copy(update={"peak_memory_bytes": 3 * 10**9})
    slow = stepped_runs(2000, 0.2, first_seconds=1.2, input_wait_share=0.02, **keys)
    fast = stepped_runs(2000, 0.02, on_gpu, first_seconds=9.02, input_wait_share=0.4, **keys)
    versions = {"python": "3.12.1", "torch": "2.13.0"}
    return report({"cpu": target(slow, versions=versions), "gpu": gpu(fast, versions=versions)})


def two_ranks():
    used = ev.Settings(framework="lightning", backend="torch")
    both = side_by_side(*(stepped(50, 0.1, epochs=4, number=n) for n in (1, 0)), ranked=True)
    return report({"one": [run(*stepped(100, 0.1, epochs=4), used)], "two": [run(*both, used)]})


def quick_on_two_gpus():
    """A slow and a fast target that were stopped, with the GPU's utilisation over time."""

    def stopped(laps, *events):
        stretch = ev.Stretch(laps=laps, lead=1, steps=20_000, first=True)
        seconds = sum(seconds for seconds, _ in laps)
        keys = {"seconds": 0, "abridged_seconds": seconds, "epochs_left": 10, "t": 6 + seconds}
        begin = ev.FitBegin(fit=0, planned_epochs=10, planned_steps=20_000, batch_size=32, t=6)
        stop = ev.Stop(fit=0, stretches=[stretch], **keys)
        return [run(begin, *events, stop, ev.Exit(wall_seconds=6 + seconds))]

    busy = [ev.GpuUsage(timeline=[(t, top * (t > 9)) for t in range(1, 13)]) for top in (96, 60)]
    fast = stopped([(3, 1), *[(0.5, 100)] * 6], ON_GPU, ev.Usage(gpu=busy[0], gpus=busy))
    targets = {"cpu": stopped([(2, 1), *[(1, 1)] * 4]), "gpu": gpu(fast, machine_id="two")}
    return report(targets, prices={"cpu": 0.1, "gpu": 3})


def merged():
    first = results({"cpu": runs([9, 8, 8])})
    other = {"cpu": target(runs([5, 4, 4]), cpu_model="EPYC", machine_id="two")}
    return analyse([first, results(other, "/results/b", code_hash="def")])


def nothing_ran():
    return report({"cpu": [], "gpu": gpu([])})


def long_names():
    return full("c" * 150, "显卡" * 40, prices={"c" * 150: 1, "显卡" * 40: 2})


ALL = [
    full,
    priced,
    totals,
    fallback,
    failed,
    sweep,
    thirty_cases,
    nine_machines,
    stages,
    early_stop,
    steps_only,
    two_ranks,
    quick_on_two_gpus,
    merged,
    nothing_ran,
    long_names,
]


@cache
def hostile(text=HOSTILE):
    """Reports with the text in every place that a user or a job can fill."""
    learnt = runs([3, 2, 2], loss=1.0, metrics={text: 0.5})
    named = target(learnt, command=("python", text), params={text: text}, env=(text,))
    return {
        "target": full(gpu_name=text, prices={"cpu": 1, text: 2}),
        "baseline": full(cpu=text),
        "log": failed(text),
        "phase": stages(text),
        "param": sweep(param=text),
        "value": report(
            {"a": [learnt, learnt], "b": [learnt, learnt]}, sweep=[{"p": text}, {"p": "other"}]
        ),
        "job": report({"a": named, "b": named}, job=text, invocation=("runner", text)),
    }
