"""Turns a resolved job into the manifest that is stored and shown, without the values of `env`."""

import json

from runner.execution.masking import Masker
from runner.job.model import Case, Job, Overrides, Target
from runner.prices import currency_of
from runner.results.manifest import (
    Manifest,
    StoredCase,
    StoredLaunch,
    StoredOverrides,
    StoredTarget,
)
from runner.results.writer import now
from runner.text import without_url_users
from runner.version import __version__


def manifest_of(job: Job, overrides: Overrides, diagnose: bool, code_hash: str | None) -> Manifest:
    repeats = overrides.repeats and ("auto" if job.auto_repeats else job.repeats)
    parsed = {
        "repeats": repeats,
        "total_steps": overrides.total_steps and job.targets[0].total_steps,
    }
    manifest = Manifest(
        runner_version=__version__,
        created=now(),
        overrides=StoredOverrides.model_validate(vars(overrides) | parsed),
        diagnose=diagnose,
        invocation=_invocation(job, overrides, diagnose),
        job=job.name,
        source=str(job.source),
        code_hash=code_hash,
        baseline=job.baseline,
        repeats=job.repeats,
        auto_repeats=job.auto_repeats,
        quick=job.quick,
        warmup=job.warmup,
        seed=job.seed,
        timeout_seconds=job.timeout_seconds,
        epoch_pattern=job.epoch_pattern,
        data={name: str(path) for name, path in job.data.items()}
        | {name: f"host:{path}" for name, path in job.host_data.items()},
        outputs=job.outputs,
        targets={target.name: _stored_target(target) for target in job.targets},
        cases=tuple(map(_stored_case, job.cases)),
    )
    return Masker(job).manifest(manifest)


def _invocation(job: Job, overrides: Overrides, diagnose: bool) -> tuple[str, ...]:
    options: list[tuple[str, object]] = [
        *(("--device", device) for device in overrides.devices),
        *(("--ref", ref) for ref in overrides.refs),
        *(("--only", name) for name in overrides.only),
        *(("--set", f"{name}={value}") for name, value in overrides.params.items()),
        ("--repeats", overrides.repeats),
        ("--total-steps", overrides.total_steps),
        ("--engine", overrides.engine),
        ("--host", overrides.host),
        ("--baseline", overrides.baseline),
        *(("--price", f"{name}={price}") for name, price in overrides.prices.items()),
    ]
    words = [word for flag, value in options if value is not None for word in (flag, str(value))]
    words += [flag for flag, on in (("--quick", job.quick), ("--diagnose", diagnose)) if on]
    if job.is_typed:
        return ("runner", "compare", *words, "--", *overrides.command)
    return ("runner", "compare", job.source.name, *words)


def _stored_target(target: Target) -> StoredTarget:
    return StoredTarget(
        device=target.device.text,
        engine=target.engine,
        host=target.host,
        cloud=json.loads(json.dumps(dict(target.cloud.resources))) if target.cloud else None,
        max_hours=target.cloud.max_hours if target.cloud else None,
        image=target.image,
        python=str(target.python_path) if target.python_path else target.python_version,
        requirements=tuple(without_url_users(line) for line in target.requirements),
        environment=target.environment,
        ref=target.ref,
        commit=target.commit,
        cpus=target.cpus,
        memory_bytes=target.memory_bytes,
        network=target.network,
        precision=target.precision,
        xla=target.xla,
        total_steps=target.total_steps,
        settings=dict(target.settings),
        price_per_hour=target.price_per_hour,
        currency=currency_of(target.price_per_hour),
    )


def _stored_case(case: Case) -> StoredCase:
    launches = {
        name: StoredLaunch(
            command=launch.command,
            params=dict(launch.params),
            env=tuple(launch.env),
            settings=dict(launch.settings),
        )
        for name, launch in case.launches.items()
    }
    return StoredCase(sweep=dict(case.sweep), params=dict(case.params), launches=launches)
