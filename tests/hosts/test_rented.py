"""A rented VM's whole life, with a stand-in `sky` that hands out the test sshd."""

import re
import shutil
import signal
import subprocess

import pytest

from tests.hosts.jobs import SCRIPT, shorten_waits
from tests.support import sky as stand_in
from tests.support.sshd import configure_ssh
from tests.support.workspace import wait_until

pytestmark = pytest.mark.docker

T4 = {"accelerators": "T4", "infra": "aws", "max_hours": 2}
GIVES_UP_SOON = "import runner.machines.holding as holding; holding.RENTED_RECONNECT_SECONDS = 0.3"
CLOCK_THAT_JUMPS = """
import os, time, types, runner.lifetime.threads as threads
threads.time = types.SimpleNamespace(
    sleep=time.sleep, monotonic=lambda: time.monotonic() + {seconds} * os.path.exists({file!r})
)
"""


@pytest.fixture
def sky(work, vm):
    shorten_waits(work)
    config = configure_ssh(work, "")
    return stand_in.install(
        work.root / "bin",
        ssh_config=config,
        hosts={"T4": vm.ssh_lines()},
        prices={"T4": 0.53, "H100": 6.88},
        unavailable=["H100"],
    )


def launches(sky):
    return [call for call in sky.calls() if call[0] == "launch" and "--dryrun" not in call]


def test_it_shows_the_most_it_can_cost_and_rents_only_on_a_yes(work, vm, sky):
    work.job(image=vm.daemon.base, cloud=T4, targets={"a": {}, "b": {}})
    refused = work.compare()
    assert refused.code == 2
    assert "At most $1.07" in refused.stderr
    assert launches(sky) == []

    started = work.start_comparing(stdin=subprocess.PIPE)
    started.process.communicate(b"y\n")
    done = started.finish()
    assert done.code == 0
    assert len(launches(sky)) == 1, "targets with one `cloud` share a VM"
    assert sky.running() == []
    wall = done.runs()[0]["wall_seconds"]
    assert done.case["targets"]["a"]["cost"] == pytest.approx(0.53 * wall / 3600)


def test_a_vm_ends_after_its_own_runs_and_an_unavailable_type_spares_the_rest(work, vm, sky):
    gate = work.root / "gate"
    work.write(
        "wait.py", f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(.1)"
    )
    targets = {
        "t4": {"cloud": T4, "image": vm.daemon.base},
        "h100": {"cloud": {"accelerators": "H100"}},
        "here": {"engine": "process", "command": "python wait.py"},
    }
    work.job(targets=targets)
    started = work.start_comparing("--yes")
    started.wait_for("Ended the VM")
    wait_until(lambda: sky.running() == [])
    gate.touch()
    done = started.finish()

    assert done.code == 1
    assert [done.status(name) for name in targets] == ["ok", "failed", "ok"]
    assert "here" in done.case["speedups"]


def test_a_pace_that_will_not_fit_is_told_at_once_and_ctrl_c_ends_the_vm(work, vm, sky):
    work.job(command="python train.py 90000 0.2", image=vm.daemon.base, cloud=T4)
    started = work.start_comparing("--yes")
    started.wait_for("will not fit in max_hours")
    started.process.send_signal(signal.SIGINT)

    assert started.finish().code == 130
    assert sky.running() == []
    assert vm.daemon.client.containers(all=True) == []


def test_a_run_is_stopped_when_max_hours_are_over(work, vm, sky):
    later = work.root / "two-hours-later"
    shorten_waits(work, CLOCK_THAT_JUMPS.format(file=str(later), seconds=2 * 3600))
    work.job(command="python train.py 9000 0.2", image=vm.daemon.base, cloud=T4)
    started = work.start_comparing("--yes")
    wait_until(work.epochs_stored)
    later.touch()
    done = started.finish()

    assert (done.code, done.status()) == (1, "interrupted")
    assert "max_hours were over" in done.stderr
    assert sky.running() == []


def test_a_vm_that_fails_preflight_is_ended(work, vm, sky):
    work.job(image=vm.daemon.base, cloud=T4, device=3)
    done = work.compare("--yes")

    assert done.code == 3
    assert len(launches(sky)) == 1
    assert sky.running() == []


def test_a_pre_empted_vm_is_interrupted_and_resume_asks_before_it_rents_again(work, vm, sky, gates):
    shorten_waits(work, GIVES_UP_SOON)
    work.job(SCRIPT, image=vm.daemon.base, cloud=T4, data=gates.data, repeats=2)
    gates.close(1, 1)
    started = work.start_comparing("--yes")
    wait_until(lambda: work.epochs_stored() == 4)
    vm.link.cut()
    done = started.finish()
    assert done.code == 1
    assert [run["status"] for run in done.runs()] == ["ok", "interrupted"]
    assert sky.running() == []

    vm.link.restore()
    gates.open(1, 1)
    assert work.resume().code == 2
    assert len(launches(sky)) == 1
    resumed = work.resume("--yes")
    assert [run["status"] for run in resumed.runs()] == ["ok", "ok"]
    assert resumed.runs()[0]["epoch_seconds"] == done.runs()[0]["epoch_seconds"]


def test_clean_ends_the_vm_of_a_runner_that_was_killed(work, vm, sky):
    work.env["DOCKER_HOST"] = vm.daemon.url
    work.job(command="python train.py 3000 0.2", image=vm.daemon.base, cloud=T4)
    started = work.start_comparing("--yes")
    wait_until(work.epochs_stored)
    work.runner("clean")
    assert len(sky.running()) == 1

    started.process.kill()
    started.finish()
    assert "Removed the VM" in work.runner("clean").stderr
    assert sky.running() == []


def test_resume_ends_the_vm_of_the_killed_runner_before_it_rents_another(work, vm, sky, gates):
    work.job(SCRIPT, image=vm.daemon.base, cloud=T4, data=gates.data)
    gates.close(0, 1)
    started = work.start_comparing("--yes")
    wait_until(work.epochs_stored)
    started.process.kill()
    started.finish()

    gates.open(0, 1)
    assert work.resume("--yes").code == 0
    assert sky.running() == []


def test_a_vm_that_cannot_be_ended_is_the_last_word_and_exits_1(work, vm, sky):
    sky.set(failing_downs=9)
    work.job(image=vm.daemon.base, cloud=T4)
    done = work.compare("--yes")

    assert (done.code, done.status()) == (1, "ok")
    assert f"sky down --yes {sky.running()[0]}" in done.stderr.partition("Error:")[2]


# Stand-ins on the VM: `docker` fails as long as a fault's file is there, and `sudo` removes it.
FAULTY_DOCKER = """#!/bin/sh
[ -e ~/missing ] && exit 127
[ -e ~/stopped ] && { echo "Cannot connect to the Docker daemon" >&2; exit 1; }
[ -e ~/no-group ] && { echo "permission denied while trying to connect" >&2; exit 1; }
exec DOCKER "$@"
"""
SUDO = """#!/bin/sh
[ -e ~/no-sudo ] && { echo "sudo: a password is required" >&2; exit 1; }
case "$*" in
*"apt-get install"*docker.io) rm ~/missing ;;
*"systemctl start docker") rm ~/stopped ;;
*"usermod -aG docker root") [ -e ~/stubborn ] || rm ~/no-group ;;
esac
"""


@pytest.fixture
def break_docker(vm):
    home = vm.folder / "home"
    (home / "bin").mkdir()
    docker = FAULTY_DOCKER.replace("DOCKER", shutil.which("docker"))
    for name, text in {"docker": docker, "sudo": SUDO}.items():
        (home / "bin" / name).write_text(text)
        (home / "bin" / name).chmod(0o755)
    (home / ".bashrc").write_text("PATH=~/bin:$PATH\n")
    return lambda *faults: [(home / fault).touch() for fault in faults]


def test_a_vm_without_a_usable_docker_is_mended(work, vm, sky, break_docker):
    break_docker("missing", "stopped", "no-group")
    work.job(image=vm.daemon.base, cloud=T4)
    done = work.compare("--yes")

    assert (done.code, done.status()) == (0, "ok")
    repairs = re.findall(r"(\w+) (?:Docker|the group `docker`) on ssh", done.stderr)
    assert repairs == ["Installing", "Starting", "Joining"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("faults", "said"),
    [(("missing", "no-sudo"), "password is required"), (("no-group", "stubborn"), "permission")],
)
def test_a_vm_that_cannot_be_mended_is_ended(work, vm, sky, break_docker, faults, said):
    break_docker(*faults)
    work.job(image=vm.daemon.base, cloud=T4)
    done = work.compare("--yes")

    assert done.code == 3
    assert said in " ".join(done.stderr.split()).partition("did not help")[2]
    assert sky.running() == []
