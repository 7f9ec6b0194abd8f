"""Describes the targets' hardware and software: in short, and in full for the HTML report."""

import shlex

from runner.analysis import Report, wording
from runner.analysis.model.target_values import Setup, TargetReport
from runner.analysis.model.values import CaseReport
from runner.frameworks import LIBRARIES

Facts = dict[str, str]


def summaries(report: Report) -> dict[str, list[str]]:
    """Returns a line on hardware and one on software, by label. Shared software is under `all`."""
    targets: dict[str, TargetReport] = {}
    for case in report.cases:
        for target in case.targets.values():
            if target.label not in targets or not targets[target.label].ok_runs:
                targets[target.label] = target
    lines = {label: [_hardware(t), _software(t)] for label, t in targets.items()}
    lines = {label: both for label, both in lines.items() if any(both)}
    software = {software for _, software in lines.values()}
    if len(lines) > 1 and len(software) == 1 and "all" not in lines:
        lines = {label: both[:1] for label, both in lines.items()} | {"all": list(software)}
    return {label: found for label, both in lines.items() if (found := list(filter(None, both)))}


def _hardware(target: TargetReport) -> str:
    setup, parts = target.setup, []
    if target.device.used != "cpu" and target.device.name:
        given, present = setup.gpu_count or 1, setup.machine_gpus or 0
        several = f" ({given} of {present} GPUs)" if present > 1 else ""
        parts.append(target.device.name + several)
    parts.append(setup.cpu_model or "")
    if setup.cores and setup.machine_cores and setup.cores < setup.machine_cores:
        parts.append(f"{setup.cores} of {setup.machine_cores} cores")
    elif setup.cores:
        parts.append(wording.count(setup.cores, "core"))
    if setup.threads:
        parts.append(wording.count(setup.threads, "thread"))
    if setup.memory_limit_bytes:
        parts.append(f"at most {wording.binary_size(setup.memory_limit_bytes)}")
    return ", ".join(filter(None, parts))


def _software(target: TargetReport) -> str:
    setup = target.setup
    installed = [name for name in ("tensorflow", "torch", "jax") if name in setup.versions]
    # If the probe saw no training, only a framework that is installed alone can be the job's.
    frameworks = [setup.backend] if setup.backend else installed if len(installed) == 1 else []
    libraries = (
        LIBRARIES if not setup.framework and (setup.backend or "tensorflow" in frameworks) else ()
    )
    names = [name for name in ("python", *frameworks, *libraries) if name in setup.versions]
    if setup.framework and setup.framework not in names:
        names.append(setup.framework)
    parts = [target.engine, *(f"{name} {setup.versions.get(name, '')}".strip() for name in names)]
    parts += [setup.dtype_policy, "XLA" if setup.xla else None, "TF32" if setup.tf32 else None]
    parts.append(_applied_settings(setup))
    parts.append(setup.commit and f"commit {setup.commit[:12]}")
    return ", ".join(filter(None, parts))


def _applied_settings(setup: Setup) -> str:
    """Lists what was in effect for each setting that the job asked for."""
    names = (name for name in setup.settings if name in setup.in_effect)
    return ", ".join(f"{name} {wording.setting(setup.in_effect[name])}" for name in names)


def invocations(report: Report) -> list[str]:
    """Returns the commands that repeat the comparison."""
    commands = (shlex.join(source.invocation) for source in report.sources)
    return list(dict.fromkeys(filter(None, commands)))


def details(report: Report) -> list[tuple[str | None, Facts]]:
    """Returns the facts that all targets share, under None, and then each label's own."""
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
    pinned = setup.cores and setup.machine_cores and setup.cores < setup.machine_cores
    limit = setup.memory_limit_bytes
    params = {name: value for name, value in setup.params.items() if name not in case.sweep}
    facts = {
        "As in the case": wording.assignments(case.sweep),
        "Command": shlex.join(setup.command),
        "Params": wording.assignments(params),
        "Environment": ", ".join(setup.env),
        "Code hash": setup.code_hash,
        "Revision": setup.ref,
        "Commit": setup.commit,
        "Seed": setup.seed,
        "Read from": ", ".join(dict.fromkeys(run.source for run in target.runs if run.source)),
        "Device asked for": device.requested,
        "Device used": device.used,
        "GPU": device.name if device.used != "cpu" else None,
        "GPU UUID": ", ".join(gpu.uuid for gpu in target.gpus) or setup.gpu_uuid,
        "GPUs in machine": setup.machine_gpus or None,
        "Driver": setup.driver_version,
        "Machine type": setup.machine_type,
        "CPU": setup.cpu_model,
        "Cores": f"{setup.cores} of {setup.machine_cores}" if pinned else setup.cores,
        "Threads": setup.threads,
        "Memory limit": wording.binary_size(limit) if limit else None,
        "Engine": target.engine,
        "Image": setup.image,
        "Image id": setup.image_id,
        "Interpreter": setup.interpreter,
        "Installed": ", ".join(f"{name} {version}" for name, version in setup.versions.items()),
        "Framework": setup.framework,
        "Backend": setup.backend if setup.backend != setup.framework else None,
        "Precision": setup.dtype_policy,
        "XLA": setup.xla,
        "TF32": setup.tf32,
        "Settings": _applied_settings(setup),
    }
    return {key: wording.setting(value) for key, value in facts.items() if value not in (None, "")}
