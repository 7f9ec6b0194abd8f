"""The sentences about money."""

from collections.abc import Iterator

from runner.analysis import wording
from runner.analysis.model.target_values import TargetReport
from runner.analysis.model.values import CaseReport, Ratio, Winner

MAX_CAVEATS = 3  # A choice, to keep the verdict short. Further targets share one sentence.
# A judgement: start-up dilutes every ratio a little. Beyond this factor, wall time alone misleads.
DILUTED = 1.25
# A judgement: if rounding may have raised a ratio by more than this, its price could lose money.
COARSE_FOR_PRICE = 1.05


def rent_advice(
    case: CaseReport, baseline: str, cheapest: Winner, fastest: Winner, only_if_short: bool
) -> Iterator[str]:
    """Yields a sentence that says which machine to rent, and one on what that saves.

    `only_if_short` is true if another target would be the fastest in a longer job.
    """
    scope = ", for a job this short" if only_if_short else ""
    yield f"{_choice(case, cheapest, fastest)}{steady_clause(cheapest) or scope}."
    cheap, other, ratio = cheapest.target, cheapest.rival, 1 / cheapest.advantage
    if not cheapest.clear:
        if not cheapest.close:
            yield f"{cheap} looks {_saving(case, cheap, other, ratio)}, but the runs cannot tell."
        return
    ours, fast = case.targets[cheap], case.targets[fastest.target]
    if fast is not ours and fast.for_rent and fast.cost and cheapest.measure != "steady":
        other, ratio = fastest.target, (ours.cost or 0) / fast.cost
    offer = "" if other == fastest.target else _offer(case, other, cheapest).removeprefix(other)
    yield f"{cheap} is {_saving(case, cheap, other, ratio)}{offer}."
    if cheapest.measure != "steady":
        yield from _cheaper_when_longer(case, baseline, cheap)


def _cheaper_when_longer(case: CaseReport, baseline: str, cheap: str) -> Iterator[str]:
    """Yields a sentence if `cheap` costs least only because start-up is much of this job."""
    offers = []
    for name, speedup in case.speedups.items():
        ours, theirs, steady = case.targets[name], case.targets[baseline], speedup.steady
        if cheap not in (name, baseline) or not (steady and ours.for_rent and theirs.for_rent):
            continue
        if not (ours.price_per_hour and theirs.price_per_hour):
            continue
        prices = ours.price_per_hour / theirs.price_per_hour
        cost = prices / steady.ratio if cheap == baseline else steady.ratio / prices
        if cost < 1 and steady.rules_out(prices):
            offers.append((cost, name if cheap == baseline else baseline))
    if offers:
        cost, other = min(offers)
        saving = _saving(case, other, cheap, cost)
        yield f"For a much longer job, rent {other}: after warm-up it is {saving}."


def _saving(case: CaseReport, cheap: str, other: str, ratio: float) -> str:
    projected = case.targets[cheap].projected or case.targets[other].projected
    if not 0.005 <= ratio <= 0.995:
        return f"{'slightly' if ratio > 0.995 else 'much'} cheaper than {other}"
    return f"{wording.marked(wording.cost_change(ratio), projected)} than {other}"


def _offer(case: CaseReport, name: str, cheapest: Winner) -> str:
    """Returns the name with what it costs, such as "gpu ($4.47 a run, 39 min)"."""
    target = case.targets[name]
    if target.cost is None:
        return name
    # Runs of unequal length are ranked by pace, and their own costs could contradict that.
    if cheapest.measure == "steady":
        return f"{name} ({wording.money(target.price_per_hour, target.currency)} an hour)"
    cost = wording.marked(wording.money(target.cost, target.currency), target.projected)
    return f"{name} ({cost} a run, {wording.mean(target.wall or target.train)})"


def steady_clause(*winners: Winner | None) -> str:
    if any(winner and winner.by_sample for winner in winners):
        return ", for the same number of samples"
    steady = any(winner and winner.measure == "steady" for winner in winners)
    return ", going by the pace after warm-up" if steady else ""


def left_out(*winners: Winner | None) -> Iterator[str]:
    if apart := dict.fromkeys(name for winner in winners if winner for name in winner.apart):
        yield f"The ranking leaves out {wording.listing(apart)}, which did unequal work."


def _choice(case: CaseReport, cheapest: Winner, fastest: Winner) -> str:
    def offer(name: str) -> str:
        return _offer(case, name, cheapest)

    cheap, fast = cheapest.target, fastest.target
    cheap_ones = [cheap] if cheapest.clear else [cheap, cheapest.rival]
    if fastest.clear and fast in cheap_ones:
        if cheapest.clear:
            return f"Rent {offer(fast)}: it is the cheapest and the fastest"
        cheap_ones.remove(fast)
        level = f", and about as cheap as {cheap_ones[0]}" if cheapest.close else ""
        return f"Rent {offer(fast)}: it is the fastest{level}"
    advice = f"Rent {' or '.join(map(offer, cheap_ones))} to pay least"
    tied = not fastest.clear and fastest.rival in cheap_ones
    if fast in cheap_ones or tied or not case.targets[fast].for_rent:
        return advice
    return f"{advice}, or {offer(fast)} to finish first"


def price_caveats(case: CaseReport) -> Iterator[str]:
    yield from assumed_prices(case)
    unpriced = [name for name, target in case.targets.items() if target.price_per_hour is None]
    if case.cheapest and unpriced:
        yield f"No price was given for {wording.listing(unpriced)}."


def assumed_prices(case: CaseReport) -> Iterator[str]:
    """Yields the `price-assumed` findings in short."""
    assumed = [f.target for f in case.findings if f.code == "price-assumed" and f.target]
    for name in assumed[:MAX_CAVEATS]:
        if successor := case.targets[name].superseded_by:
            yield f"{successor} ran on a machine of its own, and takes the place of {name}."
            continue
        setup = case.targets[name].setup
        cores = wording.count(setup.cores, "core") if setup.cores else "the cores"
        yield (
            f"{name} ran on {cores} of a more expensive target's machine, not on the one that "
            "its price is for."
        )
    if rest := assumed[MAX_CAVEATS:]:
        yield f"A more expensive target's machine also ran {wording.listing(rest)}."


def break_even_price(case: CaseReport, baseline: str, name: str) -> Iterator[str]:
    if limit := price_limit(case, baseline, name):
        steady, overall = case.speedups[name].steady, case.speedups[name].overall
        diluted = steady and overall and steady.ratio > DILUTED * overall.ratio
        scope = " in a job of this length, and more in a longer one" if diluted else ""
        if overall and _surely_worth(overall) < overall.ratio:
            scope += ". Times with more digits may show that it is worth more"
        yield f"{name} is worth it at up to {limit} times the price of {baseline}{scope}."


def price_limit(case: CaseReport, baseline: str, name: str) -> str | None:
    """Returns how many times the baseline's price the target is worth, if a price is missing."""
    pair, main = (case.targets[name], case.targets[baseline]), case.speedups[name].overall
    if any(t.device.fell_back for t in pair) or all(t.price_per_hour is not None for t in pair):
        return None
    if not _other_hardware(*pair) or not main or main.ratio <= 1 or not main.rules_out(1):
        return None
    # A shorter job says nothing about what its machine is worth.
    if case.speedups[name].basis != "steady" and (epochs_differ(*pair) or steps_differ(*pair)):
        return None
    if only_wall_time(case, baseline, name) or has_unseen_work(case, baseline, name):
        return None
    worth = _surely_worth(main)
    limit = f"{worth:.1f}" if 2 <= worth < 10 else wording.number(worth)
    return wording.marked(limit, main.projected)


def _surely_worth(ratio: Ratio) -> float:
    """Returns the ratio or, if its times are coarsely rounded, the least that they allow."""
    least = ratio.rounding[0] if ratio.rounding else ratio.ratio
    return least if ratio.ratio > COARSE_FOR_PRICE * least else ratio.ratio


def only_wall_time(case: CaseReport, *names: str) -> bool:
    """True if one of these targets has no time of its training that can be used."""
    codes = ("no-epochs", "impossible-times")
    timed = [name for name in names if case.targets[name].wall]
    return any(f.code in codes and f.target in timed for f in case.findings)


def has_unseen_work(case: CaseReport, *names: str) -> bool:
    return any(f.code == "unseen-work" and f.target in names for f in case.findings)


def winning_length(case: CaseReport, baseline: str, name: str) -> str | None:
    """Returns the number of epochs or steps from which a target that starts slower wins."""
    speedup = case.speedups[name]
    if has_unseen_work(case, baseline, name):
        return None
    if any(case.targets[each].device.fell_back for each in (name, baseline)):
        return None
    if any(r and r.low is None and not r.rules_out(1) for r in (speedup.overall, speedup.steady)):
        return None
    length, noun, counts = speedup.break_even_epochs or 0, "epochs", case.targets[name].epoch_counts
    if speedup.break_even_steps:
        length, noun, counts = speedup.break_even_steps, "steps", case.targets[name].step_counts
    # It would be odd to promise a win at a length for which the runs showed none.
    tried = length <= max(counts, default=0)
    if tried and speedup.overall and speedup.overall.may_be(1):
        return None
    return f"{length} {noun}" if length > 1 else None


def epochs_differ(one: TargetReport, other: TargetReport) -> bool:
    ours, theirs = one.epoch_counts, other.epoch_counts
    return bool(ours and theirs) and len(ours | theirs) > 1


def steps_differ(one: TargetReport, other: TargetReport) -> bool:
    """True if the numbers of steps differ, and no epochs or samples tell the amount of work."""
    ours, theirs = one.step_counts, other.step_counts
    if (one.epoch_counts and other.epoch_counts) or (one.sample_counts and other.sample_counts):
        return False
    return bool(ours and theirs) and len(ours | theirs) > 1


def _other_hardware(one: TargetReport, other: TargetReport) -> bool:
    """True if the hardware differs. Imported logs name no hardware, so assume that it does."""
    pair = one, other
    ours, theirs = ((t.device.used, t.device.name, t.setup.cores, t.setup.gpu_count) for t in pair)
    return ours != theirs or not any(ours)
