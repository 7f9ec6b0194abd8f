from pathlib import Path
from xml.etree import ElementTree

import pytest

from runner.devices.choice import allowed_gpus, best_gpu, named_gpu, parse_device
from runner.devices.inventory import parse_gpus
from runner.errors import NotReadyError
from tests.support.nvidia import as_csv, card, uuid

CAPTURES = Path(__file__).parents[3] / "shared/data/nvidia-smi"
with_captures = pytest.mark.skipif(not CAPTURES.is_dir(), reason="the real captures are not here")

A100 = {"name": "A100", "capability": "8.0", "watts": 400}
MIG_ON = {"mig.mode.current": "Enabled", "utilization.gpu": "[N/A]"}
SMALL, LARGE = (f"MIG-{digit * 8}-0000-0000-0000-000000000000" for digit in "ab")
LISTING = f"""GPU 0: Tesla T4 (UUID: {uuid(0)})
GPU 1: A100 (UUID: {uuid(1)})
  MIG 1g.5gb      Device  0: (UUID: {SMALL})
  MIG 3g.20gb     Device  1: (UUID: {LARGE})
"""


def cards(*rows):
    return parse_gpus(as_csv(*rows), LISTING)


@pytest.mark.parametrize(
    "marker", ["[N/A]", "N/A", "[Not Supported]", "[Unknown Error]", "[Insufficient Permissions]"]
)
def test_a_non_value_is_missing_and_never_zero(marker):
    unknown = dict.fromkeys(("utilization.gpu", "memory.used", "power.limit"), marker)
    (gpu,) = cards(card(0, **unknown))
    assert (gpu.utilisation_percent, gpu.used_memory_bytes, gpu.power_limit_watts) == (None,) * 3


def test_a_card_that_fell_off_the_bus_leaves_the_others():
    text = "Unable to determine the device handle for GPU0: Unknown Error\n" + as_csv(card(1))
    assert [gpu.index for gpu in parse_gpus(text)] == [1]


@pytest.mark.parametrize(
    ("rows", "chosen"),
    [
        ([card(0), card(2, **A100)], 2),
        ([card(0), card(2, **A100, busy=95)], 0),
        ([card(0), card(2, **A100, busy=3)], 2),
        ([card(0), card(2, **A100, **{"memory.used": "14000 MiB"})], 0),
        ([card(0, busy=90), card(2, busy=40)], 2),
        ([card(0, "L4", "8.9", 72), card(2, **A100)], 2),
        ([card(0), card(2, **A100, compute_mode="Prohibited")], 0),
        ([card(0), card(2)], 0),
    ],
)
def test_auto_takes_the_least_busy_and_then_the_fastest(rows, chosen):
    assert best_gpu(cards(*rows)).index == chosen


def test_a_card_split_by_mig_is_used_through_its_instances():
    machine = cards(card(0, busy=80), card(1, **A100, **MIG_ON))
    assert best_gpu(machine).uuid == LARGE
    assert named_gpu(parse_device(SMALL.upper()), machine).name == "A100 MIG 1g.5gb"
    with pytest.raises(NotReadyError, match=f"(?s)split by MIG.*{SMALL}"):
        named_gpu(parse_device("1"), machine)


def test_a_card_is_named_by_index_or_uuid_and_a_wrong_name_lists_them():
    machine = cards(card(0), card(2))
    for text in ("2", "cuda:2", uuid(2), uuid(2)[:12].lower()):
        assert named_gpu(parse_device(text), machine).uuid == uuid(2)
    with pytest.raises(NotReadyError, match=f"(?s)device 1 does not exist.*{uuid(0)}.*{uuid(2)}"):
        named_gpu(parse_device("1"), machine)


def test_auto_keeps_to_the_cards_that_a_scheduler_set_aside():
    machine = cards(card(0, **A100), card(2))
    assert best_gpu(allowed_gpus(machine, "2")).index == 2
    assert best_gpu(allowed_gpus(machine, None)).index == 0
    with pytest.raises(NotReadyError, match="hides every GPU"):
        allowed_gpus(machine, "")


@with_captures
def test_real_captures_are_read():
    def read(name, listing=""):
        (gpu,) = parse_gpus((CAPTURES / f"{name}.query-gpu.csv").read_text(), listing)
        return gpu

    busy = read("h100-590.48.01")
    assert (busy.name, busy.compute_capability) == ("NVIDIA H100 80GB HBM3", 9.0)
    assert (busy.driver_version, busy.memory_bytes) == ("590.48.01", 81559 * 2**20)
    assert busy.utilisation_percent > 50

    split = read("h100-mig-590.48.01", (CAPTURES / "h100-mig-590.48.01.list.txt").read_text())
    assert split.utilisation_percent is None
    assert [gpu.memory_bytes // 2**30 for gpu in split.instances] == [40, 20, 10, 10]
    assert best_gpu([split]).name.endswith("3g.40gb")

    desktop = read("rtx2080s-windows-610.62")
    assert (desktop.driver_version, desktop.compute_capability) == ("610.62", 7.5)


@with_captures
@pytest.mark.parametrize(
    ("name", "mebibytes", "has_load"),
    [("tesla-t4", 15360, True), ("a100-sxm4-v12", 81920, False), ("rtx-3060-v12", 12288, True)],
)
def test_values_as_three_more_real_drivers_spell_them(name, mebibytes, has_load):
    gpu = ElementTree.parse(CAPTURES / f"{name}.xml").find("gpu")
    spelt = {
        "memory.total": gpu.findtext("fb_memory_usage/total"),
        "utilization.gpu": gpu.findtext("utilization/gpu_util"),
    }
    (parsed,) = cards(card(0, **spelt))
    assert parsed.memory_bytes == mebibytes * 2**20
    assert (parsed.utilisation_percent is not None) == has_load
