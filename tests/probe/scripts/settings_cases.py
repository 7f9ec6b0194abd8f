"""Runs several trainings in one process, and adds to each result what the probe said of it."""

import json

from runner_probe.job import channel
from runner_probe.job.inferred import step_recorder
from runner_probe.job.settings import shared


def run_cases(cases, names):
    said, sent, send = {}, [], channel.send
    channel.send = lambda kind, /, **fields: (sent.append((kind, fields)), send(kind, **fields))
    for name in names:
        start = len(sent)
        result = said[name] = cases[name]() or {}
        step_recorder().end_fit()
        settings = [fields for kind, fields in sent if kind == "settings"][-1]
        windows = [fields for kind, fields in sent[start:] if kind == "steps"]
        result.update(in_effect=settings["in_effect"], why=settings["not_applied"] or {})
        result["seen"] = [sum(each[key] or 0 for each in windows) for key in ("steps", "samples")]
        shared.reasons.clear()
    print("SAID", json.dumps(said))
