"""Imports one file through the public function, and reads back what was stored."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from unittest import mock

import pytest

from runner.errors import ResultsError
from runner.importers import import_sources
from runner.results.events import Epoch
from runner.results.reader import read_results


@dataclass
class Imported:
    epochs: list
    warnings: list
    run: object

    def each(self, field):
        return [getattr(epoch, field) for epoch in self.epochs]

    @property
    def seconds(self):
        return pytest.approx(self.each("seconds"))

    def warned(self, words):
        return any(words in warning for warning in self.warnings)


CASES = Path(__file__).parent / "cases"


def case(name):
    return (CASES / name).read_bytes()


def imported(content, **options):
    warnings = []
    # The tests import a thousand files, and waiting for the disk would take most of their time.
    with tempfile.TemporaryDirectory() as folder, mock.patch("os.fsync"):
        path = Path(folder, "saved")
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        out = import_sources([f"cpu={path}"], Path(folder, "out"), warn=warnings.append, **options)
        run = read_results(out).runs[0]
        return Imported(run.all(Epoch), warnings, run)


def refusal(content, **options):
    with pytest.raises(ResultsError) as caught:
        imported(content, **options)
    return str(caught.value)
