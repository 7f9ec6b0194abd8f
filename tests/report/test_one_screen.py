"""The terminal report without --details: the answer first, and all of it on one screen."""

import re
import shlex
from pathlib import Path

import pytest

from runner import load_results
from runner.prices import read_price
from runner.report import render
from runner.results import events as ev
from tests.analysis.build import ON_GPU, gpu, report, run, runs, stepped_runs, target, walls
from tests.report import scenarios

SAMPLES = Path(__file__).parents[1] / "results/formats/v1"


def screen(found, **keys):
    return render(found, "terminal", **keys)


def words(text):
    return " ".join(text.split())


def first_five_lines(found):
    return words(" ".join(screen(found).splitlines()[:5]))


def header(found):
    return re.split(r"  +", screen(found).split("\n\n")[1].splitlines()[0])[1:]


def on_h100(name="cnn-jax", **prices):
    return load_results(SAMPLES / name, prices={k: read_price(v) for k, v in prices.items()})


def no_gpu(prices=None):
    fallback = target(runs([3, 2, 2]), "auto", fell_back=True)
    return report({"cpu": runs([40, 30, 30], scales=(0.5, 1, 1.5)), "gpu": fallback}, prices)


@pytest.mark.parametrize("scenario", [*scenarios.ALL, on_h100, no_gpu])
def test_the_answer_is_first_and_only_a_third_target_makes_it_longer_than_24_lines(scenario):
    found = scenario()
    lines = screen(found).splitlines()
    assert lines[0].startswith("Answer: ")
    assert len(lines) <= 24 + max(0, len(found.cases[0].targets) - 2)


def test_the_parts_come_in_order_and_details_has_the_other_tables():
    found = scenarios.priced()
    starts = [block.split()[0] for block in screen(found).split("\n\n")]
    assert starts == ["Answer:", "cnn", "Keep", "Next:", "Details:"]
    for title in ("Speedup over cpu", "Time spent", "Set-up"):
        assert title in screen(found, details=True)
        assert title not in screen(found)


def test_the_command_for_the_details_keeps_the_prices_and_the_baseline(cli):
    flags = ["--baseline", "gpu", "--price", "cpu=$0.68", "--price", "gpu=6.88 USD"]
    shown = cli.runner("report", SAMPLES / "cnn-jax", *flags).stdout
    (command,) = re.findall(r"^Details: runner (.*)", shown, re.MULTILINE)
    again = cli.runner(*shlex.split(command)).stdout
    assert again == cli.runner("report", SAMPLES / "cnn-jax", *flags, "--details").stdout
    assert "Speedup over gpu" in again


def crashed(error):
    cause = "it exited with code 1"
    return [run(status="failed", cause=cause, last_lines=[error])]


def test_one_failure_on_several_targets_is_shown_once_with_its_paths_unbroken():
    data, folder = "/data/" + "long-name/" * 10 + "train.csv", "/" + "my-results/" * 9 + "a"
    failed = {name: crashed(f"FileNotFoundError: {data}") for name in "abc"}
    text = screen(report(failed, folder=folder))
    assert "3 runs of a, b and c failed: each exited with code 1" in text
    assert (text.count("FileNotFoundError"), text.count(data)) == (1, 1)
    assert f"  Log: {folder}/runs/001/output.log" in text.splitlines()


def test_different_errors_with_the_same_exit_code_are_both_shown():
    text = screen(report({"a": crashed("KeyError: 'x'"), "b": crashed("OSError: disk full")}))
    assert "KeyError: 'x'" in text
    assert "OSError: disk full" in text


def test_a_machine_with_no_gpu_says_so_and_compares_nothing():
    found = no_gpu()
    assert first_five_lines(found).startswith(
        "Answer: No GPU was tested: none was found, so every run used the CPU. "
        "Run it on a machine with an NVIDIA GPU"
    )
    assert "noisy" in {finding.code for finding in found.cases[0].findings}
    assert not re.search(r"faster|slower|difference|Next:|\n  gpu", screen(found))


def test_a_target_that_found_no_gpu_gets_no_cost():
    costs = (
        screen(no_gpu({"cpu": 1, "gpu": 9}), details=True).partition("\nCost")[2].partition("\n")[2]
    )
    assert re.findall(r"^  (\w+)", costs.partition("\n\n")[0], re.MULTILINE) == ["cpu"]


def test_start_up_and_epochs_are_told_in_one_sentence():
    assert first_five_lines(on_h100()) == (
        "Answer: gpu trains 7.82x faster than cpu (95%: 7.38-8.29), but with start-up the whole "
        "job is 1.21x slower (95%: 1.18-1.25). "
        "Use cpu for this job of 4 epochs, and gpu from 8 epochs on. "
        "The whole job takes 14.4 s on gpu and 11.9 s on cpu."
    )


def test_the_json_and_the_gate_still_go_by_wall_time(cli):
    done = cli.runner("report", SAMPLES / "cnn-jax", "--min-speedup", "1", "--format", "json")
    speedup = done.case["speedups"]["gpu"]
    assert (done.code, speedup["headline"]) == (4, "wall")
    assert speedup["wall"]["ratio"] == pytest.approx(0.82, abs=0.01)


def test_with_prices_the_answer_says_that_it_holds_for_a_short_job():
    shown = first_five_lines(on_h100(cpu="$0.68", gpu="$6.88"))
    assert "it is the cheapest and the fastest, for a job this short." in shown
    assert "cpu is 92% cheaper than gpu" in shown
    assert "trains 7.82x faster" in shown


@pytest.mark.parametrize("baseline", ["cpu", "gpu"])
@pytest.mark.parametrize(("price", "changes"), [(4, True), (7.8, False), (9, False)])
def test_the_answer_says_if_a_longer_job_is_cheaper_elsewhere(baseline, price, changes):
    found = load_results(SAMPLES / "cnn-jax", baseline=baseline, prices={"cpu": 1, "gpu": price})
    advice = "For a much longer job, rent gpu: after warm-up it is 49% cheaper than cpu."
    assert [s for s in found.verdict if "longer job" in s] == [advice] * changes
    assert (advice in first_five_lines(found)) == changes


def test_each_time_and_cost_stands_beside_its_name_in_the_units_that_people_say():
    jobs = {"t4": walls(32508), "l4": walls(18000), "h100": walls(4044)}
    typed = {"t4": "€0.53", "l4": "€0.80", "h100": "€6.88"}
    found = report(jobs, {name: read_price(text) for name, text in typed.items()}, imported=True)
    assert found.verdict[0] == (
        "Rent l4 (€4.00 a run, 5 h) to pay least, or h100 (€7.73 a run, 1 h 7 min) to finish first."
    )
    assert "16% cheaper" in screen(found, details=True)
    pair = report({name: jobs[name] for name in ("t4", "l4")}, imported=True)
    assert pair.verdict[1] == "The whole job takes 5 h on l4 and 9 h 2 min on t4."


@pytest.mark.parametrize(("text", "warned"), [(".88", True), ("0.88", False), ("$6.88", False)])
def test_a_price_that_a_shell_may_have_cut_gets_a_warning(cli, text, warned):
    done = cli.runner("report", SAMPLES / "cnn-jax", "--price", f"gpu={text}")
    assert (done.code, "single quotes" in done.stderr) == (0, warned)


@pytest.mark.parametrize("format", ["terminal", "markdown"])
def test_an_assumed_price_is_told_once(format):
    text = words(render(scenarios.priced(), format, details=True))
    assert len(re.findall(r"ran on (the machine of|6 cores of)", text)) == 1


@pytest.mark.parametrize("name", ["cnn-jax", "cnn-keras-torch"])
def test_a_framework_s_own_tf32_is_under_set_up_and_is_no_warning(name):
    found = on_h100(name)
    assert "settings-differ" not in {finding.code for finding in found.cases[0].findings}
    assert "Keep in mind" not in screen(found)
    before, _, setup = screen(found, details=True).partition("\nSet-up\n")
    assert ("TF32" in before, "TF32" in setup) == (False, True)


def test_the_table_has_only_the_columns_with_figures():
    assert header(on_h100("resnet18-plain-torch")) == ["whole job"]
    assert header(on_h100()) == ["whole job", "epoch"]
    assert header(on_h100(cpu="1", gpu="2")) == ["whole job", "epoch", "cost"]
    assert header(scenarios.steps_only()) == ["whole job", "step", "samples/s"]


def test_the_details_leave_out_a_column_of_zeros():
    (line,) = re.findall(r"^Time spent.*", screen(on_h100(), details=True), re.MULTILINE)
    assert line.split()[2:] == ["start-up", "warm-up", "steps", "validation", "rest"]


@pytest.mark.parametrize("timed", [True, False])
def test_single_runs_that_differ_only_in_start_up_name_no_winner(timed):
    def single(startup):
        return runs([1, 1, 1], scales=[1], startup=startup) if timed else walls(startup + 4)

    text = words(screen(report({"cold": single(9), "warm": single(3)})))
    assert not re.search(r"(is|trains) [\d.]+x faster|so use", text)
    assert ("no clear difference" if timed else "may be only start-up") in text


def test_single_runs_whose_training_differs_name_a_winner():
    found = report({"a": runs([90, 90], scales=[1]), "b": runs([30, 30], scales=[1])})
    assert found.verdict[0].endswith("so use b.")


@pytest.mark.parametrize(("other_seconds", "advised"), [(20, True), (50, False)])
def test_no_target_is_advised_if_other_work_took_most_of_a_machine(other_seconds, advised):
    busy = runs([10] * 3, ev.Usage(other_cpu_seconds=other_seconds))
    shown = first_five_lines(report({"a": busy, "b": runs([5] * 3)}))
    assert ("so use b" in shown) == advised
    assert ("Do not rely on this yet. Other work took" in shown) != advised


def test_the_table_and_the_advice_give_the_same_steady_step():
    fast = stepped_runs(500, 0.001, ON_GPU, scales=(1, 1, 1.3))
    text = words(screen(report({"cpu": stepped_runs(500, 0.05), "gpu": gpu(fast)})))
    (step,) = re.findall(r"each takes ([\d.]+ ms)", text)
    assert step == "1.10 ms"
    assert re.search(rf"gpu [\d.]+ s {step} ", text)


def test_set_up_names_no_framework_that_an_untimed_job_may_not_have_used():
    setup = screen(on_h100("resnet18-plain-torch"), details=True).partition("\nSet-up\n")[2]
    assert "python 3.12" in setup
    assert not re.search("jax|keras", setup.partition("\n\n")[0])


def swept(param, values, jobs):
    return report({"cpu": jobs}, sweep=[{param: value} for value in values])


def test_a_sweep_on_one_target_names_its_fastest_case():
    found = swept("workers", "024", [runs([10] * 3), runs([4] * 3), runs([6] * 3)])
    shown = first_five_lines(found)
    assert shown.startswith("Answer: On cpu, workers=2 is the fastest. It is 2.00x faster than")
    assert "18.0 s at workers=2 and 36.0 s at workers=0" in shown
    assert re.findall(r"^  workers=(\d) ", screen(found), re.MULTILINE) == ["2", "4", "0"]


def test_a_sweep_on_one_target_names_no_winner_from_noise():
    jobs = [runs([each] * 3, scales=(0.8, 1, 1.2)) for each in (10, 10.5, 9.8)]
    assert swept("n", "123", jobs).verdict[0] == "On cpu, no case is clearly faster than another."


def test_batch_sizes_are_ranked_by_samples_a_second_with_a_caution():
    jobs = [stepped_runs(500, 0.01, batch_size=32), stepped_runs(500, 0.02, batch_size=128)]
    found = swept("batch_size", ["32", "128"], jobs)
    shown = first_five_lines(found)
    assert "batch_size=128 trains the most samples a second." in shown
    assert "The batch size changes the training itself" in shown
    assert re.search(r"batch_size=128 .* 6,400\n", screen(found))
