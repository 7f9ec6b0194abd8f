import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from runner.errors import NotReadyError, UsageError
from runner.hosts.sky import Quote, VmNotEndedError, end_vm, leftover_vms, rental, rented
from runner.job import Cloud
from runner.lifetime.signals import signals_interrupt
from runner.lifetime.threads import OutOfTime, map_in_threads, pause, time_limit
from runner.resources import cache_dir

QUOTE = Quote(Cloud({"accelerators": "T4", "use_spot": False}, 0.51), "a T4", 0.53)
CRASH = """
import os
from runner.hosts.sky import quote
from runner.hosts.sky import rented
from runner.job import Cloud
with rented(quote(Cloud({}, 1)), len):
    os._exit(0)
"""


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch):
    monkeypatch.setattr(rental, "_RETRY_SECONDS", (0,))


def records():
    return list(cache_dir().glob("vms/*"))


def rent(quote=QUOTE, on_line=len):
    with rented(quote, on_line) as vm:
        return vm


def test_a_vm_is_reachable_while_rented_and_gone_after(sky_program, tmp_path):
    lines, before = [], time.monotonic()
    with rented(QUOTE, lines.append) as vm:
        assert sky_program.running() == [vm.name]
        assert (vm.ssh_url, vm.price_per_hour) == (f"ssh://{vm.name}", 0.53)
        assert f"Host {vm.name}\nPort 2222" in (tmp_path / "ssh").read_text()
        assert before <= vm.deadline - 0.51 * 3600 <= time.monotonic()
        assert (len(records()), leftover_vms()) == (1, [])
    assert (sky_program.running(), records()) == ([], [])
    assert f"✓ Cluster launched: {vm.name}." in lines


def test_the_task_is_a_bare_vm_with_a_price_cap_and_a_timer_that_nothing_resets(sky):
    rent()
    timer = {"idle_minutes": 31, "down": True, "wait_for": "none"}
    resources = {**QUOTE.cloud.resources, "max_hourly_cost": 0.535, "autostop": timer}
    assert sky.tasks() == [{"resources": resources}]


@pytest.mark.parametrize(("own", "cap"), [(0.53, 0.53), (9, 0.535)])
def test_the_lower_of_the_users_cap_and_the_quote_applies(sky, own, cap):
    rent(Quote(Cloud({"max_hourly_cost": own}, 1), "a VM", 0.53))
    assert sky.tasks()[0]["resources"]["max_hourly_cost"] == cap


def test_a_failover_that_is_no_pricier_gives_its_own_price(sky):
    sky.set(failover=0.5)
    vm = rent()
    assert (vm.description, vm.price_per_hour) == ("AWS us-west-2 g4dn.xlarge T4:1", 0.5)


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ({"unavailable": ["T4"]}, "could not start a T4: Failed to provision"),
        ({"failover": 0.54, "stall": True}, r"us-west-2 .* at \$0.54"),
        ({"prices": {"T4": 0.6}}, r"not available at \$0.53"),
        ({"prices": {"T4": 0}}, "no price"),
    ],
)
def test_a_launch_that_fails_or_grows_pricier_leaves_nothing(sky, fault, said):
    sky.set(**fault)
    with pytest.raises(NotReadyError, match=said):
        rent()
    assert (sky.running(), records()) == ([], [])


@pytest.mark.parametrize("error", [KeyboardInterrupt, RuntimeError])
def test_an_error_during_the_rental_ends_the_vm(sky, error):
    with pytest.raises(error), rented(QUOTE, len):
        raise error
    assert sky.running() == []


def test_a_cancelled_thread_cancels_its_own_launch_and_no_other(sky_program):
    sky_program.set(stall=True, launching=["theirs"])
    launching = threading.Event()

    def interrupt():
        assert launching.wait(60)
        raise KeyboardInterrupt

    def launch():
        rent(on_line=lambda line: "Launching on" in line and launching.set())

    with pytest.raises(KeyboardInterrupt):
        map_in_threads(lambda work: work(), [launch, interrupt])
    assert (sky_program.running(), records()) == (["theirs"], [])


def test_a_vm_is_ended_after_its_time_limit_too(sky_program):
    with ExitStack() as until_the_vm_has_ended:
        over = time_limit(-1, OutOfTime("over"))
        with rented(QUOTE, len):
            until_the_vm_has_ended.enter_context(over)
        with pytest.raises(OutOfTime):
            pause(0)
    assert (sky_program.running(), records()) == ([], [])


def test_a_failed_down_is_tried_again(sky):
    sky.set(failing_downs=1)
    rent()
    assert (sky.running(), records()) == ([], [])


@pytest.mark.parametrize(
    "fault",
    [
        {"failing_downs": 9},
        {"replies": {"down": ["", 0]}},
        {"stall": True, "failover": 9, "replies": {"api": ["ConnectionError: refused", 1]}},
    ],
)
def test_a_vm_that_may_be_left_stays_on_record_and_the_error_says_how_to_end_it(sky, fault):
    sky.set(**fault)
    with pytest.raises(VmNotEndedError) as raised:
        rent()
    assert f"`sky down --yes {sky.running()[0]}`" in str(raised.value)
    assert len(records()) == 1


@pytest.mark.parametrize(("failing", "error"), [(1, KeyboardInterrupt), (9, VmNotEndedError)])
def test_ctrl_c_neither_cuts_the_ending_short_nor_hides_its_failure(
    sky, monkeypatch, failing, error
):
    sky.set(failing_downs=failing)
    attempt = rental._try_to_end
    monkeypatch.setattr(
        rental, "_try_to_end", lambda name: signal.raise_signal(signal.SIGINT) or attempt(name)
    )
    with pytest.raises(error), signals_interrupt():
        rent()
    assert bool(sky.running()) == (error is VmNotEndedError)


def test_a_vm_ends_even_if_the_cache_was_emptied(sky):
    with rented(QUOTE, len):
        shutil.rmtree(cache_dir())
    assert sky.running() == []


def test_nothing_is_rented_without_a_record(sky, tmp_path):
    (tmp_path / "cache").touch()
    with pytest.raises(NotReadyError, match="none is rented"):
        rent()
    assert sky.calls() == []


def test_a_dead_runners_vm_is_a_leftover_that_can_be_ended(sky):
    subprocess.run([sys.executable, "-c", CRASH], check=True, cwd=Path(__file__).parents[3])
    (name,) = leftover_vms()
    assert sky.running() == [name]
    end_vm(name)
    assert (sky.running(), leftover_vms()) == ([], [])


@pytest.mark.parametrize("name", ["theirs", "runner-0123456789", "*"])
def test_a_cluster_that_is_not_on_record_is_never_touched(sky, name):
    with rented(QUOTE, len), pytest.raises(UsageError):
        end_vm(name)
    assert not any(name in call for call in sky.calls())
