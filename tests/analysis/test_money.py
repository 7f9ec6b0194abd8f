import pytest

from runner.analysis import analyse
from runner.report import render, tables
from tests.analysis.build import fit, gpu, report, results, run, runs, target, walls


def apart(**jobs):
    return {name: target(each, machine_id=name) for name, each in jobs.items()}


@pytest.mark.parametrize("baseline", "abc")
def test_a_target_that_stopped_early_does_not_change_how_others_rank(baseline):
    jobs = apart(a=runs([10.1, 10, 10, 10]), b=runs([100.1, 2, 2, 2]), c=runs([20.1, 20, 20]))
    first, *rest = report(jobs, {"a": 0.2, "b": 0.5}, baseline=baseline).verdict
    assert first.startswith("Rent a (")
    assert "it is the cheapest and the fastest" in first
    assert "The ranking leaves out c, which did unequal work." in rest


def test_under_unequal_work_cost_goes_by_steady_pace_and_says_so():
    found = report(apart(a=runs([2] * 20), b=runs([1] * 3)), {"a": 1, "b": 2.4})
    assert "going by the pace after warm-up" in found.verdict[0]
    assert tables.cost_table(found).rows[1].cells[-1] == "20% more expensive a steady step"


@pytest.mark.parametrize("fallback", [{}, {"gpu": target(walls(900), "auto", fell_back=True)}])
def test_a_namesake_on_its_own_machine_supersedes_an_assumed_price(fallback):
    shared = results({"cpu": walls(100), "gpu": gpu(walls(50))})
    own = {name: (*t[:2], t[2] | {"machine_id": "two"}, t[3]) for name, t in fallback.items()}
    real = results({"cpu": target(walls(900), machine_id="two", cores=1), **own}, "/b")
    prices = {"cpu": 0.2, "cpu#2": 0.2, "gpu": 1} | ({"gpu#2": 1} if fallback else {})
    found = analyse([shared, real], prices=prices)
    assert found.verdict[0].startswith("Rent gpu (")
    assert "cpu#2 ran on a machine of its own" in " ".join(found.answer.cautions)
    assert "never measured" not in str(found.to_dict())


def test_a_wide_interval_is_not_about_as_cheap():
    jobs = apart(cpu=walls(100, 101, 99), gpu=walls(20, 40, 22))
    first, *rest = report(jobs, {"cpu": 1, "gpu": 9}).verdict
    assert "about as cheap" not in first
    assert "cpu looks 59% cheaper than gpu, but the runs cannot tell." in rest


def test_a_sweep_keeps_its_break_evens():
    jobs = {"cpu": [runs([5] * 3), runs([50] * 3)], "gpu": gpu([runs([26, 1, 1])] * 2)}
    assert report(jobs, sweep=[{"n": "1"}, {"n": "2"}]).verdict[-2:] == (
        "gpu is worth it at up to 4.6 times the price of cpu (n=2).",
        "gpu starts slower but runs faster: it wins from 7 epochs on (n=1).",
    )


def test_a_slight_gap_with_no_interval_gets_no_advice():
    jobs = {"cpu": [run(*fit([10] * 9))], "gpu": gpu([run(*fit([10.7] + [9.7] * 8))])}
    verdict = report(jobs).verdict
    assert verdict[0] == "gpu looks 1.02x faster than cpu, which may be chance in a single run."
    assert "worth it" not in str(verdict)


@pytest.mark.parametrize("format", ["terminal", "markdown", "html"])
def test_limits_are_shown_as_typed_and_noise_is_not_shown(format):
    job = target([run(*fit([1.000001, 1, 1]))], memory_bytes=100 * 2**20)
    text = render(report({"cpu": job}), format, details=True)
    assert "100 MiB" in text
    assert "1.00 us" not in text
