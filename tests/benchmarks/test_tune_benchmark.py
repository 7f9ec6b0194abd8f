import ast

import pytest

from benchmarks.bench import JOBS
from benchmarks.tune import SLOW_JOBS, combinations, pasted
from runner.tuning.lines import lines_for


def test_the_exhaustive_search_has_every_combination_but_the_original():
    grid = {"threads": (None, 1), "compile": (None, True)}
    assert combinations(grid) == [
        {"compile": True},
        {"threads": 1},
        {"threads": 1, "compile": True},
    ]


@pytest.mark.parametrize("job", SLOW_JOBS.values(), ids=SLOW_JOBS)
def test_each_job_has_a_place_for_the_lines(job):
    settings = combinations(job.grid)[-1] | {"autocast": "bf16", "compile": True, "threads": 1}
    backend = "tensorflow" if job.framework == "keras" else None
    edits = lines_for(settings, job.framework, JOBS / job.script, backend=backend)
    script = pasted((JOBS / job.script).read_text(), [vars(edit) for edit in edits])
    ast.parse(script)
    assert all(edit.code.splitlines()[-1] in script for edit in edits)
