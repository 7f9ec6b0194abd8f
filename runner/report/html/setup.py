"""The exact set-up: what all targets share, and then what each has of its own."""

import shlex

from runner.analysis import Report, wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import CaseReport

Facts = dict[str, str]


def describe(report: Report) -> list[tuple[str | None, Facts]]:
    """By target label; None stands for all of them."""
    own: dict[str, Facts] = {}
    pairs = [(case, target) for case in report.cases for target in case.targets.values()]
    for case, target in sorted(pairs, key=lambda pair: not pair[1].ok_runs):
        if target.label not in own:
            own[target.label] = _facts(case, target)
    own = {target.label: own[target.label] for _, target in pairs}
    first, *others = own.values()
    shared = {k: v for k, v in first.items() if others and all(o.get(k) == v for o in others)}
    groups: list[tuple[str | None, Facts]] = [(None, shared)]
    for label, facts in own.items():
        groups.append((label, {key: text for key, text in facts.items() if key not in shared}))
    return [(label, facts) for label, facts in groups if facts]


def _facts(case: CaseReport, target: TargetReport) -> Facts:
    setup, device = target.setup, target.device
    several = setup.cores and setup.machine_cores and setup.cores < setup.machine_cores
    limit = setup.memory_limit_bytes
    facts = {
        "As in the case": wording.assignments(case.sweep),
        "Command": shlex.join(setup.command),
        "Params": wording.assignments(
            {k: v for k, v in setup.params.items() if k not in case.sweep}
        ),
        "Environment": ", ".join(setup.env),
        "Code hash": setup.code_hash,
        "Seed": setup.seed,
        "Read from": ", ".join(dict.fromkeys(run.source for run in target.runs if run.source)),
        "Device asked for": device.requested,
        "Device used": device.used,
        "GPU": device.name if device.used != "cpu" else None,
        "GPU UUID": setup.gpu_uuid,
        "GPUs in machine": setup.machine_gpus or None,
        "Driver": setup.driver_version,
        "Machine type": setup.machine_type,
        "CPU": setup.cpu_model,
        "Cores": f"{setup.cores} of {setup.machine_cores}" if several else setup.cores,
        "Threads": setup.threads,
        "Memory limit": wording.binary_size(limit) if limit else None,
        "Engine": target.engine,
        "Image": setup.image,
        "Image id": setup.image_id,
        "Interpreter": setup.interpreter,
        "Versions": ", ".join(f"{name} {version}" for name, version in setup.versions.items()),
        "Backend": setup.backend,
        "Precision": setup.dtype_policy,
        "XLA": setup.xla,
        "TF32": setup.tf32,
    }
    return {key: wording.setting(value) for key, value in facts.items() if value not in (None, "")}
