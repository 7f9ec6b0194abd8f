"""Ctrl-C during start-up, a full or closed stdout and a full disk end without a traceback."""

import os
import shlex
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.support import needs

pytestmark = pytest.mark.real

SAMPLE = Path(__file__).parents[1] / "results/formats/v1/imported"
SIGNAL_AT_IMPORT = """
import signal, sys
module, number = sys.argv.pop(1), int(sys.argv.pop(1))
class Finder:
    def find_spec(self, name, *_):
        if name == module:
            try:
                signal.raise_signal(number)
            except KeyboardInterrupt as error:
                raise ImportError("as an extension module may report it") from error
sys.meta_path.insert(0, Finder())
from runner.cli import main
main()
"""


@pytest.fixture
def disk(tmp_path):
    """A file system of 64 KiB."""
    needs.root()
    (path := tmp_path / "disk").mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", path], check=True)
    yield path
    subprocess.run(["umount", path], check=True)


def fill(disk, leave_bytes):
    with suppress(OSError):
        (disk / "filler").write_bytes(bytes(2**17))
    os.truncate(disk / "filler", (disk / "filler").stat().st_size - leave_bytes)


def shell(words):
    done = subprocess.run(f"{sys.executable} -m runner {words}", shell=True, capture_output=True)
    return done.returncode, done.stderr.decode()


@pytest.mark.parametrize(("module", "signal"), [("typer", 2), ("pydantic", 15), ("jinja2", 2)])
def test_a_signal_during_an_import_exits_130_silently(module, signal):
    command = [sys.executable, "-c", SIGNAL_AT_IMPORT, module, str(signal), "report", SAMPLE]
    done = subprocess.run([*command, "--format", "html"], capture_output=True)
    assert (done.returncode, done.stderr) == (130, b"")


def test_nothing_slow_is_imported_before_signals_are_handled():
    script = "import sys, runner.cli; print(*(m for m in sys.modules if m.startswith('runner')))"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert set(loaded.split()) == {"runner", "runner.version", "runner.cli"}


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (f"report {shlex.quote(str(SAMPLE))} >/dev/full", "No space left on device"),
        (f"report {shlex.quote(str(SAMPLE))} >&-", "Bad file descriptor"),
        ("--help >/dev/full", "No space left on device"),
    ],
    ids=["full", "closed", "help"],
)
def test_a_stdout_that_takes_nothing_is_one_error(words, cause):
    assert shell(words) == (2, f"Error: cannot print to stdout: {cause}\n")


def test_a_report_that_does_not_fit_leaves_its_file_empty(disk):
    fill(disk, 4096)
    words = f"report {shlex.quote(str(SAMPLE))} --format html >{disk}/page.html"
    assert shell(words) == (2, "Error: cannot print to stdout: No space left on device\n")
    assert (disk / "page.html").read_text() == ""


def test_a_disk_that_fills_at_any_point_leaves_whole_files_and_a_way_on(scripted, disk):
    scripted.job(repeats=2)
    seen = set()
    for pages in range(9):
        scripted.out = disk / "results"
        fill(disk, pages * 4096)
        full = scripted.compare()
        assert "No space left on device" in full.stderr
        assert not [*disk.rglob("*.part"), *disk.rglob("report.html")]
        assert all(path.read_text()[-1:] in "\n" for path in disk.rglob("*.jsonl"))
        (disk / "filler").unlink()
        began = (scripted.out / "comparison.json").exists()
        again = (
            scripted.resume()
            if began
            else scripted.runner("compare", "job.yaml", "--out", scripted.out)
        )
        assert again.code == 0
        seen.add((full.code, began))
        shutil.rmtree(scripted.out)
    assert seen == {(2, False), (2, True), (0, True)}
