"""Other people's logs, where a copy lies beside the checkout."""

import re
from pathlib import Path

import pytest

from tests.importers.reading import imported

DATA = Path(__file__).parents[3] / "shared" / "data"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="the public logs are not here")


def test_every_log_gives_the_epochs_that_its_sources_list():
    sources = (DATA / "logs" / "SOURCES.md").read_text()
    listed = re.findall(r"## (\S+\.log)\n.*?Seconds per epoch \(\d+\): ([^\n]+)", sources, re.S)
    assert {name for name, _ in listed} == {path.name for path in DATA.glob("logs/*.log")}
    for name, times in listed:
        seconds = imported((DATA / "logs" / name).read_bytes()).each("seconds")
        printed = seconds if name.startswith("cntk") else [round(time) for time in seconds]
        assert printed == [float(time) for time in times.split(",")], name


@pytest.mark.parametrize(
    ("name", "second_epoch"),
    [("tf2_us_sample.log", 11610 * 31e-6), ("keras3_ansi_gpu.log", 625 * 455e-6)],
)
def test_epochs_that_print_0s_get_their_time_from_the_rate(name, second_epoch):
    epochs = imported((DATA / "logs" / name).read_bytes()).epochs
    assert epochs[1].seconds == pytest.approx(second_epoch)


@pytest.mark.parametrize(
    ("name", "total"),
    [
        ("gpu/cifar10_cnn", 763.18),
        ("cpu-pip/cpu8/cifar10_cnn", 3151.47),
        ("cpu-compiled/cpu16/cifar10_cnn", 1357.62),
        ("gpu/imdb_bidirectional_lstm", 1229.42),
        ("cpu-pip/cpu8/imdb_bidirectional_lstm", 627.13),
    ],
)
def test_the_2017_benchmark_gives_its_published_totals(name, total):
    result = imported((DATA / "gce-2017" / f"{name}_tensorflow.csv").read_bytes())
    assert sum(result.each("seconds")) == pytest.approx(total, abs=0.005)


def test_no_table_of_the_2017_benchmark_is_taken_for_a_running_total():
    for path in DATA.glob("gce-2017/**/*.csv"):
        rows = path.read_text().split()[1:]
        assert imported(path.read_bytes()).seconds == [float(row.split(",")[1]) for row in rows]
