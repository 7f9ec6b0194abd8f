import os

import pytest

from tests.probe.harness import run

pytestmark = pytest.mark.real

DOWNLOAD = """
    import os
    folder = os.path.expanduser("~/.keras/datasets")
    os.makedirs(folder, exist_ok=True)
    open(folder + "/mnist.npz", "w").write("digits")
"""


def test_outputs_are_kept_and_large_leftovers_are_named(tmp_path):
    (tmp_path / "user").mkdir()
    (tmp_path / "user" / "theirs.csv").touch()
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "data").symlink_to(tmp_path / "user")
    (tmp_path / "work" / "came-with-it.bin").write_bytes(bytes(11_000_000))
    script = """
        import os
        os.makedirs("logs/deep"), os.makedirs("plots")
        for name in ("a.csv", "logs/deep/b.csv", "plots/c.png", "logs/d.keras", "small.bin"):
            open(name, "w").write(name)
        for name in ("kept.keras", "logs/lost.bin"):
            open(name, "w").truncate(12_000_000)
        os.symlink("data/theirs.csv", "link.csv")
    """
    result = run(tmp_path, script, outputs=["**/*.csv", "./*.keras", "plots/", "../user/*"]).ok()
    outputs = result.scratch / "outputs"
    kept = {str(path.relative_to(outputs)) for path in outputs.rglob("*") if path.is_file()}
    assert kept == {"a.csv", "logs/deep/b.csv", "plots/c.png", "kept.keras"}
    assert (outputs / "a.csv").read_text() == "a.csv"
    assert result.exit.discarded == {
        "logs/lost.bin": 12_000_000,
        "logs/d.keras": 12,
        "small.bin": 9,
    }


@pytest.mark.parametrize(("count", "told"), [(100, (None, None)), (490, (490, 49_000_000))])
def test_small_discarded_files_are_told_by_their_total(tmp_path, count, told):
    script = f"for n in range({count}): open(f'{{n}}.ckpt', 'w').truncate(100_000)"
    ended = run(tmp_path, script).ok().exit
    assert (ended.discarded_files, ended.discarded_bytes) == told


def test_bytes_read_from_disk_tell_a_cold_file_from_a_warm_one(tmp_path):
    script = """
        import os, runner_probe
        with open("array", "wb") as file:
            file.write(os.urandom(4_000_000))
            os.fsync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        for name in ("cold", "warm"):
            with runner_probe.phase(name):
                open("array", "rb").read()
    """
    result = run(tmp_path, script).ok()
    if os.major(tmp_path.stat().st_dev) == 0:
        pytest.skip("the temporary folder may not be on a disk")
    cold, warm = result.all("phase")
    assert cold.disk_read_bytes >= 3_900_000 > warm.disk_read_bytes
    assert result.one("usage").disk_read_bytes >= cold.disk_read_bytes


def test_a_download_is_reported_once(tmp_path):
    assert [run(tmp_path, DOWNLOAD).ok().exit.cache_grew for _ in range(2)] == [True, False]


def test_a_download_outlives_the_home_folder(tmp_path):
    cache = tmp_path / "cache"
    runs = [run(tmp_path / name, DOWNLOAD, cache_folder=str(cache)).ok() for name in "ab"]
    assert [result.exit.cache_grew for result in runs] == [True, False]
    assert (cache / "datasets" / "mnist.npz").read_text() == "digits"


@pytest.mark.parametrize("folder", ["huggingface/hub", "torch/hub/checkpoints"])
def test_pretrained_weights_are_kept_too(tmp_path, folder):
    script = DOWNLOAD.replace("~/.keras/datasets", f"~/.cache/{folder}")
    cache = str(tmp_path / "cache")
    runs = [run(tmp_path / name, script, cache_folder=cache).ok() for name in "ab"]
    assert [result.exit.cache_grew for result in runs] == [True, False]


def test_a_download_to_a_home_that_a_variable_names_is_kept_too(tmp_path):
    script = DOWNLOAD.replace("~/.keras", str(tmp_path / "elsewhere"))
    env = {"KERAS_HOME": tmp_path / "elsewhere"}
    assert run(tmp_path, script, env=env, cache_folder=str(tmp_path / "cache")).ok().exit.cache_grew
    assert (tmp_path / "cache" / "datasets" / "mnist.npz").read_text() == "digits"


def test_data_sets_that_an_image_holds_are_left_alone(tmp_path):
    baked = tmp_path / "home" / ".keras" / "datasets" / "baked.npz"
    baked.parent.mkdir(parents=True)
    baked.touch()
    run(tmp_path, "", cache_folder=str(tmp_path / "cache")).ok()
    assert baked.exists()


@pytest.mark.parametrize(
    ("variable", "there", "added"),
    [
        ("HF_HUB_CACHE", "models--a/blobs/config", "models--a/blobs/weights"),
        ("XDG_CACHE_HOME", "torch/hub/trusted_list", "torch/hub/owner_repo_main/hubconf.py"),
        ("HF_HOME", "datasets/a/b/0.0.0/c/a-train.arrow", "datasets/a/b/0.0.0/c/cache-1.arrow"),
        ("TORCH_EXTENSIONS_DIR", "other/other.so", "kernel/kernel.so"),
    ],
)
def test_an_addition_to_a_cache_that_is_in_use_is_reported(tmp_path, variable, there, added):
    cache = tmp_path / "mine"
    (cache / there).parent.mkdir(parents=True)
    (cache / there).touch()
    command = ["sh", "-c", 'mkdir -p "${0%/*}" && touch "$0"', str(cache / added)]
    runs = [run(tmp_path, command=command, env={variable: cache}).ok() for _ in range(2)]
    assert [result.exit.cache_grew for result in runs] == [True, False]
