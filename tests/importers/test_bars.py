import pytest

from tests.importers.reading import case, imported, refusal


def bar(label, done, total, elapsed, left="00:00", rate="?it/s"):
    return f"\r{label}: {100 * done // total:3}%|███| {done}/{total} [{elapsed}<{left}, {rate}]"


def full(label, elapsed, total=100, **more):
    return bar(label, total, total, elapsed, **more) + "\n"


def yolo(epoch, training, validation):
    return (
        f"\x1b[K   {epoch}/2   2.61G   0.25   13   640: 100% ━━━━━━ 9/9 {training}\n"
        f"\x1b[K   Class   Images   mAP50-95): 100% ━━━━━━ 2/2 {validation}\n"
    )


@pytest.mark.parametrize(
    ("name", "seconds"),
    [
        ("lightning-bar/train.log", [25, 20, 20]),
        ("tqdm-epochs/train.log", [150, 60, 30]),
        ("yolo-console/train.log", [99, 98, 97]),
    ],
)
def test_each_tools_bars_give_its_epochs(name, seconds):
    result = imported(case(name))
    assert (result.seconds, result.warnings) == (seconds, [])


@pytest.mark.parametrize(("name", "slept"), [("lightning.log", 2.6), ("tqdm.log", 2.2)])
@pytest.mark.parametrize("redraw", [b"\r", b"\n", b"#015"])
def test_a_real_log_counts_its_validation_once(name, slept, redraw):
    result = imported(case(f"captured/{name}").replace(b"\r", redraw))
    assert result.each("seconds") == pytest.approx([slept] * 3, abs=0.06)
    assert (result.each("steps"), result.warnings) == ([4] * 3, [])


def test_the_rate_refines_the_clock_only_where_they_agree():
    text = full("Epoch 1", "00:04", rate="21.00it/s") + full("Epoch 2", "00:04", rate="50.00it/s")
    result = imported(text)
    assert result.seconds == [100 / 21, 4]
    assert result.each("resolution_seconds") == pytest.approx([100 / 21 / 2100, 1], rel=1e-4)


def test_ultralytics_own_bar_is_read_without_the_last_validation():
    text = yolo(1, "8.8s/it 1:19", "13.3it/s 0.2s") + yolo(2, "0.1it/s 1:60", "0.4it/s 5.5s")
    text += "2 epochs completed in 0.057 hours.\n Class Images: 100% ━━ 2/2 0.1it/s 30.0s\n"
    result = imported(text)
    assert (result.seconds, result.warnings) == ([79.2, 125.5], [])
    assert imported(text.replace("0.057", "0.100")).warned("the log says 6:00 for 2")


def test_lightnings_rich_bar_in_a_file_shows_only_the_last_epoch():
    result = imported("Epoch 2/2  ━━━━━━ 40/40 0:00:16 • 0:00:00 2.50it/s v_num: 0.000\n")
    assert result.seconds == [16]
    assert result.warned("earlier ones are not counted")


def test_a_final_test_is_not_part_of_the_last_epoch():
    epochs = "".join(full(f"Epoch {n}", "00:30") + full("Validating", "00:05", 20) for n in (1, 2))
    after = bar("Validating", 1, 20, "00:01", "00:08") + full("Validating", "00:09", 20)
    assert imported(epochs + after + full("Testing", "00:40", 50)).seconds == [35, 35]


def test_two_bars_with_one_epochs_number_add_up():
    text = "".join(
        full(f"Epoch {n}/2 [Train]", "00:30") + full(f"Epoch {n}/2 [Val]", "00:05") for n in (1, 2)
    )
    assert imported(text).seconds == [35, 35]


def test_an_unknown_bar_between_epochs_is_reported():
    result = imported(full("Epoch 1", "00:30") + full("Mining", "00:09") + full("Epoch 2", "00:30"))
    assert result.seconds == [30, 30]
    assert result.warned("'Mining' between the epochs is not counted")


def test_a_bar_that_is_erased_just_before_its_end_counts():
    text = "".join(bar(f"Epoch {n}", 99, 100, "00:19", rate="5.00it/s") for n in (1, 2, 3))
    assert imported(text).seconds == [20, 20, 20]


def test_an_interrupted_epoch_is_left_out():
    result = imported(full("Epoch 1", "00:30") + bar("Epoch 2", 40, 100, "00:12", "00:18"))
    assert result.seconds == [30]
    assert result.warned("epoch 2 did not finish")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (
            "".join(bar(f"Epoch {n}", n, 4, f"0{n}:00", f"0{4 - n}:00") for n in range(1, 5)),
            "as a total: 4:00",
        ),
        (full("Epoch 9", "04:00", 10), "epoch 9 or all epochs"),
        (full("Epoch 9 loss 0.3", "04:00", 5000), "epoch 9 or all epochs"),
        ("".join(full(f"Epoch {n}", f"0{n + 1}:00") for n in range(3)), "clock ran on"),
        (bar("Epoch 1", 0, 100, "00:00", "?"), "widget"),
        (full("Epoch 1", "00:00"), "no time above 0"),
        ("".join(full(f"Epoch {n}/2", t) for n in (1, 2) for t in ("00:30", "00:20")), "twice"),
    ],
)
def test_bars_that_may_not_time_one_epoch_are_refused(text, cause):
    assert cause in refusal(text)


def test_a_scripts_own_header_does_not_hide_its_bars():
    result = imported("".join(f"Epoch {n}/2\n" + full(f"Epoch {n}", "00:30") for n in (1, 2)))
    assert (result.seconds, result.warnings) == ([30, 30], [])


def test_the_last_epochs_of_two_lightning_trainers_are_not_one_bar():
    bars = [full("Epoch 9", f"00:{n}0", rate=f"1.00it/s, v_num={n}") for n in (1, 4)]
    assert "comes twice" in refusal("".join(bars))
