"""A script with the lines pasted in must train exactly as it does with the job key `settings`."""

import ast
import re
import textwrap

import pytest

from runner.results.events import Curve, FitBegin, Settings
from runner.tuning.lines import lines_for
from runner_probe.job.settings.shared import cpu_has_bfloat16
from tests.tuning.users import script_of, train

TORCH = {"loader_workers": 2, "threads": 1, "fused_optimizer": True, "autocast": "bf16"}
CASES = [
    ("torch", TORCH | {"channels_last": True}),
    ("lightning", TORCH | {"channels_last": True}),
    ("transformers", TORCH),
    ("keras", {"loader_workers": 2, "prefetch": True, "steps_per_execution": 8, "threads": 1}),
    ("keras", {"autocast": "bf16", "compile": True}),
    ("pydataset", {"loader_workers": 2}),
    ("jax", {"threads": 1}),
    *((name, {"compile": True}) for name in ("torch", "lightning", "transformers")),
    ("lstm", {"autocast": "bf16", "loader_workers": 0, "fused_optimizer": True}),
    ("transformers_sgd", {"autocast": "bf16", "fused_optimizer": True}),
    ("keras_notebook", {"autocast": "bf16", "threads": 1, "prefetch": True}),
]


def paste(text, edits):
    """Does what each edit's `where` says, as a reader would."""
    lines = text.splitlines()
    for edit in edits:
        named = re.search(r"line (\d+)\)", edit.where)
        assert named or edit.where.startswith("at the top"), edit
        index = int(named[1]) - 1 if named else 0
        line = lines[index]
        code = textwrap.indent(edit.code, line[: len(line) - len(line.lstrip())])
        if edit.where.startswith("in the call of"):
            continue
        if renamed := re.search(r"`(output|fit_data)`", edit.where):
            value = re.search(rf"{renamed[1]} = (.*)", edit.code)[1]
            lines[index] = f"{code}\n{line.replace(value, renamed[1])}"
        elif edit.where.startswith("in place of"):
            lines[index] = code
        elif edit.where.startswith("after"):
            lines[index] = f"{line}\n{code}"
        else:
            lines[index] = f"{code}\n{line}"
    tree = ast.parse("\n".join(lines))
    for edit in edits:
        if edit.where.startswith("in the call of"):
            add_arguments(tree, text, edit)
    return ast.unparse(tree)


def add_arguments(tree, text, edit):
    number = int(re.search(r"line (\d+)\)", edit.where)[1])
    name = re.search(r"`(\w+)`", edit.where.partition(" (")[0])
    name = name[1] if name else "Adam"
    assert f"{name}(" in text.splitlines()[number - 1]
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    (call,) = (each for each in calls if ast.unparse(each.func).endswith(name))
    call.keywords = [each for each in call.keywords if f"`{ast.unparse(each)}`" not in edit.where]
    call.keywords += ast.parse(f"f({edit.code})", mode="eval").body.keywords


def losses(run):
    return dict(point for event in run.all(Curve) for point in event.losses)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "settings"), CASES)
def test_pasted_lines_do_what_the_settings_do(name, settings, request, tmp_path):
    if not cpu_has_bfloat16():
        settings = {key: value for key, value in settings.items() if key != "autocast"}
    applied = train(request, tmp_path / "applied", name, epochs=1, settings=settings)
    used, script = applied.last(Settings), script_of(name)
    seen = {"backend": used.backend, "input_kind": applied.last(FitBegin).input_kind}
    text = paste(script.read_text(), lines_for(settings, used.framework, script, **seen))
    pasted = train(request, tmp_path / "pasted", name, text, epochs=1)
    # The probe cannot see autocast inside a model that the script compiles, and leaves it out.
    assert settings.items() <= pasted.last(Settings).in_effect.items() <= used.in_effect.items()
    assert max(losses(pasted)) == 40
    assert losses(pasted) == pytest.approx(losses(applied), rel=1e-4)
