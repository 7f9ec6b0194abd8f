"""Builds Results in memory, as the probe and the importers would have stored them."""

from pathlib import Path

from runner.analysis import analyse
from runner.results import events as ev
from runner.results.journal import GpuFacts, RunEnded, RunStarted, TargetFacts
from runner.results.manifest import Manifest, StoredCase, StoredLaunch, StoredTarget
from runner.results.model import Results, Run

T4 = GpuFacts(uuid="GPU-11111111", name="Tesla T4")
ON_GPU = ev.Device(kind="gpu", uuid=T4.uuid, name=T4.name)


def fit(seconds, number=0, model="m", batch_size=32, overhead=0.0, **fields):
    """One `fit` call. A field given as a list has a value for each epoch."""
    epochs = [
        ev.Epoch(
            seconds=value,
            fit=number,
            **{"steps": 100} | {k: v[at] if isinstance(v, list) else v for k, v in fields.items()},
        )
        for at, value in enumerate(seconds)
    ]
    begin = ev.FitBegin(fit=number, batch_size=batch_size)
    return [begin, *epochs, ev.FitEnd(fit=number, seconds=sum(seconds) + overhead, model=model)]


def windows(steps, step_seconds, number=0, batch_size=32, first_seconds=None, **fields):
    """`steps` steps in windows that double up to 64, as the probe sends them.

    `first_seconds` is the time of the first step. `input_wait_share` sets each window's wait.
    `loss` may be a function of the number of steps done.
    """
    share, loss = fields.pop("input_wait_share", None), fields.pop("loss", None)
    made, done = [], 0
    while done < steps:
        count = min(max(done, 1), 64, steps - done)
        seconds = first_seconds if first_seconds and not done else count * step_seconds
        done += count
        made.append(
            ev.Steps(
                fit=number,
                seconds=seconds,
                steps=count,
                samples=batch_size and count * batch_size,
                loss=loss(done) if callable(loss) else loss,
                input_wait_seconds=None if share is None else share * seconds,
                **fields,
            )
        )
    return made


def stepped(steps, step_seconds, epochs=0, tail=0, validation=None, first_seconds=None, **keys):
    """An unedited loop of `steps` steps, or of `epochs` epochs of `steps` and then `tail` steps.

    `validation` is the seconds of each epoch's validation, or of all if there is no epoch.
    `keys` are those of `windows`.
    """
    number = keys.get("number", 0)
    events = [ev.FitBegin(fit=number, inferred=True)]
    for at, count in enumerate([steps] * (epochs or 1) + [tail]):
        part = windows(count, step_seconds, first_seconds=None if at else first_seconds, **keys)
        events += part
        if at < epochs:
            seconds = sum(window.seconds for window in part)
            epoch = ev.Epoch(
                fit=number,
                seconds=seconds + (validation or 0),
                steps=count,
                samples=sum(window.samples or 0 for window in part) or None,
                loss=part[-1].loss,
                step_seconds=seconds,
                validation_seconds=validation,
            )
            events.append(epoch)
    timed = [event for event in events if isinstance(event, ev.Steps)]
    validation = validation and validation * (epochs or 1)
    seconds = sum(window.seconds for window in timed) + (validation or 0)
    loss = timed[-1].loss
    return [
        *events,
        ev.FitEnd(fit=number, seconds=seconds, model="m", loss=loss, validation_seconds=validation),
    ]


def stepped_runs(
    steps, step_seconds, *events, scales=(0.99, 1.0, 1.01), startup=5.0, framework="torch", **keys
):
    """Repeats of a job with one unedited loop. `keys` are those of `stepped`."""
    used = ev.Settings(framework=framework)
    return [
        run(*stepped(steps, step_seconds * scale, **keys), used, *events, startup=startup)
        for scale in scales
    ]


def side_by_side(*trainings, ranked=False, startup=5.0):
    """The events of trainings that all start at once. `ranked` makes them ranks of one launch."""
    events = []
    for rank, training in enumerate(trainings):
        place = {"rank": rank, "ranks": len(trainings), "group": "launch"} if ranked else {}
        events += [event.model_copy(update=place) for event in _stamped(training, startup)]
    return sorted(events, key=lambda event: event.t)


def _stamped(events, now):
    """Gives each event that has no time the one at which it would have been sent."""
    stamped, begun, in_windows = [], now, 0.0
    for event in events:
        if isinstance(event, ev.Steps):
            now, in_windows = now + event.seconds, in_windows + event.seconds
        elif isinstance(event, ev.Epoch):
            now, in_windows = now + max(0.0, event.seconds - in_windows), 0.0
        elif isinstance(event, ev.FitBegin):
            begun = now
        elif isinstance(event, ev.FitEnd) and in_windows:
            now, in_windows = max(now, begun + event.seconds), 0.0
        stamped.append(event if event.t is not None else event.model_copy(update={"t": now}))
    return stamped


def run(*events, wall=None, startup=5.0, purpose="timed", status="ok", **ended):
    """Stamps the events with times, and ends them with an Exit unless they have one."""
    stamped = _stamped(events, startup)
    now = stamped[-1].t if stamped else startup
    if not events or not isinstance(events[-1], ev.Exit):
        stamped.append(ev.Exit(wall_seconds=now + 1 if wall is None else wall, code=0))
    return {"events": stamped, "purpose": purpose, "ended": {"status": status, **ended}}


def runs(seconds, *events, scales=(0.99, 1.0, 1.01), startup=5.0, **fields):
    """Repeats of a job with one `fit`."""
    return [
        run(*fit([s * scale for s in seconds], **fields), *events, startup=startup)
        for scale in scales
    ]


def walls(*seconds):
    return [run(wall=value) for value in seconds]


def log(seconds, **fields):
    epochs = fit(seconds, **{"steps": None} | fields)[1:-1]
    return {"events": epochs, "purpose": "timed", "ended": {"status": "ok"}}


def target(runs, device="cpu", params=None, command=("python", "train.py"), env=(), **more):
    """`runs` is a list, or for a sweep a list for each case. `more` are stored keys and facts."""
    stored = {key: more.pop(key) for key in list(more) if key in StoredTarget.model_fields}
    facts = {"engine": "docker", "machine_id": "one", "cpu_model": "Xeon", "cores": 2} | more
    launch = StoredLaunch(command=command, params=params or {}, env=env)
    return runs, StoredTarget(device=device, **stored), facts, launch


def gpu(runs, **more):
    return target(runs, **{"device": "auto", "gpu": T4} | more)


def results(targets, folder="/results/a", sweep=None, params=None, **manifest):
    """A target may be just its runs. `sweep` lists the points."""
    imported = manifest.get("imported", False)
    targets = {
        name: given if isinstance(given, tuple) else target(given, None if imported else "cpu")
        for name, given in targets.items()
    }
    cases = []
    for point in sweep or [{}]:
        shared = {**(params or {}), **point}
        launches = {
            name: launch.model_copy(update={"params": shared | launch.params})
            for name, (*_, launch) in targets.items()
        }
        cases.append(StoredCase(sweep=point, params=shared, launches=launches))
    stored = []
    for name, (given, *_) in targets.items():
        for case, repeats in enumerate(given if sweep else [given]):
            for repeat, each in enumerate(repeats):
                key = f"{len(stored) + 1:03}"
                started = RunStarted(
                    run=key, case=case, target=name, repeat=repeat, purpose=each["purpose"]
                )
                ended = RunEnded(run=key, **each["ended"])
                output = Path(folder, "runs", key, "output.log")
                stored.append(Run(started, ended, each["events"], output))
    defaults = {"job": "cnn", "baseline": next(iter(targets)), "created": f"time of {folder}"}
    if not imported:
        defaults |= {"seed": 0, "code_hash": "abc"}
    facts = {
        name: TargetFacts(target=name, **given[2])
        for name, given in targets.items()
        if not imported and given[0]
    }
    return Results(
        Path(folder),
        Manifest(
            runner_version="1",
            targets={name: given[1] for name, given in targets.items()},
            cases=cases,
            **defaults | manifest,
        ),
        facts,
        stored,
    )


def report(targets, prices=None, **keys):
    return analyse([results(targets, **keys)], prices=prices)


def case(targets, **keys):
    """The first case of the JSON report."""
    return report(targets, **keys).to_dict()["cases"][0]


def codes(targets, **keys):
    return [finding["code"] for finding in case(targets, **keys)["findings"]]


def finding(code, targets, **keys):
    (found,) = [each for each in case(targets, **keys)["findings"] if each["code"] == code]
    return found
