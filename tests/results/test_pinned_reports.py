"""Each stored sample gives the JSON report that is kept in `reports/`.

After a deliberate change, run `python -m tests.results.test_pinned_reports` to write them again,
and read the diff: a key may be added, and a figure may change only if it was wrong.
"""

import json
from pathlib import Path

import pytest

from runner import load_results

SAMPLES = Path(__file__).parent.resolve() / "formats" / "v1"
REPORTS = Path(__file__).parent / "reports"
# For each report: its folders, and the options that it is made with.
PINNED = {folder.name: ([folder.name], {}) for folder in sorted(SAMPLES.iterdir())} | {
    "cnn-jax-priced": (["cnn-jax"], {"prices": {"cpu": 0.68, "gpu": 6.88}}),
    "merged": (["cnn-jax", "cnn-keras-torch"], {"baseline": "gpu"}),
}


def report_text(name):
    folders, options = PINNED[name]
    report = load_results(*(SAMPLES / folder for folder in folders), **options)
    return json.dumps(report.to_dict(), indent=1).replace(str(SAMPLES), "SAMPLES") + "\n"


def to_seven_digits(number):
    """The last digits of a float depend on the versions of NumPy and SciPy."""
    return pytest.approx(float(number), rel=1e-7)


@pytest.mark.parametrize("name", PINNED)
def test_a_stored_sample_gives_the_same_json_report(name):
    expected = json.loads((REPORTS / f"{name}.json").read_text(), parse_float=to_seven_digits)
    assert json.loads(report_text(name)) == expected


if __name__ == "__main__":
    for name in PINNED:
        (REPORTS / f"{name}.json").write_text(report_text(name))
