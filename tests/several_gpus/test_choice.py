"""Which cards a target of several gets, with stand-ins for the cards."""

import sys
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from runner.devices.choice import best_gpus, named_gpus, parse_device
from runner.devices.inventory import Gpu, parse_gpus
from runner.engines.base import Placement
from runner.engines.docker import DockerEngine
from runner.errors import NotReadyError
from runner.execution.outcome import Evidence, judge
from runner.hosts.local import LocalHost
from runner.hosts.sky import Quote
from runner.job import load_job
from runner.machines.machine import Machine
from runner.machines.prepare import ReadyTarget, prepare
from runner.observer import Observer
from runner.results.events import Device, Exit, GpuUsage, Usage, UsedGpu
from tests.support.nvidia import as_csv, card, install_cards, python_that_passes_preflight, uuid
from tests.support.scripted import crashes

A100 = {"name": "A100", "capability": "8.0", "watts": 400}
PAIR = (Gpu(0, uuid(0)), Gpu(1, uuid(1)))


@pytest.mark.parametrize(
    ("cards", "count", "chosen"),
    [
        ([card(0, busy=90), card(1), card(2, busy=40), card(3)], 2, [1, 3]),
        ([card(0, busy=90), card(1), card(2, busy=40), card(3)], 3, [1, 2, 3]),
        ([card(0), card(1, **A100), card(2)], 2, [0, 2]),
        ([card(0), card(1, **A100), card(2), card(3, **A100)], 2, [1, 3]),
        ([card(0, busy=90), card(1, **A100), card(2)], 2, [1, 2]),
        ([card(0, busy=90), card(1, compute_mode="Prohibited"), card(2)], None, [0, 2]),
    ],
)
def test_the_least_busy_cards_are_taken_and_if_possible_of_one_model(cards, count, chosen):
    assert [gpu.index for gpu in best_gpus(parse_gpus(as_csv(*cards)), count)] == chosen


def test_a_list_keeps_its_order_and_names_whole_cards_once():
    assert named_gpus(parse_device("1,0").parts, PAIR) == PAIR[::-1]
    with pytest.raises(NotReadyError, match="twice"):
        named_gpus(parse_device(f"0,{uuid(0)}").parts, PAIR)
    part = Gpu(1, "MIG-aaaaaaaa", parent_uuid=uuid(1))
    split = Gpu(1, uuid(1), partitioned=True, instances=(part,))
    with pytest.raises(NotReadyError, match="MIG instance"):
        named_gpus(parse_device("0,MIG-aaaaaaaa").parts, [PAIR[0], split])


def test_all_and_a_count_keep_to_the_cards_that_the_shell_reserved(work, monkeypatch):
    install_cards(work, *map(card, range(4)))
    monkeypatch.setenv("PATH", work.env["PATH"])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,1")
    machine = Machine(LocalHost(), Observer())
    assert [gpu.index for gpu in machine.gpus_for(parse_device("all"))] == [1, 3]
    with pytest.raises(NotReadyError, match="3 GPUs are asked for, and 2 can be used"):
        machine.gpus_for(parse_device("3gpus"))


@pytest.mark.real
def test_a_process_sees_its_cards_and_their_number_and_each_card_is_checked(work):
    install_cards(work, card(0), card(1), card(2))
    script = "import os, sys; print(sys.argv[1], os.environ['CUDA_VISIBLE_DEVICES'])"
    keys = {"command": "python train.py ${gpus}", "device": "all"}
    work.job(script, python=python_that_passes_preflight(work, 0, 1, 2), **keys)
    done = work.compare()
    assert done.log() == f"3 {uuid(0)},{uuid(1)},{uuid(2)}\n"
    assert done.case["targets"]["a"]["setup"]["command"][-1] == "3"
    (facts,) = work.journal("target")
    assert [gpu["index"] for gpu in (facts["gpu"], *facts["gpus"])] == [0, 0, 1, 2]

    work.job(script, python=python_that_passes_preflight(work, 0, 1), **keys)
    refused = work.compare()
    assert refused.code == 3
    assert "CUDA does not see GPU 2" in refused.stderr


@pytest.mark.docker
def test_a_container_is_granted_exactly_its_cards(daemon, monkeypatch):
    monkeypatch.setenv("DOCKER_HOST", daemon.url)
    engine = DockerEngine(LocalHost(), Observer())
    daemon.granted()
    assert engine.ask(Placement("python3", daemon.base, PAIR), "facts").code == 0
    (granted,) = daemon.granted()
    both = f"{uuid(0)},{uuid(1)}"
    assert (granted["NVIDIA_VISIBLE_DEVICES"], granted["CUDA_VISIBLE_DEVICES"]) == (both, both)


def test_podman_is_asked_for_each_card_by_cdi():
    request = DockerEngine._device_request(SimpleNamespace(is_podman=True, info={}), PAIR)
    assert request["DeviceIDs"] == [f"nvidia.com/gpu={uuid(index)}" for index in (0, 1)]


@pytest.mark.parametrize(
    ("keys", "offer", "message"),
    [
        ({"gpus": 2}, "g4dn.xlarge T4:1", "needs a VM with 2 GPUs"),
        ({"gpus": 2}, "c6i.2xlarge", "needs a VM with 2 GPUs"),
        ({"device": [0, 4]}, "g4dn.12xlarge T4:4", "needs a VM with 5 GPUs"),
        ({"gpus": 4}, "g4dn.12xlarge T4:4", "To agree beforehand"),
    ],
)
def test_a_vm_with_too_few_cards_is_refused_before_it_is_rented(
    cli, monkeypatch, keys, offer, message
):
    monkeypatch.setattr("runner.machines.holding.quote", lambda cloud: Quote(cloud, offer, 1.0))
    monkeypatch.setattr("runner.machines.holding.end_leftover_vms", lambda observer: [])
    cli.job(cloud={"accelerators": "T4"}, targets={"a": keys})
    done = cli.compare()
    assert done.code == 2
    assert message in done.stderr


def test_targets_share_the_check_of_a_card(work, monkeypatch):
    install_cards(work, *map(card, range(4)))
    for name in ("PATH", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, work.env[name])
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    check = Mock()
    monkeypatch.setattr("runner.machines.prepare.check_computation", check)
    targets = {f"x{count}": {"gpus": count} for count in (1, 2, 4)}
    job = load_job(work.job(python=sys.executable, targets=targets))
    prepare(job, job.targets, Machine(LocalHost(), Observer()))
    assert [call.args[2].index for call in check.call_args_list] == [0, 1, 2, 3]


@pytest.mark.parametrize(
    ("device", "output", "remedy"),
    [
        (0, "RuntimeError: CUDA error: invalid device ordinal", "beyond the 1 that"),
        ("cpu", '"elastic/agent/server/api.py", line 109, in __post_init__', "{gpus: 1}"),
    ],
)
def test_a_wrong_number_of_ranks_gets_a_remedy(scripted, device, output, remedy):
    scripted.job(device=device)
    scripted.script("a", crashes(output=output))
    assert remedy in scripted.compare().runs()[0]["remedy"]


def on(*indices, rank=None):
    gpus = [UsedGpu(uuid=uuid(index)) for index in indices]
    return Device(kind="gpu", uuid=gpus[0].uuid, gpus=gpus if gpus[1:] else None, rank=rank)


@pytest.mark.parametrize(
    ("events", "status", "cause"),
    [
        ([on(0, rank=0), on(1, rank=1)], "ok", ""),
        ([on(1, 0)], "ok", ""),
        ([on(0, rank=0), on(2, rank=1)], "wrong-device", f"yet rank 1 trained on {uuid(2)}"),
        ([on(0, 2)], "wrong-device", f"yet trained on {uuid(2)}"),
        ([Usage(gpu=GpuUsage(), gpus=[GpuUsage(), GpuUsage(lost="gone")])], "failed", "gone"),
    ],
)
def test_every_card_of_every_rank_counts_as_evidence(events, status, cause):
    evidence = Evidence()
    for event in (*events, Exit(code=0)):
        evidence.add(event)
    ready = ReadyTarget(None, None, Placement("python", gpus=PAIR), None, {}, {})
    ended = judge("run", evidence, ready, None)
    assert ended.status == status
    assert (ended.cause or "").endswith(cause)
