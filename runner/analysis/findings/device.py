"""Did the work run where the report says, and at that price?"""

from runner.analysis import wording
from runner.analysis.figures import prices
from runner.analysis.findings.context import Check, Context
from runner.analysis.model.values import Finding
from runner.analysis.runs.side import Side
from runner.results.events import Device


def gpu_fallback(side: Side, _: Context) -> Finding | None:
    if not side.facts.fell_back:
        return None
    return Finding(
        "gpu-fallback",
        "warning",
        side.name,
        {"requested": side.pool.stored.device, "used": "cpu"},
        f"No NVIDIA card was found, so {side.name} ran on the CPU. Its times say nothing "
        "about a GPU.",
        "Run on a machine with a GPU. `device: 0` stops instead of falling back.",
    )


def wrong_device(side: Side, _: Context) -> Finding | None:
    if not side.misplaced:
        return None
    ended, seen, given = side.misplaced[0].stored.ended, side.seen_device, side.facts.gpu
    return Finding(
        "wrong-device",
        "invalid",
        side.name,
        {
            "runs": len(side.misplaced),
            "used": side.used,
            "given_uuid": given.uuid if given else None,
            "used_uuid": seen.uuid if seen else None,
        },
        f"{side.name} trained on another device than it was given"
        + (f": {ended.cause.rstrip('.')}." if ended.cause else "."),
        ended.remedy or "Check whether the script sets CUDA_VISIBLE_DEVICES or picks a device.",
    )


def device_unverified(side: Side, _: Context) -> Finding | None:
    unproven = [run for run in side.ok if not run.all(Device)]
    if not side.given_gpu or not side.valid or not unproven:
        return None
    busy = side.gpu_utilisation
    hint = "" if busy is None else f" The whole card was busy {busy:.0f}% of the time."
    return Finding(
        "device-unverified",
        "warning",
        side.name,
        {"runs": len(unproven), "gpu_utilisation_percent": busy},
        f"{side.name} was given a GPU, but nothing shows that the job trained on it.{hint}",
        "Train with Keras's `fit`, or check in the job's log which device it used.",
    )


def price_assumed(side: Side, context: Context) -> Finding | None:
    if (dearest := prices.dearer_host(side, context.sides)) is None:
        return None
    outcome = "The cheaper machine was never measured."
    remedy = "Run it on the machine that the price is for, and merge with `runner report A B`."
    if successor := prices.successor(side, context.sides):
        outcome = f"{successor} ran on a machine of its own, and is ranked by cost in its place."
        remedy = ""
    elif unpriced := prices.measured_elsewhere(side, context.sides):
        outcome = f"{unpriced[0].name} ran on a machine of its own, but has no price."
        remedy = f"If that is the cheaper machine, add `--price {unpriced[0].name}={side.price:g}`."
    return Finding(
        "price-assumed",
        "warning",
        side.name,
        {
            "shared_with": dearest.name,
            "price_per_hour": side.price,
            "other_price_per_hour": dearest.price,
            "cores": side.facts.cores,
            "cpu_model": side.facts.cpu_model,
            "superseded_by": successor,
        },
        f"{side.name} is priced at {wording.amount(side.price)} an hour but shared a machine with "
        f"{dearest.name}, at {wording.amount(dearest.price)}. {outcome}",
        remedy,
    )


CHECKS: list[Check] = [wrong_device, gpu_fallback, device_unverified, price_assumed]
