"""Did the work run where the report says, and at that price?"""

from runner.analysis import wording
from runner.analysis.figures import ranking
from runner.analysis.model.values import Finding
from runner.analysis.runs.gpus import used_gpus
from runner.analysis.runs.target_case import Case, TargetCase
from runner.results.events import Device


def gpu_fallback(target: TargetCase, _: Case) -> Finding | None:
    if not target.facts.fell_back:
        return None
    return Finding(
        "gpu-fallback",
        "warning",
        {"requested": target.merged.stored.device, "used": "cpu"},
        f"No NVIDIA GPU was found, so {target.name} ran on the CPU. Its times say nothing "
        "about a GPU.",
        "Run it on a machine with a GPU. With `device: 0`, a missing GPU is an error.",
    )


def wrong_device(target: TargetCase, _: Case) -> Finding | None:
    if not target.wrong_device_runs:
        return None
    ended = target.wrong_device_runs[0].stored.ended
    seen, given = target.seen_device, target.facts.gpu
    used = (gpu.uuid for gpu in used_gpus(target.wrong_device_runs[0].stored))
    others = set(filter(None, used)) - {gpu.uuid for gpu in target.gpus}
    return Finding(
        "wrong-device",
        "invalid",
        {
            "runs": len(target.wrong_device_runs),
            "used": target.used_device,
            "given_uuid": given.uuid if given else None,
            "used_uuid": min(others, default=seen.uuid if seen else None),
        },
        f"{target.name} did not train on the device that it was given"
        + (f": {ended.cause.rstrip('.')}." if ended.cause else "."),
        ended.remedy or "Check whether the script sets CUDA_VISIBLE_DEVICES or picks a device.",
    )


def partly_on_cpu(target: TargetCase, _: Case) -> Finding | None:
    if not (runs := target.partly_on_cpu_runs) or target.wrong_device_runs:
        return None
    given = target.facts.gpu.uuid if target.facts.gpu else None
    return Finding(
        "wrong-device",
        "warning",
        {"runs": len(runs), "used": None, "given_uuid": given, "used_uuid": None},
        f"In {len(runs)} of {wording.count(len(target.ok), 'run')}, {target.name} trained some of "
        "its fits on the CPU and others on the GPU. Its times are not those of the GPU alone.",
        "Put every model on the GPU, unless the script is meant to train one on the CPU.",
    )


def device_unverified(target: TargetCase, _: Case) -> Finding | None:
    unproven = [run for run in target.ok if not run.stored.all(Device)]
    if not target.given_gpu or not target.valid or not unproven:
        return None
    busy = target.gpu_utilisation
    hint = "" if busy is None else f" The GPU was busy {busy:.0f}% of the time."
    return Finding(
        "device-unverified",
        "warning",
        {"runs": len(unproven), "gpu_utilisation_percent": busy},
        f"{target.name} was given a GPU, but nothing shows that the job trained on it.{hint}",
        f"Read the log of {target.name} to see which device it used.",
    )


def price_assumed(target: TargetCase, case: Case) -> Finding | None:
    if (pricier := ranking.pricier_target_on_machine(target, case.targets)) is None:
        return None
    outcome = "The cheaper machine was never measured."
    remedy = (
        f"Run {target.name} on the machine that its price is for. Then merge the two results "
        "folders with `runner report A B`."
    )
    if successor := ranking.successor(target, case.targets):
        outcome = f"{successor} ran on a machine of its own, so its cost is used instead."
        remedy = ""
    elif unpriced := ranking.measured_elsewhere(target, case.targets):
        name = unpriced[0].name
        outcome = f"{name} ran on a machine of its own, but has no price."
        remedy = f"If that is the cheaper machine, add `--price {name}={target.price:g}`."
    ours, theirs = (wording.money(each.price, target.currency) for each in (target, pricier))
    return Finding(
        "price-assumed",
        "warning",
        {
            "shared_with": pricier.name,
            "price_per_hour": target.price,
            "other_price_per_hour": pricier.price,
            "cores": target.facts.cores,
            "cpu_model": target.facts.cpu_model,
            "superseded_by": successor,
        },
        f"{target.name} is priced at {ours} an hour, but it ran on the machine of {pricier.name}, "
        f"which costs {theirs}. {outcome}",
        remedy,
    )


CHECKS = [wrong_device, partly_on_cpu, gpu_fallback, device_unverified, price_assumed]
