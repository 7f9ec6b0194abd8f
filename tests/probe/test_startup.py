"""A script under the probe behaves as under plain `python`."""

import subprocess
import sys

import pytest

from tests.probe.harness import environment, run

pytestmark = pytest.mark.real

DRAW = "import random, numpy; print(random.random(), numpy.random.rand())"


def test_a_script_sees_what_it_sees_under_plain_python(tmp_path):
    siblings = ("runner", "random", "json", "typing", "system", "job", "cuda", "extra")
    files = {f"{name}.py": "MINE = True" for name in siblings[:-1]}
    files["lib/extra.py"] = "MINE = True"
    files["lib/sitecustomize.py"] = "import sys; sys.chained = True"
    files["lib/select.py"] = "raise SystemExit('this hides the standard library from the probe')"
    script = f"""
        import sys
        print(sorted(name for name in sys.modules if not name.startswith("runner_probe")))
        print(__name__, sys.argv, sys.path, sys.chained, sys.modules["sitecustomize"].__file__)
        print([__import__(name).MINE for name in {siblings}])
    """
    env = {"PYTHONPATH": tmp_path / "work" / "lib"}
    result = run(tmp_path, script, files=files, env=env, args=["a b", "é"], seed=1).ok()
    plain = subprocess.check_output(
        [sys.executable, "train.py", "a b", "é"], cwd=result.workdir, env=environment(tmp_path, env)
    )
    assert result.raw == plain


def test_child_processes_report_too(tmp_path):
    script = """
        import multiprocessing, subprocess, sys, runner_probe

        def work(name):
            with runner_probe.phase(name):
                pass

        if __name__ == "__main__":
            for method in ("fork", "spawn"):
                child = multiprocessing.get_context(method).Process(target=work, args=[method])
                child.start()
                child.join()
            subprocess.run([sys.executable, "-c", "import train; train.work('exec')"], check=True)
    """
    phases = run(tmp_path, script).ok().all("phase")
    assert [phase.name for phase in phases] == ["fork", "spawn", "exec"]


def test_the_seed_is_that_of_python_and_numpy(tmp_path):
    by_hand = "import random, numpy; random.seed(7); numpy.random.seed(7);" + DRAW
    expected = run(tmp_path, by_hand).ok().output
    assert run(tmp_path, DRAW, seed=7).output == expected
    assert run(tmp_path, by_hand, seed=8).output == expected
    assert run(tmp_path, DRAW, seed=8).output != expected


def test_workers_draw_different_numbers_and_the_same_in_each_run(tmp_path):
    script = """
        import subprocess, sys
        for _ in range(2):
            subprocess.run([sys.executable, "-c", "import random; print(random.random())"])
    """
    first, second = (run(tmp_path / name, script, seed=7).ok().output.split() for name in "ab")
    assert first == second
    assert len(set(first)) == 2


def test_a_fault_in_the_probe_leaves_the_job_alone(tmp_path):
    script = """
        import shutil, runner_probe, torch
        shutil.rmtree("../scratch")
        for epoch in runner_probe.epochs(range(2)):
            runner_probe.log(loss=object())
        print("finished")
    """
    result = run(tmp_path, script, files={"torch.py": ""}, seed=1)
    assert result.exit.code == 0
    assert "runner: the probe skipped" in result.output
    assert result.output.endswith("finished\n")
