"""Another machine, played by a real sshd and a second real dockerd."""

import json
import math
import os
import signal
import socket
import subprocess

import pytest

from tests.hosts.jobs import SCRIPT, shorten_waits
from tests.support import sshd
from tests.support.sshd import configure_ssh
from tests.support.workspace import wait_until

pytestmark = pytest.mark.docker

SPAN = f"import time; start = time.time(){SCRIPT}print(start, time.time())"


def span(done, target):
    return tuple(map(float, done.log(target).splitlines()[-1].split()))


def overlap(done, first, second):
    starts, ends = zip(span(done, first), span(done, second), strict=True)
    return max(starts) < min(ends)


def test_a_remote_comparison_uploads_data_once_through_a_jump_host(work, vm):
    included = work.root / "included"
    included.write_text(f"Host My-VM\n{vm.ssh_lines()}  ProxyJump gate\n  RemoteCommand tmux\n")
    configure_ssh(work, f"Include {included}\nHost gate\n{vm.ssh_lines(vm.port)}")
    (vm.folder / "home/.bashrc").write_text("echo Welcome; printf 'to the VM'")
    (work.root / "set").mkdir()
    (work.root / "set/x").write_text(f"uploaded {work.root.name}")
    (vm.folder / "there.txt").write_text("already there")
    script = "print(open('in/set/x').read(), open('there').read()); open('model', 'w').write('w')"
    data = {"in/set": "../set", "there": f"host:{vm.folder}/there.txt"}
    work.job(script, image=vm.daemon.base, data=data, outputs=["model"])

    first = work.compare("--host", "ssh://My-VM")
    assert first.log() == f"uploaded {work.root.name} already there\n"
    assert [path.read_text() for path in work.out.glob("runs/*/outputs/model")] == ["w"]
    assert "Uploading" in first.stderr

    second = work.compare("--host", "ssh://My-VM")
    assert second.log() == first.log()
    assert "Uploading" not in second.stderr
    assert vm.daemon.client.containers(all=True) == []


def test_two_machines_run_at_once_and_two_names_for_one_do_not(work, vm, gates):
    configure_ssh(work, f"Host one alias\n{vm.ssh_lines()}")
    targets = {"one": {"host": "ssh://one"}, "alias": {"host": "ssh://alias"}, "here": {}}
    work.job(SPAN, image=vm.daemon.base, data=gates.data, targets=targets)
    gates.close(0, 1)
    started = work.start_comparing()
    wait_until(lambda: work.epochs_stored() >= 2)
    gates.open(0, 1)
    done = started.finish()

    assert done.code == 0
    assert overlap(done, "one", "here")
    assert not overlap(done, "one", "alias")


def test_a_link_cut_mid_epoch_loses_no_epoch_and_counts_none_twice(work, vm, gates):
    configure_ssh(work, f"Host vm\n{vm.ssh_lines()}")
    shorten_waits(work)
    keys = {"image": vm.daemon.base, "host": "ssh://vm", "data": gates.data, "repeats": 2}
    work.job(SCRIPT, command="python train.py 6", **keys)
    for gate in ((0, 2), (0, 4), (1, 2)):
        gates.close(*gate)
    client = vm.daemon.client
    started = work.start_comparing()

    def cut_while_the_job_goes_on(repeat, until):
        wait_until(lambda: work.epochs_stored() == 6 * repeat + 2)
        vm.link.cut()
        wait_until(lambda: started.stderr.count("Lost the engine") > repeat)
        gates.open(repeat, 2)
        wait_until(until)
        vm.link.restore()

    # The first run is still going when the link is back. The second has ended by then.
    cut_while_the_job_goes_on(
        0, until=lambda: client.logs(client.containers()[0]).count(b'"type":"epoch"') == 4
    )
    wait_until(lambda: work.epochs_stored() == 4)
    gates.open(0, 4)
    cut_while_the_job_goes_on(1, until=lambda: not client.containers())
    done = started.finish()

    assert done.code == 0
    assert done.stderr.count("Reattached") == 2
    assert [run["loss"] for run in done.runs()] == [[1 / n for n in range(1, 7)]] * 2
    assert done.log() == "".join(f"finished epoch {n}\n" for n in range(6))
    assert client.containers(all=True) == []


def test_an_upload_survives_a_cut_and_yields_to_ctrl_c(work, vm):
    configure_ssh(work, f"Host vm\n{vm.ssh_lines()}")
    shorten_waits(work)
    big = work.root / "big"
    big.write_bytes(os.urandom(50_000_000))
    script = "import os; print(os.path.getsize('big'))"
    work.job(script, image=vm.daemon.base, host="ssh://vm", data={"big": str(big)})
    vm.link.bytes_a_second = 4e6

    interrupted = work.start_comparing()
    interrupted.wait_for("Uploading")
    interrupted.process.send_signal(signal.SIGINT)
    assert interrupted.finish().code == 130
    assert vm.link.bytes_relayed < 50_000_000, "Ctrl-C waited for the whole upload"
    assert vm.daemon.client.containers(all=True) == []

    started = work.start_comparing()
    started.wait_for("Uploading")
    vm.link.cut()
    vm.link.bytes_a_second = math.inf
    started.wait_for("Lost the engine")
    vm.link.restore()
    assert started.finish().log() == "50000000\n"
    assert vm.daemon.client.containers(all=True) == []


def test_an_engine_on_tcp_is_treated_as_another_machine(work, daemon):
    link = sshd.Link(daemon.url.removeprefix("unix://"))
    work.write("../one.txt", "over tcp")
    script = "print(open('one').read())"
    work.job(script, image=daemon.base, device="auto", data={"one": "../one.txt"})
    work.env["DOCKER_HOST"] = f"tcp://127.0.0.1:{link.port}"
    done = work.compare()
    link.close()

    assert done.log() == "over tcp\n"


@pytest.mark.parametrize("fault", ["refused", "silent", "unknown key"])
def test_an_unreachable_host_exits_3(work, vm, fault):
    if fault == "silent":
        shorten_waits(work, "import runner.hosts.ssh as ssh; ssh._FIRST_CONTACT_SECONDS = 0.5")
    with socket.create_server(("127.0.0.1", 0)) as silent:
        lines = {
            "refused": vm.ssh_lines(sshd.free_port()),
            "silent": vm.ssh_lines(silent.getsockname()[1]),
            "unknown key": vm.ssh_lines(trusted=False),
        }
        configure_ssh(work, f"Host vm\n{lines[fault]}")
        work.job(host="ssh://vm")
        done = work.compare()

    assert done.code == 3
    assert "cannot reach ssh://vm" in done.stderr
    assert ("host key" in done.stderr) == (fault == "unknown key")


def test_a_docker_context_is_followed_and_an_unknown_one_is_an_error(work, vm):
    configure_ssh(work, f"Host vm\n{vm.ssh_lines()}")
    work.env["DOCKER_CONFIG"] = str(work.root / "docker")
    create = ["docker", "context", "create", "rented", "--docker", "host=ssh://vm"]
    subprocess.run(create, env=work.env, check=True)
    work.job(image=vm.daemon.base)

    assert "on ssh://vm" in work.compare("--host", "rented").stderr
    (work.root / "docker/config.json").write_text(json.dumps({"currentContext": "rented"}))
    assert "on ssh://vm" in work.compare().stderr

    unknown = work.compare("--host", "rentde")
    assert unknown.code == 2
    assert "no Docker context named 'rentde'" in unknown.stderr
    work.env["DOCKER_CONTEXT"] = "rentde"
    assert work.compare().code == 2
