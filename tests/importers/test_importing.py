import math

import pytest

from runner.errors import UsageError
from runner.importers import import_sources
from runner.results.reader import read_results


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lr=0.1.txt").write_text("3.5\n2.5\n")
    (tmp_path / "empty").touch()
    (tmp_path / "77").write_text("1\n")
    return tmp_path


@pytest.mark.parametrize(
    ("total", "seconds", "resolution"),
    [
        ("394s", 394, 1),
        ("394", 394, 1),
        ("3m", 180, 60),
        ("6m34s", 394, 1),
        ("6m34.120s", 394.12, 0.001),
        ("1min 16s", 76, 1),
        ("2.5h", 9000, 360),
        ("1D 2H", 93600, 3600),
        ("450ms", 0.45, 0.001),
        ("1.5e3", 1500, 100),
        ("1:02:03", 3723, 1),
        ("6:34.5", 394.5, 0.1),
        ("1 day, 0:00:01", 86401, 1),
    ],
)
def test_a_total_is_the_wall_time_of_one_run(total, seconds, resolution):
    (run,) = read_results(import_sources([f"cpu={total}"], warn=print)).runs
    (end,) = run.events
    assert (end.wall_seconds, end.resolution_seconds) == pytest.approx((seconds, resolution))
    assert (run.ended.status, run.started.source) == ("ok", None)


def test_names_become_targets_and_a_repeated_name_a_repeat(folder):
    sources = ["slow=lr=0.1.txt", "fast=2s", "fast=3s"]
    results = read_results(import_sources(sources, folder / "out", prices={"fast": 0.5}))
    manifest = results.manifest
    assert (results.folder, manifest.imported, manifest.baseline) == (folder / "out", True, "slow")
    assert [target.price_per_hour for target in manifest.targets.values()] == [None, 0.5]
    assert manifest.invocation == ("runner", "import", *sources, "--price", "fast=0.5")
    started = [(run.started.target, run.started.repeat) for run in results.runs]
    assert started == [("slow", 0), ("fast", 0), ("fast", 1)]
    first = results.runs[0]
    assert (first.started.source, first.log) == (str(folder / "lr=0.1.txt"), None)
    assert [event.type for event in first.events] == ["epoch", "epoch"]


def test_the_baseline_can_be_chosen():
    manifest = read_results(import_sources(["a=1s", "b=2s"], baseline="b")).manifest
    assert (manifest.baseline, manifest.invocation[-2:]) == ("b", ("--baseline", "b"))


@pytest.mark.parametrize("name", ["<script>", "../up", "=1+1", "a|b", "\x1b[31m", "显卡"])
def test_any_name_is_kept_as_typed(name):
    assert read_results(import_sources([f"{name}=1s"])).runs[0].started.target == name


@pytest.mark.parametrize(
    ("sources", "options", "cause"),
    [
        ([], {}, "nothing to import"),
        (["cpu"], {}, "not NAME=SOURCE"),
        (["=3s"], {}, "not NAME=SOURCE"),
        (["cpu="], {}, "not NAME=SOURCE"),
        (["cpu=0s"], {}, "cannot take 0 seconds"),
        (["cpu=1e999"], {}, "cannot take inf seconds"),
        *(
            ([f"cpu={source}"], {}, "neither a file nor a total")
            for source in (
                "-3s",
                "nan",
                "1h30",
                "3s2m",
                "1:99",
                "2,5h",
                "gone.log",
                "a\0",
                "x" * 999,
            )
        ),
        (["cpu=77"], {}, "both a total time and a file"),
        (["cpu=."], {}, "Is a directory"),
        (["cpu=3s", "gpu=empty"], {}, "empty: no epochs found"),
        (["cpu=3s"], {"baseline": "gpu"}, "--baseline: there is no target 'gpu'"),
        (["cpu=3s"], {"prices": {"gpu": 1}}, "--price: there is no target 'gpu'"),
        (["cpu=3s"], {"prices": {"cpu": math.nan}}, "not a price"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(folder, sources, options, cause):
    with pytest.raises(UsageError, match=cause):
        import_sources(sources, folder / "out", **options)
    assert not (folder / "out").exists()


@pytest.mark.parametrize(
    ("sources", "warning"),
    [
        (["a=lr=0.1.txt", "a=./lr=0.1.txt"], "counts as 2 runs"),
        (["a=lr=0.1.txt", "a=9s"], "separate runs"),
        (["a=6:34"], "minutes and seconds"),
    ],
)
def test_a_doubtful_argument_gets_a_warning(sources, warning):
    with pytest.warns(UserWarning, match=warning):
        import_sources(sources)
