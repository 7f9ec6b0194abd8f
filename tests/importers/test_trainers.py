"""Transformers, fastai, Ultralytics' table and TensorBoard."""

import json
import sys

import pytest

from runner.results.events import FitEnd, Steps
from tests.importers.reading import case, imported, refusal

FASTAI = "epoch     train_loss  valid_loss  accuracy  time    \n"
YOLO = "epoch,time,train/box_loss,metrics/mAP50(B),lr/pg0\n"


@pytest.mark.parametrize(
    ("name", "steps"), [("trainer_state.json", [200]), ("train_results.json", []), ("job.out", [])]
)
def test_each_file_of_transformers_gives_the_whole_training(name, steps):
    result = imported(case(f"hf-trainer/{name}"))
    (end,) = result.run.all(FitEnd)
    assert (end.seconds, end.resolution_seconds, end.epochs, end.loss) == (120.5, 0.1, 2, 0.5)
    assert [window.steps for window in result.run.all(Steps)] == steps
    assert not result.epochs


def test_a_summary_that_is_printed_twice_counts_once():
    (end,) = imported(case("captured/transformers.log")).run.all(FitEnd)
    assert (end.seconds, end.epochs) == (2.223, 3)


def test_two_trainings_in_one_log_are_pointed_out():
    log = case("hf-trainer/job.out")
    assert imported(log + log.replace(b"120.5", b"30.5")).warned("2 trainings (120.5 s, 30.5 s)")


def test_a_resumed_training_is_refused():
    older = json.loads(case("hf-trainer/trainer_state.json"))
    older["log_history"][-1]["train_loss"] = 0.2  # The last 100 of 200 steps, at 0.4.
    console = b"Continuing training from global step 100\n" + case("hf-trainer/job.out")
    for content in (case("captured/resumed_state.json"), json.dumps(older), console):
        assert "resumed" in refusal(content)


def test_a_refused_training_beside_other_bars_is_pointed_out():
    resumed = b"Continuing training from global step 100\n" + case("hf-trainer/job.out")
    result = imported(resumed + case("tqdm-epochs/train.log"))
    assert result.warned("what looks like Transformers is not counted")


def test_a_console_log_that_starts_late_gets_a_warning():
    losses = "{'loss': 0.5, 'epoch': 0.8}\n{'loss': 0.5, 'epoch': 0.9}\n"
    assert imported(losses.encode() + case("hf-trainer/job.out")).warned("starts at epoch 0.8")


def test_a_checkpoints_state_is_named_as_having_no_time():
    state = json.loads(case("hf-trainer/trainer_state.json"))
    state["log_history"].pop()
    assert "no `train_runtime`" in refusal(json.dumps(state))


def test_a_fastai_notebook_gives_its_table():
    result = imported(case("fastai-notebook/nb.ipynb"))
    assert (result.seconds, result.each("loss")) == ([22, 20, 20], [0.8, 0.7, 0.6])


@pytest.mark.parametrize("separator", ["    ", "\t", " | ", ","])
def test_pasted_fastai_tables_are_fits(separator):
    rows = [FASTAI, "0 0.9 0.8 0.5 00:41", FASTAI, *(f"{n} 0.5 0.4 0.7 00:5{n}" for n in range(3))]
    result = imported("\n".join(separator.join(row.split()) for row in rows))
    assert (result.seconds, result.each("fit")) == ([41, 50, 51, 52], [0, 1, 1, 1])


def test_fastai_among_other_output_and_above_an_hour():
    text = f"Training lm\n{FASTAI}0  4.4  4.4  0.4  1:30:29\n1  4.3  4.4  0.4  1:30:30\n"
    assert imported(text + "Total time: 3:00:59\n").seconds == [5429, 5430]


def test_fastai_epochs_under_a_second_are_refused():
    assert "its time is unknown" in refusal(f"{FASTAI}0  0.9  0.8  0.5  00:00\n")


def yolo_table(*totals, first=1):
    return YOLO + "".join(f"{n},{total},1.9,0.2,0.001\n" for n, total in enumerate(totals, first))


def test_the_time_of_ultralytics_is_a_running_total():
    result = imported(case("yolo-results/results.csv"))
    assert (result.seconds, result.warnings) == ([30.5, 25, 25, 25], [])


@pytest.mark.parametrize(
    ("totals", "seconds"),
    [
        ((30, 55, 80, 31, 56), [30, 25, 25, 31, 25]),
        ((30, 31, 56, 81, 106), [30, 31, 25, 25, 25]),
    ],
)
def test_the_clock_of_a_resumed_ultralytics_run_starts_again(totals, seconds):
    result = imported(yolo_table(*totals))
    assert result.seconds == seconds
    assert result.warned("starts again")


def test_a_second_training_in_one_ultralytics_table_has_its_own_clock():
    result = imported(yolo_table(10) + yolo_table(30, 55, 80).removeprefix(YOLO))
    assert result.seconds == [10, 30, 25, 25]
    assert result.warned("a second training")


def test_the_first_total_of_a_table_without_its_first_rows_is_no_epoch():
    result = imported(yolo_table(123400, 123500, 123600, first=51))
    assert (result.seconds, result.each("resolution_seconds")) == ([100, 100], [1, 1])


def test_an_older_ultralytics_table_has_no_times():
    assert "no column `time`" in refusal("   epoch,  train/box_loss, metrics/mAP50(B)\n0,1.2,0.3\n")


EVENTS = "tensorboard-events/events.out.tfevents.1700000000.host.1.0"


def test_without_tensorboard_its_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboard.compat.proto.event_pb2", None)
    assert "device-runner[tensorboard]" in refusal(case(EVENTS))


class TestTensorBoard:
    def test_a_file_of_a_job_that_never_trained_says_so(self):
        content = case(EVENTS)
        first_record = content[: 16 + int.from_bytes(content[:8], "little")]
        assert "no records of training" in refusal(first_record)

    def test_epochs_come_from_the_wall_times_of_records(self):
        result = imported(case(EVENTS))
        assert result.seconds == [30, 25, 25]
        assert result.warned("may hold start-up")

    def test_keras_opens_its_validation_file_after_the_first_epoch(self):
        training = imported(case("captured/keras-train.tfevents")).each("seconds")
        validation = imported(case("captured/keras-validation.tfevents")).each("seconds")
        assert training == pytest.approx([1.27, 0.71, 0.75], abs=0.01)
        assert validation == pytest.approx(training[1:], abs=0.01)

    def test_a_file_that_is_cut_short_gives_its_whole_records(self):
        result = imported(case(EVENTS)[:-9])
        assert result.seconds == [30, 25]
        assert result.warned("cut short")

    def test_an_unknown_tag_must_be_named(self, tmp_path):
        from tensorboard.compat.proto.event_pb2 import Event
        from tensorboard.summary.writer.record_writer import RecordWriter

        with open(tmp_path / "events", "wb") as file:
            writer = RecordWriter(file)
            writer.write(Event(wall_time=100, file_version="brain.Event:2").SerializeToString())
            for step in range(1, 7):
                tags = [{"tag": tag} for tag in ["loss", "accuracy"][: 2 - step % 2]]
                event = Event(wall_time=100 + 5 * step, step=step, summary={"value": tags})
                writer.write(event.SerializeToString())
        content = (tmp_path / "events").read_bytes()
        assert "'accuracy' (3), 'loss' (6)" in refusal(content)
        assert imported(content, pattern="^accuracy$").seconds == [10, 10, 10]
