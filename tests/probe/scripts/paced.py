"""Runs the cases of a script on a fake clock, and prints what the probe sent for each."""

import functools
import json
import time

from runner_probe.job import channel, evidence, inferred
from runner_probe.job.frameworks import Clock

now, unit = [time.monotonic()], [1.0]
Clock.now = staticmethod(lambda: now[0])


def sleep(seconds):
    now[0] += seconds * unit[0]


def in_milliseconds(cases):
    """Returns the cases again, so fast that a window holds many steps, and hooks use routines."""

    def faster(case):
        unit[0] = 0.001
        return case()

    return {name + "/ms": functools.partial(faster, case) for name, case in cases.items()}


def run_cases(cases):
    said = {}

    def run(name):
        def send(event_type, **fields):
            said[name]["sent"].append({"type": event_type, "at": now[0], **fields})

        said[name], channel.send = {"sent": [], "started": now[0]}, send
        unit[0] = 1.0
        said[name]["result"] = cases[name]()
        inferred._end_fits()
        inferred._forget_parent()
        evidence._sent.clear()

    list(map(run, cases))  # A `for` here would be the outermost loop of each case.
    print("SAID " + json.dumps(said))
