import json

import pytest

from tests.importers.reading import case, imported, refusal

OLD = "[" + "=" * 30 + "]"
NEW = "━" * 20
COLOURED = f"\x1b[1m625/625\x1b[0m \x1b[32m{NEW}\x1b[0m\x1b[37m\x1b[0m \x1b[1m0s\x1b[0m 400us/step"


def log(*results, planned=None):
    planned = planned or len(results)
    return "".join(f"Epoch {n}/{planned}\n{result}\n" for n, result in enumerate(results, 1))


def keras3(time, done=100, total=100, metrics="loss: 0.5000"):
    return f"{done}/{total} {NEW} {time}/step - {metrics}"


@pytest.mark.parametrize(
    ("line", "seconds", "resolution", "steps"),
    [
        (f"60000/60000 {OLD} - 2s - loss: 0.2500     ", 2, 1, None),
        ("2s - loss: 0.2500", 2, 1, None),
        (f"50000/50000 {OLD} - 7s 146us/step - loss: 0.2500", 7.3, 0.050146, None),
        (" - 10s - loss: 0.2500", 10, 1, None),
        (f"10000/10000 {OLD} - 0s 39us/sample - loss: 0.2500", 0.39, 0.01, None),
        (f"1563/1563 {OLD} - 47s 30ms/step - loss: 0.2500", 47, 1, None),
        (f"100/100 {OLD} - 3s 32ms/step - loss: 0.2500", 3.2, 0.132, None),
        ("1563/1563 - 47s - loss: 0.2500", 47, 1, None),
        ("1724/1724 - 12s - loss: 0.2500 - 12s/epoch - 7ms/step", 12, 1, 1724),
        ("100/100 - 0s - loss: 0.2500 - 437ms/epoch - 4ms/step", 0.437, 0.001, 100),
        (COLOURED + " - loss: 0.2500", 0.25, 0.001025, 625),
        (COLOURED.replace("\x1b", "") + " - loss: 0.2500", 0.25, 0.001025, 625),
        ("625/625  0s 400us/step - loss: 0.2500", 0.25, 0.001025, 625),
        ("422/422 - 5s - 11ms/step - accuracy: 0.8896 - loss: 0.2500", 4.642, 0.422, 422),
        ("55000/55000====] - 3s 60us/sample - loss: 0.2500", 3.3, 0.055, None),
        (f"1056/1000 {OLD} - 4s - loss: 0.2500", 4, 1, None),
        (keras3("40s 4s", 10, 10, "loss: 2.5000e-01"), 40, 1, 10),
    ],
)
def test_each_form_gives_its_finest_time(line, seconds, resolution, steps):
    epoch = imported(log(line, line)).epochs[1]
    assert (epoch.seconds, epoch.resolution_seconds) == pytest.approx((seconds, resolution))
    assert (epoch.steps, epoch.loss, epoch.fit) == (steps, 0.25, 0)


def test_a_rate_that_hides_start_up_gives_way_to_the_printed_seconds():
    assert imported(log(keras3("1s 6ms"), keras3("9s 6ms"), keras3("1s 6ms"))).seconds == [
        1,
        9,
        0.6,
    ]


def test_a_fast_first_epoch_is_not_claimed_to_be_precise():
    result = imported(log(keras3("0s 2ms"), keras3("0s 2ms")))
    assert result.seconds == [0.2, 0.2]
    assert result.each("resolution_seconds") == [1, 0.102]
    assert result.warned("first step")


def test_a_rounded_rate_never_contradicts_0s():
    assert imported(log("300/300 - 0s - 2ms/step - loss: 0.5000")).seconds == [0.5]


def test_train_on_samples_means_that_the_counter_is_not_steps():
    bars = f"  1/800 [....] - ETA: 1s - loss: 0.9\r800/800 {OLD} - 1s 900us/step - loss: 0.5000"
    result = imported("Train on 800 samples, validate on 80 samples\n" + log(bars, bars))
    assert result.seconds == [0.72, 0.72]
    assert result.each("steps") == [None, None]


def test_whole_seconds_come_with_a_warning():
    assert imported(log("2s - loss: 0.5000")).warned("rounds down")


@pytest.mark.parametrize("line", ["0s - loss: 0.5000", f"9/9 {OLD} - 0s 0s/step - loss: 0.5000"])
def test_an_epoch_with_no_usable_time_is_an_error(line):
    assert "saved:2: epoch 1 printed `0s`" in refusal(log(line))


@pytest.mark.parametrize(
    "unfinished",
    [
        keras3("3s 50ms", done=40),
        keras3("0s 50ms"),
        keras3("1:40 2s", done=50),
        f"100/100 {OLD} - ETA: 0s - loss: 0.5000",
        "     59/Unknown - 1s 3ms/step - loss: 0.9230",
        "     59/Unknown 1s 3ms/step - loss: 0.9230",
        keras3("3s 50ms", done=40) + "\nKeyboardInterrupt\n" + keras3("1s 50ms", 20, 20),
    ],
)
def test_an_unfinished_epoch_is_left_out_with_a_warning(unfinished):
    result = imported(log(keras3("5s 50ms"), unfinished))
    assert result.seconds == [5]
    assert result.warned("saved:3: epoch 2 has no finished result")
    assert "no epochs found" in refusal(log(unfinished))


@pytest.mark.parametrize(
    "after",
    [
        keras3("0s 1ms"),
        keras3("2s 20ms", 90, 90),
        f"100/100 {NEW} 1s 9ms/step",
        f"11490434/11490434 {OLD} - 1s 0us/step",
        "Epoch 2: early stopping\n" + keras3("1s 9ms"),
        "Epoch 00002: saving model to weights.h5",
    ],
)
def test_other_bars_and_messages_are_not_epochs(after):
    epochs = log(keras3("0s 3ms"), keras3("0s 3ms"), planned=5)
    assert imported(f"{after}\n{epochs}{after}\n").seconds == [0.3, 0.3]


def test_the_result_after_a_checkpoints_message_replaces_the_bar_before_it():
    bars = [keras3("0s 2ms"), "Epoch 1: saving model", keras3("0s 4ms", metrics="val_loss: 0.1")]
    assert imported(log("\n".join(bars), "\n".join(bars))).seconds == [0.4, 0.4]


def test_stderr_glued_to_a_metric_is_not_part_of_it():
    line = f"9/9 {OLD} - 30s 3s/step - loss: 0.68172022-02-20 15:30:50.1: W tensorflow/core"
    assert imported(log(line)).each("loss") == [0.6817]


def test_a_loss_that_is_not_finite_is_kept():
    assert str(imported(log("3s - loss: nan")).epochs[0].loss) == "nan"


def test_a_restart_of_the_counter_is_a_new_fit():
    one = "3s - loss: 0.5000"
    text = log(one, one) + log(one) + log(one) + f"Epoch 2/4\n{one}\nEpoch 3/4\n{one}\n"
    assert imported(text).each("fit") == [0, 0, 1, 2, 3, 3]


def test_missing_epochs_are_reported():
    result = imported("Epoch 4/9\n3s - loss: 0.5\nEpoch 7/9\n4s - loss: 0.5\n")
    assert result.seconds == [3, 4]
    assert result.warned("starts at epoch 4")
    assert result.warned("epoch 7 follows epoch 4")


def test_mixed_workers_are_refused_rather_than_counted_twice():
    text = "".join(f"Epoch {n}/2\n3s - loss: 0.5\n" for n in (1, 1, 2, 2))
    assert "epoch 2 comes twice" in refusal(text)


def test_an_echoed_header_is_one_epoch():
    assert imported("Epoch 1/1\n" + log("3s - loss: 0.5")).seconds == [3]


def test_a_fit_of_one_epoch_has_no_header_and_is_named_as_the_cause():
    bar = keras3("5s 50ms", metrics="loss: 0.5 - val_loss: 0.6")
    assert "single epoch" in refusal(bar)
    assert imported(log(bar, bar) + bar).warned("saved:5: an epoch with no `Epoch i/N` header")


def test_a_paste_may_start_after_its_first_header():
    assert imported(case("keras-headerless-paste/gpu.log")).seconds == [14]
    rest = f"\nEpoch 2/2\n{keras3('5s 50ms')}\n"
    assert imported(keras3("9s 90ms") + rest).seconds == [9, 5]
    assert imported(keras3("9s 1s", 9, 9) + rest).seconds == [5]


def test_unlike_fits_in_one_file_are_pointed_out():
    assert imported(case("notebook-two-fits/bench.ipynb")).warned("(4 x 40 s, 4 x 4 s)")
    folds = log(keras3("9s 90ms"), keras3("5s 50ms")) + log(keras3("6s 60ms"), keras3("5s 50ms"))
    assert not imported(folds).warned("fits")


def test_steps_are_unknown_where_the_input_ran_out():
    result = imported(log("UserWarning: Your input ran out of data\n" + keras3("5s 50ms")))
    assert result.each("steps") == [None]
    assert result.warned("ran out of data")


@pytest.mark.parametrize("line", [COLOURED + " - loss: 0.2500", " - 3s - loss: 0.2500"])
@pytest.mark.parametrize(
    "collect",
    [
        "2025-02-04T14:05:22.635317Z {}".format,
        "2025-02-04T14:05:22Z stdout F {}".format,
        "12/21/2016 03:25:17: {}".format,
        "12/21 03:25:17 - INFO: {}".format,
        "[1,0]<stdout>:{}".format,
        "train-1  | {}".format,
        "## {}".format,
        "12.3s\t41\t{}".format,
        lambda line: "Feb  4 14:05:22 host python[41]: " + line.replace("\x1b", "#033") + "#015",
        lambda line: json.dumps({"log": line + "\n", "stream": "stdout"}),
        lambda line: json.dumps({"message": line, "level": "info"}),
        lambda line: line.encode().decode("cp437"),
    ],
)
def test_what_a_log_collector_adds_changes_nothing(line, collect):
    plain = log(line, line)
    collected = "\n".join(map(collect, plain.splitlines()))
    assert imported(collected).epochs == imported(plain).epochs
