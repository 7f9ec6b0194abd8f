"""The figures, findings and tables of several GPUs, on results whose right values are known."""

import csv
import io
from pathlib import Path

import pytest

from runner.report import render
from runner.results import events as ev
from runner.results.journal import GpuFacts
from tests.analysis import build
from tests.analysis.build import case, codes, finding, report, run, side_by_side, stepped
from tests.support.nvidia import uuid

approx = pytest.approx
SCALES = (0.99, 1.0, 1.01)


def given(count, runs, name="Tesla T4", **more):
    gpus = [GpuFacts(uuid=uuid(index), name=name, index=index) for index in range(count)]
    keys = {"command": ("torchrun", f"--nproc-per-node={count}", "train.py"), "machine_gpus": 4}
    facts = {"gpu": gpus[0], "gpus": gpus if count > 1 else None}
    return build.target(runs, f"{count}gpus", **keys | facts | more)


def ddp(count, steps, step_seconds, *events, cards=None, waits=None, kind="DataLoader", **keys):
    """A target whose ranks each train on a card of their own, unless `cards` says otherwise."""
    facts = {key: keys.pop(key) for key in ("name", "price_per_hour", "precision") if key in keys}

    def rank(index, scale):
        share = waits and waits[index]
        begin, *rest = stepped(
            steps, step_seconds * scale, number=index, input_wait_share=share, **keys
        )
        device = ev.Device(kind="gpu", uuid=uuid(cards[index] if cards else index))
        return [
            begin.model_copy(update={"input_kind": kind}),
            device,
            *rest,
            *(() if index else events),
        ]

    runs = [
        run(*side_by_side(*(rank(i, scale) for i in range(count)), ranked=count > 1))
        for scale in SCALES
    ]
    return given(count, runs, **facts)


def mirrored(count, epoch_seconds, **keys):
    """A Keras target: one process, whose weights are on every card."""
    gpus = [ev.UsedGpu(uuid=uuid(index)) for index in range(count)]
    device = ev.Device(kind="gpu", uuid=uuid(0), gpus=gpus if count > 1 else None)
    return given(count, build.runs([epoch_seconds] * 4, device, **keys))


def busy(*percents, before=0):
    keys = {"utilisation_before_percent": before, "power_watts": 50, "energy_joules": 3600}
    gpus = [ev.GpuUsage(utilisation_percent=percent, **keys) for percent in percents]
    return ev.Usage(gpu=gpus[0], gpus=gpus)


def row_of(targets, **keys):
    (row,) = case(targets, **keys)["scaling"]
    return row


# Each run has 6 s outside training. An epoch is 12,800 samples, and takes 40, 22 and 16 s.
LADDER = {
    "one": ddp(1, 400, 0.1, epochs=3),
    "two": ddp(2, 200, 0.11, busy(90, 70), epochs=3),
    "four": ddp(4, 100, 0.16, epochs=3),
}
PRICES = {"one": 1.0, "two": 2.0, "four": 4.0}


def test_the_same_epochs_with_a_batch_for_each_gpu():
    found = case(LADDER, prices=PRICES)
    two, four = found["scaling"]
    assert (two["gpus"], two["fixed_batch"], two["same_work"]) == (2, "per-gpu", True)
    assert (two["samples_per_step"], two["reference_samples_per_step"]) == (64, 32)
    assert two["speedup"]["ratio"] == approx(126 / 72)
    assert found["speedups"]["two"]["scaling_efficiency"] == approx(126 / 72 / 2)
    assert (two["steady_efficiency"], four["steady_efficiency"]) == approx((40 / 44, 40 / 64))
    assert four["cost_ratio"] == approx(4 * 54 / 126)
    assert (codes(LADDER), finding("poor-scaling", LADDER)["target"]) == (["poor-scaling"], "four")


def test_a_batch_that_is_split_over_the_gpus():
    row = row_of({"one": ddp(1, 400, 0.1), "two": ddp(2, 400, 0.0625, batch_size=16)})
    assert (row["fixed_batch"], row["same_work"]) == ("total", True)
    assert row["steady_efficiency"] == approx(0.8)


def test_the_same_steps_with_a_batch_for_each_gpu_are_compared_by_the_sample():
    targets = {"one": ddp(1, 400, 0.1), "four": ddp(4, 400, 0.125)}
    found = case(targets, prices={"one": 1, "four": 4})
    (row,) = found["scaling"]
    assert (row["same_work"], row["steady_per"]) == (False, "sample")
    assert (row["speedup"]["ratio"], row["cost_ratio"]) == approx((3.2, 1.25))
    assert found["speedups"]["four"]["scaling_efficiency"] == approx(0.8)
    assert codes(targets) == ["unequal-work"]


def test_an_early_stop_on_more_gpus_is_no_gain():
    targets = {"one": ddp(1, 400, 0.1, epochs=6), "two": ddp(2, 200, 0.125, epochs=3)}
    assert row_of(targets)["efficiency"] == approx(0.8)
    assert "unequal-work" in codes(targets)


def test_mirrored_keras_is_given_the_total_batch():
    row = row_of({"one": mirrored(1, 10), "two": mirrored(2, 6.25, steps=50, batch_size=64)})
    assert (row["fixed_batch"], row["steady_efficiency"]) == ("per-gpu", approx(0.8))


def test_half_the_steps_in_an_epoch_show_a_batch_for_each_gpu_even_if_its_size_is_unknown():
    one, two = mirrored(1, 10, batch_size=None), mirrored(2, 6.25, steps=50, batch_size=None)
    row = row_of({"one": one, "two": two})
    assert (row["fixed_batch"], row["steady_efficiency"]) == ("per-gpu", approx(0.8))


def test_equal_steps_of_an_unknown_size_get_no_efficiency():
    targets = {"one": mirrored(1, 10, batch_size=None), "two": mirrored(2, 11, batch_size=None)}
    found = case(targets, prices={"one": 1, "two": 2})
    (row,) = found["scaling"]
    assert [row[key] for key in ("efficiency", "steady_efficiency", "cost_ratio")] == [None] * 3
    assert found["speedups"]["two"]["scaling_efficiency"] is None
    assert "poor-scaling" not in codes(targets)
    assert "size of the batch is unknown" in found["notes"][0]["text"]


def test_scaling_is_from_the_fewest_gpus_whatever_the_baseline():
    found = case({"cpu": build.stepped_runs(400, 1.0, epochs=3), **LADDER})
    assert [row["reference"] for row in found["scaling"]] == ["one", "one"]
    assert [each["scaling_efficiency"] for each in found["speedups"].values()] == [None] * 3


@pytest.mark.parametrize("other", [{"name": "A100"}, {"precision": "mixed"}])
def test_another_card_or_setting_is_not_scaling(other):
    found = case({"one": ddp(1, 400, 0.1), "two": ddp(2, 200, 0.01, **other)})
    assert (found["scaling"], found["speedups"]["two"]["scaling_efficiency"]) == ([], None)


def test_start_up_alone_is_not_poor_scaling():
    targets = {"one": ddp(1, 40, 0.1), "two": ddp(2, 20, 0.1)}
    assert row_of(targets)["efficiency"] == approx(10 / 8 / 2)
    assert "poor-scaling" not in codes(targets)


@pytest.mark.parametrize(
    ("cards", "events", "trained"),
    [
        ([0, 1], [], [True, True]),
        ([0, 0], [], [True, False]),
        ([0, 1], [busy(95, 0)], [True, False]),
        ([0, 1], [busy(3, 0)], [True, True]),
        ([0, 0], [busy(95, 60)], [True, None]),
        ([0, 0], [busy(95, 60, before=60)], [True, False]),
        ([0, 0], [ev.Device(kind="gpu")], [True, None]),
    ],
)
def test_a_card_is_idle_only_on_evidence(cards, events, trained):
    targets = {"one": ddp(1, 400, 0.1), "two": ddp(2, 200, 0.2, *events, cards=cards)}
    assert [gpu["trained"] for gpu in case(targets)["targets"]["two"]["gpus"]] == trained
    is_idle = False in trained
    assert [code in codes(targets) for code in ("idle-gpu", "poor-scaling")] == [
        is_idle,
        not is_idle,
    ]
    if is_idle:
        assert finding("idle-gpu", targets)["evidence"] == {"gpus": 2, "idle_uuids": [uuid(1)]}


def test_telemetry_covers_all_cards():
    two = case(LADDER)["targets"]["two"]
    assert [gpu["utilisation_percent"] for gpu in two["gpus"]] == [90, 70]
    keys = ("gpu_utilisation_percent", "gpu_power_watts", "gpu_energy_joules")
    assert [two["telemetry"][key] for key in keys] == [80, 100, 7200]


def test_the_rank_that_waits_longest_for_input_is_named():
    found = finding("straggling-rank", {"a": ddp(4, 400, 0.1, waits=[0.02, 0.04, 0.5, 0.06])})
    shares = {"input_wait_share": approx(0.5), "other_input_wait_share": approx(0.04)}
    assert found["evidence"] == {"rank": 2, **shares}


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"waits": [0.5, 0.45, 0.5]},
        {"waits": [0.5, 0.5, 0.0]},
        {"waits": [0.5, 0.0, None]},
        {"waits": [0.5, 0.0, 0.0], "kind": "host code"},
    ],
)
def test_no_rank_is_named_if_it_cannot_be_told(keys):
    assert "straggling-rank" not in codes({"a": ddp(3, 400, 0.1, **keys)})


def test_ranks_that_move_the_model_to_the_cpu_at_their_end_trained_on_the_gpu():
    first, second = (stepped(100, 0.1, number=rank) for rank in (0, 1))
    ranks = [
        [begin, ev.Device(kind="gpu", uuid=uuid(rank)), *steps, ev.Device(kind="cpu")]
        for rank, (begin, *steps, _) in enumerate((first, second))
    ]
    ends = [fit[-1].model_copy(update={"rank": rank}) for rank, fit in enumerate((first, second))]
    assert codes({"a": given(2, [run(*side_by_side(*ranks, ranked=True), *ends)])}) == []


def test_results_with_another_number_of_cards_are_not_pooled():
    same = {"command": ("python", "train.py")}
    folders = [
        build.results({"gpu": given(count, build.walls(9), **same)}, f"/{count}")
        for count in (2, 4)
    ]
    assert len(build.analyse(folders).cases[0].targets) == 2


def test_a_rented_vm_is_said_to_be_paid_in_full():
    targets = {"one": ddp(1, 400, 0.1), "four": ddp(4, 100, 0.1)}
    for _, _, facts, _ in targets.values():
        facts["price_per_hour"] = 3.9
    texts = [note["text"] for note in case(targets)["notes"]]
    assert any(text.startswith("On one, the price is that of the whole VM") for text in texts)


def test_every_format_has_the_scaling_table():
    made = report(LADDER, PRICES)
    text = render(made, "terminal", details=True)
    lines = [" ".join(line.split()) for line in text.splitlines()]
    assert "two 2 32 per GPU 1.75x (1.71-1.79) 88% 91% 0.0400" in lines
    assert "58%" in render(made, "terminal")
    assert "GPU 1 yes 70% 50.0 W 1.00 Wh" in lines
    assert "| four | 4 | 32 per GPU | 2.33x (2.29-2.38) | 58% |" in render(made, "markdown")
    assert '<td data-column="efficiency">58%</td>' in render(made, "html")
    last = list(csv.DictReader(io.StringIO(render(made, "csv"))))[-1]
    assert (last["gpus"], last["fixed_batch"]) == ("4", "per-gpu")
    assert float(last["scaling_efficiency"]) == approx(126 / 54 / 4)


def test_every_key_is_documented():
    found, docs = case(LADDER), Path(__file__).parents[2] / "docs"
    page = (docs / "json-report.md").read_text()
    keys = [*found["scaling"][0], *found["targets"]["two"]["gpus"][0]]
    assert [key for key in keys if f"`{key}`" not in page] == []
