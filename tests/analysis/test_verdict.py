import pytest

from runner.analysis import analyse, missed_speedups
from runner.errors import UsageError
from tests.analysis.build import ON_GPU, case, fit, gpu, report, results, run, runs, target, walls
from tests.report import scenarios


def trained(*seconds, on=()):
    """Runs of these wall times, which spend all of them in one epoch."""
    return [run(*fit([wall]), *on, startup=0, wall=wall) for wall in seconds]


PAIR = {
    "cpu": trained(390, 394, 398),
    "gpu": gpu(trained(150, 151, 152, on=[ON_GPU]), machine_id="two"),
}


def test_the_verdict_gives_the_speedup_its_interval_and_the_break_even_price():
    assert case(PAIR)["verdict"] == [
        "gpu is 2.61x faster than cpu (95%: 2.56-2.66), so use gpu.",
        "The whole job takes 2 min 31 s on gpu and 6 min 34 s on cpu.",
        "gpu is worth it at up to 2.6 times the price of cpu.",
    ]


def test_two_totals_give_a_ratio_and_say_that_there_is_no_interval():
    found = scenarios.totals()
    assert found.verdict[0] == "gpu is 2.61x faster than cpu, so use gpu."
    assert found.verdict[-1].startswith("A single run gives no interval")
    assert found.cases[0].findings == ()


@pytest.mark.parametrize(("epoch", "more"), [(7, 1), (700, 0)])
def test_the_answer_gives_the_training_too_where_start_up_hides_its_speedup(epoch, more):
    headline = case({"a": runs([epoch]), "b": runs([epoch / 7])})["verdict"][0]
    assert headline.count("and 7.00x faster in training alone") == more


def test_a_slower_target_is_called_slower():
    assert analyse([results(PAIR)], baseline="gpu").verdict == (
        "cpu is 2.61x slower than gpu (95%: 2.56-2.66), so stay with gpu.",
        "The whole job takes 6 min 34 s on cpu and 2 min 31 s on gpu.",
    )


def test_an_interval_that_holds_one_is_no_clear_difference():
    sentence = case({"cpu": trained(9, 10, 12), "gpu": gpu(trained(8, 10, 11))})["verdict"][0]
    assert "no clear difference" in sentence


def test_two_scripts_on_one_machine_get_no_price_advice():
    found = report({"a": trained(9), "b": target(trained(1), params={"n": "1"})})
    assert "times the price" not in str(found.verdict)


def test_cost_is_one_run_at_the_price():
    found = case(PAIR, prices={"cpu": 0.34, "gpu": 0.526})
    assert found["targets"]["gpu"]["cost"] == pytest.approx(151 / 3600 * 0.526)
    assert found["speedups"]["gpu"]["cost_ratio"] == pytest.approx(151 * 0.526 / (394 * 0.34))


@pytest.mark.parametrize(
    ("price", "start", "end"),
    [
        (2, "Rent gpu", "the cheapest and the fastest."),
        (2.61, "Rent gpu", "about as cheap as cpu."),
        (9, "Rent cpu (0.109 a run, 6 min 34 s) to pay least, or gpu", "to finish first."),
    ],
)
def test_with_prices_the_first_line_says_what_to_rent(price, start, end):
    first = report(PAIR, prices={"cpu": 1, "gpu": price}).verdict[0]
    assert first.startswith(start)
    assert first.endswith(end)


def test_a_free_baseline_is_the_cheapest_and_gives_no_cost_ratio():
    found = case(PAIR, prices={"cpu": 0, "gpu": 1})
    assert (found["cheapest"]["target"], found["speedups"]["gpu"]["cost_ratio"]) == ("cpu", None)


def test_a_given_price_replaces_the_jobs_which_replaces_none():
    targets = {name: target(walls(3600), price_per_hour=2) for name in "ab"} | {"c": walls(1)}
    found = case(targets, prices={"b": 5})
    assert [each["cost"] for each in found["targets"].values()] == [2, 5, None]
    assert "No price was given for c." in found["verdict"]


def test_stopping_early_does_not_make_a_target_the_cheapest():
    targets = {"cpu": runs([4] * 2), "gpu": gpu(runs([1] * 50, ON_GPU), machine_id="two")}
    assert case(targets, prices={"cpu": 1, "gpu": 2})["cheapest"]["target"] == "gpu"


def test_on_a_shared_machine_the_verdict_says_which_cores_were_measured():
    assert scenarios.priced().answer.cautions[0].startswith("cpu ran on 6 cores of a more")


def test_a_fallback_is_never_offered_for_rent():
    targets = {"cpu": walls(9), "gpu": target(walls(3), "auto", fell_back=True)}
    found = case(targets, prices={"cpu": 1, "gpu": 1})
    assert found["cheapest"] is None
    assert found["verdict"][0].startswith("No GPU was tested")


@pytest.mark.parametrize(("fast", "epochs"), [([26, 1, 1], 7), ([2, 1, 1], 1), ([2, 6, 6], None)])
def test_break_even_is_the_first_number_of_epochs_at_which_the_target_wins(fast, epochs):
    # The baseline takes 5n seconds, and the slow starter 25 + n.
    found = case({"cpu": runs([5, 5, 5]), "gpu": runs(fast)})
    assert found["speedups"]["gpu"]["break_even_epochs"] == epochs


def test_a_sweep_names_where_the_winner_changes():
    found = scenarios.sweep(prices={"cpu": 1, "gpu": 2})
    changes = [(c.of, c.before, c.after, c.winner_after) for c in found.crossovers]
    assert changes == [("cheapest", "128", "512", "gpu"), ("fastest", "8", "128", "gpu")]
    assert found.verdict[0].startswith("To pay least, rent cpu at batch_size=8, 32 and 128; gpu")


def test_a_sweep_names_two_level_leaders_and_the_widest_gap():
    level = [walls(1, 1.1), walls(1, 1.1)]
    times = {"slow": [walls(4, 4.1), walls(8, 8.1)], "a": level, "b": level}
    leaders, gap, only_wall = report(times, sweep=[{"n": "1"}, {"n": "2"}]).verdict
    assert only_wall.startswith("Only wall time is known.")
    assert leaders.startswith("a and b lead in every case")
    assert gap.startswith("The widest gap is at n=2, where a is 7.67x faster than slow")


def test_a_sweep_says_where_start_up_hides_a_gap_in_training():
    def repeats(seconds):
        return [run(*fit([seconds + n / 100]), startup=5 + 3 * n) for n in range(3)]

    times = {"one": [repeats(1), repeats(3)], "two": [repeats(1), repeats(2)]}
    no_winner, hidden = report(times, sweep=[{"n": "1"}, {"n": "2"}]).verdict
    assert no_winner.startswith("No target is clearly")
    assert hidden.startswith("The widest gap is at n=2, where two trains 1.50x faster than one")


def test_crossovers_follow_one_param_in_numeric_order():
    points = [{"n": n, "model": model} for model in "ab" for n in ("100", "2", "30")]
    times = {"cpu": [walls(5)] * 6, "gpu": [walls(s) for s in (1, 9, 1, 9, 9, 9)]}
    along_n = [c for c in report(times, sweep=points).crossovers if c.param == "n"]
    assert [(c.before, c.after, c.fixed) for c in along_n] == [("2", "30", {"model": "a"})]


@pytest.mark.parametrize("keys", [{"baseline": "gpo"}, {"prices": {"GPU": 1}}])
def test_an_unknown_name_gets_a_suggestion(keys):
    with pytest.raises(UsageError, match="Did you mean 'gpu'"):
        analyse([results(PAIR)], **keys)


@pytest.mark.parametrize("price", [-1, float("nan"), float("inf")])
def test_an_impossible_price_is_refused(price):
    with pytest.raises(UsageError, match="price of gpu"):
        report(PAIR, prices={"gpu": price})


def test_the_gate_passes_a_speedup_at_the_minimum():
    assert missed_speedups(report({"cpu": walls(0.3), "gpu": walls(0.1)}), 3) == []


@pytest.mark.parametrize(
    ("targets", "reason"),
    [
        (PAIR, "speedup of 2.60927x over cpu, below the minimum of 2.61x"),
        ({"cpu": walls(9), "gpu": [run(status="failed")]}, "it failed"),
        ({"cpu": [], "gpu": walls(1)}, "the baseline, cpu, was not run"),
        ({"cpu": walls(9), "gpu": walls(0)}, "a time is zero"),
        ({"cpu": walls(9), "gpu": target(walls(1), "auto", fell_back=True)}, "fell back"),
        ({"gpu": target(walls(9), "auto", fell_back=True), "b": walls(1)}, "fell back"),
        ({"cpu": walls(9)}, "no target to compare"),
    ],
)
def test_the_gate_says_why_a_target_misses(targets, reason):
    (miss,) = missed_speedups(report(targets), 2.61)
    assert reason in miss


def test_the_gate_checks_every_case():
    assert [miss.split()[2] for miss in missed_speedups(scenarios.sweep(), 1.5)] == [
        "batch_size=8",
        "batch_size=32",
    ]
