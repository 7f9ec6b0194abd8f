"""Real kills, full disks and restarts: what was finished is kept, and the rest can be run."""

import random
import subprocess
import time

import psutil
import pytest

from tests.support import needs
from tests.support.workspace import containers_of, wait_until

pytestmark = pytest.mark.real

TWO = {"a": {}, "b": {}}


def finished(work):
    return [ended["run"] for ended in work.journal("run-ended") if ended["status"] == "ok"]


def kill_while_training(work):
    started = work.start_comparing()
    wait_until(work.epochs_stored)
    started.process.kill()
    started.finish()


@pytest.mark.docker
def test_kills_at_random_moments_lose_and_repeat_nothing(work, images):
    work.job(command="python train.py 3 0.1", engine="docker", repeats=3, targets=TWO)
    moments = random.Random(0)
    processes, kept = [], []
    while len(processes) < 5:
        resuming = (work.out / "comparison.json").exists()
        started = work.start("resume", work.out) if resuming else work.start_comparing()
        started.wait_for("Using the docker engine")
        time.sleep(moments.uniform(0, 2))
        started.process.kill()
        started.finish()
        processes.append(started.process)
        assert finished(work)[: len(kept)] == kept
        kept = finished(work)
        if len(kept) >= 5:
            work.out, kept = work.root / f"again-{len(processes)}", []
    if not (work.out / "comparison.json").exists():
        assert work.compare().code == 0
    done = work.resume()

    assert done.code == 0
    assert finished(work)[: len(kept)] == kept
    repeats = [
        (r["target"], r["repeat"])
        for r in work.journal("run-started")
        if r["run"] in finished(work)
    ]
    assert sorted(repeats) == [(name, repeat) for name in TWO for repeat in range(3)]
    assert all(len(run["epoch_seconds"]) == 3 for name in TWO for run in done.runs(name))
    assert [c for each in processes for c in containers_of(images.engine.client, each)] == []


def test_a_run_that_the_runner_was_killed_in_is_made_again(cli):
    gate = cli.root / "gate"
    waits = f"""
        import os, time, runner_probe
        for epoch in runner_probe.epochs(range(2)):
            while epoch and not os.path.exists({str(gate)!r}):
                time.sleep(0.05)
    """
    cli.job(waits, engine="process")
    kill_while_training(cli)
    gate.touch()

    assert cli.stored_report().status() == "interrupted"
    done = cli.resume()
    assert (done.code, [len(run["epoch_seconds"]) for run in done.runs()]) == (0, [2])


@pytest.mark.parametrize("filler", ["print", "open('model', 'w').write"])
def test_a_full_disk_keeps_the_finished_runs(cli, engine, filler):
    needs.root()
    disk = cli.root / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk], check=True)
    try:
        cli.out = disk / "results"
        cli.write("loud.py", f"{filler}('x' * 3_000_000)")
        cli.job(
            engine=engine, outputs=["model"], targets={"a": {}, "b": {"command": "python loud.py"}}
        )
        full = cli.compare()
        assert full.code == 2
        assert "No space left" in full.stderr
        assert cli.stored_report().status("a") == "ok"

        subprocess.run(["mount", "-o", "remount,size=20m", disk], check=True)
        assert cli.resume().code == 0
        assert len(finished(cli)) == 2
    finally:
        subprocess.run(["umount", disk], check=True)


@pytest.mark.docker
def test_an_engine_restart_costs_one_run_which_resume_makes_up(work, daemon):
    work.env["DOCKER_HOST"] = daemon.url
    targets = {"a": {}, "b": {"command": "python train.py 1 0"}}
    work.job(command="python train.py 20 0.1", image=daemon.base, targets=targets)
    started = work.start_comparing()
    wait_until(lambda: work.epochs_stored() > 1)
    daemon.stop()
    daemon.start()
    done = started.finish()

    assert (done.code, done.status("a"), done.status("b")) == (1, "interrupted", "ok")
    assert work.resume().code == 0
    assert daemon.client.containers(all=True) == []


def test_a_second_comparison_waits_and_a_live_one_cannot_be_resumed(work):
    work.job(command="python train.py 6000 0.1", engine="process")
    first = work.start_comparing()
    wait_until(work.epochs_stored)
    assert "still running" in work.resume().stderr

    work.job(engine="process")
    second = work.start_comparing()
    second.wait_for("Waiting for another comparison")
    assert not work.out.exists()
    first.process.terminate()
    assert second.finish().code == 0


@pytest.mark.docker
def test_clean_removes_what_the_dead_left_and_spares_the_living(work, daemon):
    work.env["DOCKER_HOST"] = daemon.url
    client = daemon.client
    work.runner("clean")  # Of what earlier tests left on this engine.
    stranger = client.create_container(daemon.base, ["true"], name="device-runner-not-ours")
    work.job(command="python train.py 6000 0.1", image=daemon.base)
    started = work.start_comparing()
    wait_until(work.epochs_stored)

    assert "Nothing was left" in work.runner("clean").stderr
    assert len(containers_of(client, started.process)) == 1

    (own,) = containers_of(client, started.process)
    client.create_volume(labels=own["Labels"])
    started.process.kill()
    started.finish()
    assert "Removed the container" in work.runner("clean", "--caches").stderr
    left = [found["Id"] for found in client.containers(all=True)]
    client.remove_container(stranger)
    assert left == [stranger["Id"]]
    # An engine that was restarted in the middle of a `create` may hold an empty, unmarked one.
    volumes = client.volumes()["Volumes"] or []
    assert [each for each in volumes if each["Labels"] or "device-runner" in each["Name"]] == []
    assert client.images(daemon.base)
    assert work.leftovers() == []


def test_clean_ends_a_job_whose_runner_and_probe_were_both_killed(work):
    work.write("idle.py", "import time; print('up'); time.sleep(600)")
    work.job(command="python idle.py", engine="process")
    started = work.start_comparing("--verbose")
    started.wait_for("up\n")
    probe, job = psutil.Process(started.process.pid).children(recursive=True)
    probe.suspend()
    started.process.kill()
    probe.kill()
    started.finish()

    assert work.runner("clean").code == 0
    wait_until(lambda: not job.is_running() or job.status() == psutil.STATUS_ZOMBIE, 10)


@pytest.mark.docker
def test_a_dead_runners_container_is_gone_before_even_a_process_is_timed(work, daemon):
    work.env["DOCKER_HOST"] = daemon.url
    work.job(command="python train.py 6000 0.1", image=daemon.base)
    kill_while_training(work)
    work.job(engine="process")

    assert work.compare().code == 0
    assert daemon.client.containers(all=True) == []
