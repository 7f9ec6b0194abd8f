"""Max Woolf's Keras benchmarks on Google Compute Engine, 2017, against his published ratios."""

from pathlib import Path

import pytest

from runner.analysis import analyse
from runner.importers import import_sources
from runner.results.reader import read_results

DATA = Path(__file__).parents[3] / "shared/data/gce-2017"


@pytest.mark.skipif(not DATA.is_dir(), reason="the published logs are not here")
@pytest.mark.parametrize(
    ("job", "machine", "price", "time", "cost"),
    [
        ("cifar10_cnn", "cpu-pip/cpu8", 0.063642, 4.129, 0.353),
        ("cifar10_cnn", "cpu-compiled/cpu16", 0.127284, 1.779, 0.304),
        ("imdb_bidirectional_lstm", "cpu-pip/cpu8", 0.063642, 0.510, 0.044),
    ],
)
def test_published_ratios_are_reproduced(tmp_path, job, machine, price, time, cost):
    log = f"{job}_tensorflow.csv"
    sources = [f"gpu={DATA / 'gpu' / log}", f"cpu={DATA / machine / log}"]
    results = read_results(import_sources(sources, tmp_path / "out"))
    speedup = analyse([results], prices={"gpu": 0.745, "cpu": price}).cases[0].speedups["cpu"]
    assert (round(1 / speedup.main.ratio, 3), round(speedup.cost_ratio, 3)) == (time, cost)
