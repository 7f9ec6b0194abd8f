"""`runner tune` from end to end, on the scripted engine."""

import json
from pathlib import Path

import pytest
import yaml

from benchmarks.tune_claims import shared_machine
from runner.errors import NotReadyError
from runner.job import load_job
from tests.support.scripted import crashes, trains
from tests.tuning.simulated import TORCH_DEFAULTS, SimulatedJob, starved

SCRIPT = """\
import torch
loader = torch.utils.data.DataLoader(data, batch_size=32)
optimizer = torch.optim.Adam(net.parameters())
"""


def tune(scripted, job, *flags, format="json", **keys):
    scripted.job(SCRIPT, **{"command": "python train.py"} | keys)
    scripted.script("a", job)
    return scripted.runner("tune", "job.yaml", "--out", scripted.out, "--format", format, *flags)


def printed(scripted, *flags):
    return scripted.runner("report", scripted.out, *flags).stdout


def words(scripted, *flags):
    return " ".join(printed(scripted, *flags).split())


def outcomes(done, key="trials"):
    return {trial["setting"]: trial["outcome"] for trial in done.report["tuning"][key]}


def faster_with(name, factor):
    return lambda settings: 0.02 / factor if settings[name] else 0.02


def test_a_starved_loader_gets_workers_and_the_result_says_what_to_do(scripted):
    job = starved()
    done = tune(scripted, job, "--price", "a=$360")
    best = done.report["tuning"]["best"]
    assert done.code == 0
    assert job.asked[:3] == [{}, {}, {"loader_workers": 4}]
    assert job.asked[-6:] == [{"loader_workers": 4} if n else {} for n in (0, 1, 1, 0, 0, 1)]
    assert (best["settings"], best["confirmed"]) == ({"loader_workers": 4}, True)
    assert best["speedup"]["low"] < 13.5 / 3.5 < best["speedup"]["high"]
    assert (best["saved_seconds"], best["saved_cost"]) == pytest.approx((10, 1), rel=0.01)
    assert best["compared_steps"] == 100
    assert {each.options.patience_seconds for each in scripted.engines["a"].requests} == {5}
    assert "at most 4:" in done.stderr

    lines = printed(scripted).splitlines()
    assert lines[0].startswith("Answer: Make the changes below: the whole job gets 3.86x faster")
    assert "saves 10.0 s and $1.00 a run" in " ".join(lines[:3])
    assert "(train.py, line 2):\n    num_workers=4" in "\n".join(lines[:7])
    assert len(lines) <= 24
    assert "Only the first 100 steps were compared." in words(scripted)
    assert "```\nnum_workers=4" in printed(scripted, "--format", "markdown")
    page = (scripted.out / "report.html").read_text()
    assert "num_workers=4" in page
    assert "<figcaption>Time for the whole job</figcaption>" in page
    assert page.count("Only the first") == page.count("which saves") == 1
    assert scripted.stored_report().report == done.report
    assert (scripted.folder / "train.py").read_text() == SCRIPT

    again = load_job(Path(done.report["tuning"]["job_file"]))
    assert {t.name: t.settings for t in again.targets} == {
        "original": {},
        "tuned": best["settings"],
    }
    assert str(again.targets[0].price_per_hour) == "$360.0"
    assert again.folder == scripted.folder


@pytest.mark.slow
def test_a_lucky_trial_is_no_gain(scripted):
    done = tune(scripted, SimulatedJob(pace=lambda s: 0.01 if s["run"] == 3 else 0.02))
    assert done.code == 0
    assert done.report["tuning"]["best"] is None
    assert "kept" in outcomes(done).values()
    assert words(scripted).startswith("Answer: Nothing clearly faster. Keep the script as it is.")
    assert "won the search, but its speedup in fresh runs was 1.00x" in words(scripted)


@pytest.mark.slow
def test_a_large_gain_that_noise_hides_is_not_given_up(scripted):
    def startup(settings):
        return 15 if len(list(scripted.out.glob("rounds/*confirm/runs/*"))) == 2 else 1

    done = tune(scripted, starved(startup=startup))
    assert done.report["tuning"]["best"] is None
    assert words(scripted).startswith("Answer: Nothing clearly faster. Tune again on an idle")


@pytest.mark.slow
def test_a_trial_that_goes_wrong_is_a_result(scripted):
    def instead(settings):
        if settings["loader_workers"]:
            return crashes(output="TypeError: cannot pickle 'generator' object\nBye")
        return crashes(output="CUDA out of memory") if settings["autocast"] else None

    done = tune(scripted, starved(instead=instead, refused={"fused_optimizer": "it is sparse"}))
    assert done.code == 0
    assert outcomes(done) == {
        "loader_workers": "failed",
        "autocast": "out-of-memory",
        "threads": "no-gain",
    }
    assert outcomes(done, "skipped") == {"fused_optimizer": "ignored"}
    assert "crashed: TypeError: cannot pickle" in words(scripted)


@pytest.mark.slow
def test_a_faster_setting_that_breaks_learning_is_rejected(scripted):
    job = SimulatedJob(pace=faster_with("autocast", 2), learns=lambda s: not s["autocast"])
    done = tune(scripted, job)
    assert done.report["tuning"]["best"] is None
    assert outcomes(done)["autocast"] == "trains-differently"


def test_ctrl_c_gives_the_best_so_far_as_not_confirmed(scripted):
    done = tune(scripted, starved(instead=lambda s: s["run"] == 4 and [KeyboardInterrupt()]))
    best = done.report["tuning"]["best"]
    assert done.code == 130
    assert (best["settings"], best["confirmed"]) == ({"loader_workers": 4}, False)
    assert (best["speedup"]["low"], best["saved_seconds"]) == (None, None)
    assert words(scripted).startswith("Answer: Not confirmed: with the changes below, the whole")
    assert "cannot be resumed" in scripted.resume().stderr


@pytest.mark.slow
class TestSearch:
    def test_a_job_that_is_tuned_already_needs_no_confirmation(self, scripted):
        done = tune(scripted, SimulatedJob())
        assert (done.report["tuning"]["best"], done.report["tuning"]["job_file"]) == (None, None)
        assert not list(scripted.out.glob("rounds/*confirm"))
        assert words(scripted).startswith("Answer: Nothing clearly faster. 3 settings were tried.")

    @pytest.mark.parametrize(("steps", "pays"), [(500, False), (50_000, True)])
    def test_compiling_counts_against_the_whole_job(self, scripted, steps, pays):
        job = SimulatedJob(
            pace=lambda s: 0.1 if s["compile"] else 0.2,
            startup=lambda s: 61 if s["compile"] else 1,
            defaults={"compile": False},
            steps=steps,
        )
        done = tune(scripted, job, "--budget", "100h")
        assert outcomes(done) == {"compile": "kept" if pays else "no-gain"}
        assert ("compile changes the arithmetic" in words(scripted)) == pays

    def test_a_setting_that_a_later_one_makes_needless_is_dropped(self, scripted):
        job = starved(
            pace=lambda s: 0.005 if s["autocast"] else 0.01 if s["loader_workers"] else 0.02
        )
        done = tune(scripted, job)
        assert done.report["tuning"]["best"]["settings"] == {"autocast": True}
        assert "needless" in [trial["outcome"] for trial in done.report["tuning"]["trials"]]

    def test_the_gains_of_the_settings_multiply_to_the_speedup(self, scripted):
        job = SimulatedJob(
            pace=lambda s: (
                0.03 / (2 if s["autocast"] else 1) / (1.5 if s["fused_optimizer"] else 1)
            ),
            startup=lambda s: 0,
        )
        best = tune(scripted, job).report["tuning"]["best"]
        assert best["gains"] == pytest.approx({"autocast": 2, "fused_optimizer": 1.5}, rel=0.01)
        assert "torch.bfloat16" in words(scripted)

    def test_without_a_loss_only_settings_that_keep_the_arithmetic_are_kept(self, scripted):
        job = starved(shows_loss=False)
        job.pace = lambda s, pace=job.pace: pace(s) / (2 if s["autocast"] else 1)
        done = tune(scripted, job)
        assert done.report["tuning"]["best"]["settings"] == {"loader_workers": 4}
        assert outcomes(done)["autocast"] == "unchecked"
        assert "The loss was not compared, since" in words(scripted)

    @pytest.mark.parametrize(("budget", "outcome"), [("10m", "kept"), ("90s", "unchecked")])
    def test_runs_get_longer_to_check_a_much_faster_setting(self, scripted, budget, outcome):
        job = SimulatedJob(
            pace=faster_with("autocast", 2), loss_steps=lambda window: 4 if window < 3 else 60
        )
        done = tune(scripted, job, "--budget", budget)
        assert outcomes(done)["autocast"] == outcome
        assert ("Only the first 60 steps" in words(scripted)) == (outcome == "kept")

    def test_the_jobs_own_settings_stay(self, scripted):
        job = starved()
        done = tune(scripted, job, settings={"threads": 2}, precision="float")
        assert all(asked["threads"] == 2 and "autocast" not in asked for asked in job.asked)
        original, tuned = load_job(Path(done.report["tuning"]["job_file"])).targets
        assert original.settings == {"threads": 2}
        assert tuned.settings == {"threads": 2, "loader_workers": 4}

    def test_a_winner_that_crashes_in_the_fresh_runs_is_not_advised(self, scripted):
        def instead(settings):
            is_confirming = any(scripted.out.glob("rounds/*confirm"))
            return is_confirming and settings["loader_workers"] and crashes()

        tuning = tune(scripted, starved(instead=instead)).report["tuning"]
        assert (tuning["best"], tuning["job_file"]) == (None, None)
        assert "won the search, but not the check: crashed" in words(scripted)

    def test_an_already_tuned_job_seldom_gets_a_claim_on_a_noisy_machine(self, scripted):
        claims = 0
        for seed in range(40):
            scripted.out = scripted.root / f"search-{seed}"
            job = SimulatedJob(wait_share=lambda s: 0.1)
            job.noise = shared_machine(seed, lambda job=job: 11 * len(job.asked), 0.06)
            claims += tune(scripted, job).report["tuning"]["best"] is not None
        assert claims <= 2


@pytest.mark.slow
class TestBudget:
    @pytest.mark.parametrize("seconds", [1, 10, 20, 35, 50, 70, 120])
    @pytest.mark.parametrize("hangs_from", [None, 3, 4, 7])
    def test_it_is_kept_even_if_runs_hang(self, scripted, seconds, hangs_from):
        job = starved(startup=lambda s: 1e6 if hangs_from and s["run"] >= hangs_from else 1)
        done = tune(scripted, job, "--budget", f"{seconds}s")
        assert scripted.engines["a"].clock() <= seconds
        assert done.code == {1: 2, 10: 1}.get(seconds, 0)
        if done.code:
            assert "Raise --budget" in done.stdout + done.stderr

    def test_a_run_that_is_made_again_after_a_download_keeps_to_it(self, scripted):
        job = starved(instead=lambda s: s["run"] == 1 and trains(20, cache_grew=True))
        assert tune(scripted, job, "--budget", "30s").code == 1
        assert scripted.engines["a"].clock() <= 30

    def test_a_slow_cpu_leaves_the_gpu_its_share(self, scripted):
        scripted.script("b", starved(device="gpu"))
        done = tune(scripted, SimulatedJob(steps=10**6), targets={"a": {}, "b": {"device": 0}})
        assert scripted.engines["a"].clock() <= 300
        assert done.report["tuning"]["best"]["confirmed"]
        assert (done.code, done.report["tuning"]["targets"]["a"]["ran"]) == (1, False)

    def test_each_machine_has_all_of_it_and_one_may_fail(self, scripted):
        scripted.script("b", starved())
        scripted.machines["ssh://c"].hold_error = NotReadyError("it does not answer")
        targets = {"a": {}, "b": {"host": "ssh://b"}, "c": {"host": "ssh://c"}}
        done = tune(scripted, starved(), "--budget", "2m", targets=targets)
        found = done.report["tuning"]["targets"]
        assert [name for name in "abc" if found[name]["best"]] == ["a", "b"]
        assert done.code == 1
        assert "c: it does not answer" in done.stderr

    def test_what_it_had_no_time_for_is_said(self, scripted):
        done = tune(scripted, SimulatedJob(), "--budget", "40s")
        assert "not-tried" in outcomes(done, "skipped").values()
        assert "The budget had time for 1 trial. Raise --budget" in words(scripted)

    def test_it_must_be_a_time(self, scripted):
        done = tune(scripted, SimulatedJob(), "--budget", "soon")
        assert done.code == 2
        assert "is not a time above zero" in done.stderr


@pytest.mark.slow
class TestJobs:
    def test_a_job_that_fails_is_shown_with_its_error(self, scripted):
        done = tune(scripted, crashes(output="ImportError: no torch"), format="terminal")
        assert done.code == 1
        assert done.stdout.startswith(
            "Answer: Nothing was tuned, since the job did not run to a result."
        )
        assert "ImportError: no torch" in done.stdout
        assert len(scripted.engines["a"].requests) == 1

    def test_a_job_without_steps_says_so(self, scripted):
        done = tune(scripted, trains(), format="terminal")
        assert done.code == 0
        assert "No training steps were seen" in done.stdout

    def test_ctrl_c_in_the_first_run_says_that_there_is_nothing(self, scripted):
        done = tune(scripted, [KeyboardInterrupt()])
        assert done.code == 130
        assert "ended before the job had run once" in done.stderr

    def test_a_swept_batch_size_is_ranked_by_samples_a_second(self, scripted):
        job = SimulatedJob(
            pace=lambda s: 0.01 + s["batch"] / 6400,
            instead=lambda s: s["batch"] == 512 and crashes(output="CUDA out of memory"),
        )
        sweep = {"width": [8, 9, 10], "batch": [32, 128, 512]}
        done = tune(scripted, job, command="python train.py ${width} ${batch}", sweep=sweep)
        target = done.report["tuning"]["targets"]["a"]
        assert [case["sweep"]["batch"] for case in target["batch_sizes"]] == ["128", "32", "512"]
        assert target["sweep"] == {"width": "8", "batch": "128"}
        assert not any("10" in request.command for request in scripted.engines["a"].requests)
        assert "changes the training itself" in words(scripted)

    def test_a_cpu_and_a_gpu_are_each_tuned_and_then_compared(self, scripted):
        gpu = starved(device="gpu", defaults=TORCH_DEFAULTS | {"tf32": False})
        scripted.script("b", gpu)
        targets = {"a": {}, "b": {"device": 0}}
        done = tune(scripted, SimulatedJob(), "--budget", "10m", targets=targets)
        tuning = done.report["tuning"]
        assert tuning["targets"]["a"]["best"] is None
        assert tuning["best"] == tuning["targets"]["b"]["best"]
        assert list(done.case["targets"]) == ["a", "b-tuned"]
        assert done.case["speedups"]["b-tuned"]["wall"]["ratio"] == pytest.approx(
            11 / 3.5, rel=0.01
        )
        assert any("tf32" in asked for asked in gpu.asked)
        assert {t.device.text for t in load_job(Path(tuning["job_file"])).targets} == {"0"}
        assert "3.86x faster on b" in printed(scripted).splitlines()[0]
        assert "With each target at its best: b-tuned" in words(scripted)
        priced = scripted.runner(
            "report", scripted.out, "--price=a=1", "--price=b=2", "--format=json"
        )
        assert priced.case["cheapest"]["target"] == "b-tuned"

    def test_each_round_is_an_ordinary_result(self, scripted):
        tune(scripted, starved())
        for folder in scripted.out.glob("rounds/*"):
            assert scripted.runner("report", folder, "--format", "json").code == 0
            assert "cannot be resumed" in scripted.runner("resume", folder).stderr

    @pytest.mark.parametrize("job", [["train.py"], ["--", "python", "train.py", "--lr", "${HOME}"]])
    def test_a_script_or_a_command_gets_a_job_file_too(self, scripted, job):
        scripted.write("train.py", SCRIPT)
        scripted.script("cpu", starved())
        done = scripted.runner("tune", "--device", "cpu", "--format", "json", *job)
        again = load_job(Path(done.report["tuning"]["job_file"]))
        assert again.commands == {tuple(scripted.engines["cpu"].requests[0].command)}
        assert [target.device.text for target in again.targets] == ["cpu", "cpu"]

    def test_no_secret_is_stored(self, scripted):
        env = {"HF_TOKEN": "hf_abcdefghijklmnopqrstuvwx", "EPOCHS": "3"}
        done = tune(scripted, starved(), env=env)
        written = yaml.safe_load(Path(done.report["tuning"]["job_file"]).read_text())
        assert written["env"] == {"HF_TOKEN": None, "EPOCHS": "3"}
        files = (path for path in scripted.out.rglob("*") if path.is_file())
        assert not any(env["HF_TOKEN"] in path.read_text() for path in files)

    def test_a_damaged_record_is_named(self, scripted):
        tune(scripted, starved())
        path = scripted.out / "tuning.json"
        path.write_text(json.dumps(json.loads(path.read_text()) | {"searches": {}}))
        done = scripted.stored_report()
        assert done.code == 2
        assert "tuning.json is damaged" in done.stderr
