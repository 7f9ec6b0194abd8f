"""Runs the jobs of planted.py through the real command."""

from dataclasses import replace
from pathlib import Path

from runner.results.events import Device, Exit, FitBegin, FitEnd, GpuUsage, Usage
from tests.analysis import build

SCRIPT = Path(__file__).with_name("planted.py").read_text()
CAUSES = {
    "input-bound",
    "small-steps",
    "fit-in-loop",
    "slow-warmup",
    "slowdown",
    "rnn-without-cudnn",
}


def compare(work, name, targets, *flags, **keys):
    command = f"python train.py {name} ${{health}}"
    keys = {"engine": "process", "params": {"health": "healthy"}} | keys
    work.job(SCRIPT, command=command, targets=targets, **keys)
    done = work.compare(*flags)
    assert done.code == 0, done.stdout + done.stderr
    return done


def compare_twins(work, name, *flags):
    return compare(work, name, {"healthy": {}, "sick": {"params": {"health": "sick"}}}, *flags)


def only_fit(results, number):
    """Returns the results as if each run had made only this fit. `--diagnose` times the first."""
    runs = []
    for run in results.runs:
        if run.started.purpose == "diagnose":
            runs += [run] if number == 0 else []
        elif number < len(run.all(FitBegin)):
            runs.append(replace(run, events=_events_of_fit(run, number)))
    return replace(results, runs=runs)


def _events_of_fit(run, number):
    begins, ends, exit = run.all(FitBegin), run.all(FitEnd), run.last(Exit)
    earlier, later = begins[number].t - begins[0].t, ends[-1].t - ends[number].t
    own = run.events[run.events.index(begins[number]) : run.events.index(ends[number]) + 1]
    return [
        *(event.model_copy(update={"t": event.t - earlier}) for event in own),
        run.last(Device),
        run.last(Usage),
        exit.model_copy(update={"wall_seconds": exit.wall_seconds - earlier - later}),
    ]


def causes(case):
    return {(each["code"], each["target"]) for each in case["findings"] if each["code"] in CAUSES}


def as_if_on_a_gpu(results, busy_percent):
    """The recorded events of each target, with only the device replaced."""

    def moved(event):
        if isinstance(event, Usage):
            return event.model_copy(update={"gpu": GpuUsage(utilisation_percent=busy_percent)})
        return build.ON_GPU if isinstance(event, Device) else event

    runs = results.runs
    return build.case(
        {run.started.target: build.gpu([build.run(*map(moved, run.events))]) for run in runs}
    )


def assert_split_adds_up(run):
    """`rest` takes what is left, so it is the other parts that could be wrong."""
    split, epochs = run["split"], sum(run["epoch_seconds"])
    assert abs(sum(filter(None, split.values())) - run["wall_seconds"]) < 1e-6
    training = sum(split[part] or 0 for part in ("warmup", "steps", "waiting", "validation"))
    assert 0.8 * epochs < training <= run["train_seconds"]
    assert 0 < split["startup"] < run["wall_seconds"] - run["train_seconds"]
