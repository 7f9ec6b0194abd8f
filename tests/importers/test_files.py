import contextlib
import gzip
import os
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runner.errors import ResultsError
from runner.importers import log_formats
from runner.importers.decoding import CHUNK_BYTES
from runner.importers.files import read_epochs
from runner.importers.reading import LogFormat, Origin, ReadEpoch
from runner.results.events import Epoch, FitEnd
from tests.importers.reading import imported, refusal

BAR = "{}/100 ━━━━━━━━━━━━━━━━━━━━ {}s 125ms/step - loss: 0.5000"
LOG = f"Größe\nEpoch 1/2\n{BAR.format(100, 20)}\nEpoch 2/2\n{BAR.format(100, 12)}\n"
SAMPLES = [
    LOG,
    "Größe\nepoch;time;loss\n1;20;0,5\n2;12,5;0,4\n",
    "20\n12.5\n",
    "[np.float64(20.0),\n 12.5]\n",
    '{"epoch": [1, 2], "seconds": [20, 12.5]}',
    "Finished Epoch[1 of 2]: ce = 1 * 5; epochTime=20s\nFinished Epoch[2 of 2]: epochTime=12.5s\n",
    "Epoch 1: 100%|#| 5/5 [00:20<00:00, 4.00s/it]\nEpoch 2: 100%|#| 5/5 [00:12<00:00, 2.50s/it]\n",
    "epoch,time,train/box_loss,lr/pg0\n1,20,1.5,0.1\n2,32.5,1.2,0.1\n",
]
OTHER_SAMPLES = [
    "{'train_runtime': 120.5, 'train_samples_per_second': 2.5, 'step': 20, 'epoch': 2.0}",
    "epoch  train_loss  valid_loss  time\n0  0.5  0.4  00:22\n1  0.4  0.3  00:20\n",
    "Epoch 1 took 4.5s\nEpoch 2 took 3.5s\n",
    "batch_size,time_per_epoch\n32,20\n64,12\n",
]
SEEDED = settings(derandomize=True, deadline=None, database=None, max_examples=300)


@pytest.mark.parametrize("text", SAMPLES)
@pytest.mark.parametrize(
    ("encoding", "line_end"),
    [
        ("utf-8-sig", "\r\n"),
        ("utf-16", "\r\n"),
        ("utf-16-le", "\r\n"),
        ("utf-16-be", "\n"),
        ("utf-32", "\n"),
        ("cp1252", "\r\r\n"),
        ("utf-8", "\r"),
    ],
)
def test_encodings_and_line_ends_change_nothing(text, encoding, line_end):
    assert imported(text.replace("\n", line_end).encode(encoding, "replace")).seconds == [20, 12.5]


def test_gzip_is_unpacked_and_its_damage_is_named():
    packed = gzip.compress(LOG.encode("utf-16"))
    assert imported(packed).seconds == [20, 12.5]
    assert "gzip file is damaged" in refusal(packed[:-12])


@pytest.mark.parametrize(
    ("content", "cause"),
    [("", "empty"), ("Traceback\n", "no epochs found"), (b"PK\x03\x04", ".xlsx")],
)
def test_a_file_without_epochs_is_an_error(content, cause):
    assert cause in refusal(content)


class LapReader:
    def __init__(self, origin):
        self.epochs = []

    def feed(self, line, text):
        self.epochs.append(ReadEpoch(float(text.removeprefix("lap "))))

    def finish(self):
        return self.epochs


def test_a_new_log_format_needs_only_an_entry_in_the_list(monkeypatch):
    assert "Keras or CNTK, a list of" in refusal("lap 3\n")
    formats = (*log_formats.LOG_FORMATS, LogFormat("Laps", r"lap \d", LapReader))
    monkeypatch.setattr(log_formats, "LOG_FORMATS", formats)
    assert imported("lap 3\nINFO - saving\nlap 2\n").seconds == [3, 2]
    assert imported(LOG).seconds == [20, 12.5]
    assert imported(f"{LOG}lap 3\n").seconds == [3]
    assert "Keras, CNTK or Laps, a list of" in refusal("Traceback\n")


@pytest.mark.parametrize("filler", ["\n", "x"])
def test_a_line_across_two_chunks_is_read_whole(filler):
    for before_the_cut in range(5, 160, 17):
        start = filler * (CHUNK_BYTES - before_the_cut)
        assert imported(start + LOG).seconds == [20, 12.5]


def test_a_pipe_is_read():
    reader, writer = os.pipe()
    os.write(writer, b"20\n12.5\n")
    os.close(writer)
    epochs = read_epochs(Path(f"/dev/fd/{reader}"), Origin("pipe", print))
    os.close(reader)
    assert [epoch.seconds for epoch in epochs] == [20, 12.5]


@pytest.mark.parametrize(
    "noise", ["x" * 999, "INFO " * 200 + "\n", "\b" * 900 + "\r" + BAR.format(50, 6)]
)
def test_memory_does_not_grow_with_the_log(tmp_path, noise):
    def peak(megabytes):
        path = tmp_path / "log"
        middle = noise * (megabytes * 1000)
        path.write_text(f"Epoch 1/2\r{middle}\r{BAR.format(100, 20)}", encoding="utf-8")
        tracemalloc.start()
        try:
            assert read_epochs(path, Origin("log", print))[0].seconds == 20
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(20) < peak(6) + 2_000_000


def read_or_refuse(content):
    with contextlib.suppress(ResultsError):
        run = imported(content).run
        timings = run.all(Epoch) or run.all(FitEnd)
        assert timings
        assert all(timing.seconds > 0 for timing in timings)


@SEEDED
@given(st.sampled_from([b"", b"\x1f\x8b", b"\x93NUMPY\x01\x00", b"\xff\xfe", b"["]), st.binary())
def test_any_bytes_give_epochs_or_our_error(start, content):
    read_or_refuse(start + content)


DAMAGE = st.one_of(
    st.sampled_from([*"0\"',;.[]{}/:\r\n\b\0 -", "e999", "9" * 5000, "nan", "\\ud800", "٣", "²"]),
    st.text(max_size=4),
)


@SEEDED
@given(
    st.sampled_from(SAMPLES + OTHER_SAMPLES),
    st.lists(st.tuples(st.integers(0, 200), st.integers(0, 4), DAMAGE), max_size=4),
)
def test_a_damaged_file_gives_epochs_or_our_error(text, edits):
    for place, length, damage in edits:
        place %= len(text) + 1
        text = text[:place] + damage + text[place + length :]
    read_or_refuse(text)
