"""The reference pages name everything that the code offers."""

import inspect
import re

from typer.main import get_command

import runner
from runner.cli import app
from runner.job.settings import SETTINGS
from tests.docs.pages import PAGES, ROOT


def missing_from(page, names):
    assert names
    text = (ROOT / "docs" / page).read_text("utf-8")
    return [name for name in names if not re.search(rf"`{re.escape(name)}(?![\w-])", text)]


def found_in(files, pattern):
    sources = (path.read_text("utf-8") for path in ROOT.glob(files))
    return {name for source in sources for name in re.findall(pattern, source)}


def test_every_command_and_every_flag_is_described():
    commands = get_command(app).commands
    assert missing_from("commands.md", [f"runner {name}" for name in commands]) == []
    flags = {p.opts[0] for c in commands.values() for p in c.params if p.opts[0].startswith("--")}
    manual = "".join(page.read_text("utf-8") for page in PAGES)
    assert {flag for flag in flags if f"`{flag}" not in manual} == set()


def test_every_keyword_of_the_python_function_is_listed():
    assert missing_from("commands.md", inspect.signature(runner.compare).parameters) == []


def test_every_setting_is_listed_and_those_that_change_rounding_come_first():
    page = (ROOT / "docs/job-file.md").read_text("utf-8")
    section = page.partition("## Settings")[2].partition("## ")[0]
    rows = re.findall(r"(?m)^\| `(\w+)`", section)
    assert sorted(rows) == sorted(SETTINGS)
    assert "The first six can change how numbers are rounded" in section
    assert set(rows[:6]) == {name for name, each in SETTINGS.items() if each.changes_arithmetic}


def test_every_finding_is_listed():
    codes = found_in("runner/analysis/findings/*.py", r'Finding\(\s*"([\w-]+)"')
    assert missing_from("findings.md", codes) == []


def test_every_stored_type_is_listed():
    types = found_in("runner/results/*.py", r'type: Literal\["([\w-]+)"\]')
    assert missing_from("results.md", types) == []
