"""The length and the cache of real torch loops, as `--quick` finds them."""

import pytest

from tests.probe.harness import SCRIPTS, run

pytestmark = [pytest.mark.real, pytest.mark.slow]


@pytest.fixture
def quick(tmp_path, torch_python):
    files = {"paced.py": (SCRIPTS / "paced.py").read_text()}
    options = {"python": torch_python, "quick_seconds": 1, "files": files}
    return lambda name: run(tmp_path, SCRIPTS / "lengths.py", args=[name], **options).ok()


@pytest.mark.parametrize(
    ("name", "steps"), [("bars", 7 * 1000), ("accumulated", 3 * 501), ("one_pass", 2001)]
)
def test_loaders_bars_and_accumulation_are_read(quick, name, steps):
    plan = quick(name).one("stop").by_steps
    assert plan.planned_steps == steps
    assert plan.source.startswith("the loop")


def test_the_epoch_that_fills_a_cache_runs_whole(quick):
    job = quick("cached")
    assert (len(job.all("epoch")), job.one("stop").unseen) == (1, ())
    assert "its dataset caches" in job.one("unstopped").reason


def test_a_cache_behind_random_augmentation_is_named(quick):
    job = quick("augmented")
    assert [(each.kind, each.place) for each in job.one("stop").unseen] == [("cache", "Decoded")]
    assert job.all("epoch") == []
