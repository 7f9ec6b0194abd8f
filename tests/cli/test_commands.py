import json
import os
import pty
import subprocess
import sys

import pytest

import runner


def test_a_bad_job_exits_2_with_every_mistake_and_leaves_nothing(cli):
    cli.write("job.yaml", "command: python -V ${epoch}\nrepeets: 3\ndevice: tpu\n")
    done = cli.compare()

    assert done.code == 2
    assert all(f"job.yaml:{line}:" in done.stderr for line in (1, 2, 3))
    assert "repeats" in done.stderr
    assert done.stdout == ""
    assert not cli.out.exists()


def test_a_dry_run_prints_the_resolved_plan_without_env_values(cli):
    cli.job(command="python train.py ${n} 0", params={"n": 1}, env={"TOKEN": "s3cret"})
    flags = ["--set", "n=010", "--device", "-1", "--device", "2", "--repeats", "2"]
    done = cli.runner("compare", "job.yaml", "--dry-run", "--engine", "docker", *flags)

    assert done.code == 0
    assert "$ python train.py 010 0" in done.stdout
    assert "4 runs" in done.stdout
    assert "gpu2" in done.stdout
    assert "s3cret" not in done.stdout
    assert sorted(os.listdir(cli.folder)) == ["job.yaml", "train.py"]


@pytest.mark.real
def test_a_bare_script_runs_without_docker_and_says_how(cli):
    cli.write("train.py", "print('hello from the job')")
    done = cli.runner("compare", "train.py", "--only", "cpu", "--repeats", "1", "--verbose")

    assert done.code == 0
    assert "Using the process engine, since no Docker engine answers" in done.stderr
    assert f"runs {cli.env['VIRTUAL_ENV']}/bin/python" in done.stderr
    assert "hello from the job" in done.stderr
    assert "hello from the job" not in done.stdout
    (results,) = cli.folder.glob("runner-results/train-*")
    assert "<html" in (results / "report.html").read_text()
    assert cli.runner("compare", "train.py", "--engine", "docker").code == 3


def test_a_results_folder_is_never_overwritten(cli):
    cli.job(engine="process")
    cli.write("precious/file", "keep")
    done = cli.runner("compare", "job.yaml", "--out", "precious")

    assert done.code == 2
    assert os.listdir(cli.folder / "precious") == ["file"]


def test_init_writes_a_job_that_loads_and_overwrites_nothing(cli):
    assert cli.runner("init").code == 0
    assert cli.runner("compare", "job.yaml", "--dry-run").code == 0

    (cli.folder / "job.yaml").unlink()
    cli.write("cnn.py", "mine")
    assert cli.runner("init").code == 2
    assert os.listdir(cli.folder) == ["cnn.py"]
    assert "did you mean cnn" in cli.runner("init", "cnm").stderr


@pytest.mark.real
def test_doctor_exits_3_only_if_nothing_could_run(cli):
    usable = cli.runner("doctor")
    assert usable.code == 0
    assert "FAIL  Docker engine" in usable.stdout

    subprocess.run([cli.command[0], "-m", "venv", "--without-pip", cli.root / "bare"], check=True)
    cli.env["VIRTUAL_ENV"] = str(cli.root / "bare")
    unusable = cli.runner("doctor")
    assert unusable.code == 3
    assert "pip install tensorflow" in unusable.stdout


@pytest.mark.parametrize(("minimum", "code"), [("2.6", 0), ("2.7", 4), ("nan", 2)])
def test_min_speedup_gates_an_import(cli, minimum, code):
    done = cli.runner("import", "cpu=394s", "gpu=151s", "--min-speedup", minimum)
    assert done.code == code
    assert ("2.61x" in done.stdout) == (code != 2)


@pytest.mark.real
def test_a_fallback_to_the_cpu_never_passes_the_gate(cli):
    cli.tool("nvidia-smi", "#!/bin/sh\nexit 9\n")
    cli.job(engine="process", targets={"cpu": {}, "gpu": {"device": "auto"}})
    done = cli.compare("--min-speedup", "0.01")
    assert done.code in (3, 4), "3 where the machine has a real card behind the dead driver"


@pytest.mark.real
def test_a_terminal_gets_live_progress(work):
    work.job(command="python train.py 4 0.4", engine="process")
    ours, theirs = pty.openpty()
    env = work.env | {"TERM": "xterm", "COLUMNS": "100"}
    command = [*work.command, "compare", "job.yaml", "--format", "json"]
    with subprocess.Popen(command, cwd=work.folder, env=env, stdout=-1, stderr=theirs) as process:
        report = json.load(process.stdout)
    shown = os.read(ours, 2**16).decode()

    assert report["cases"][0]["targets"]["a"]["status"] == "ok"
    assert any(f"epoch {number}/4 took" in shown for number in (1, 2, 3))
    assert "left" in shown
    assert "\x1b[2K" in shown


def test_python_runs_the_same_job_and_reads_it_again(scripted):
    job = scripted.job(command="python train.py ${n} ${flag}", params={"n": 1, "flag": "x"})
    with scripted.patched():
        report = runner.compare(job, out=scripted.out, params={"n": 4, "flag": True}, repeats=2)

    commands = [request.command for request in scripted.engines["a"].requests]
    assert commands == [("python", "train.py", "4", "true")] * 2
    assert len(report.to_dict()["cases"][0]["targets"]["a"]["runs"]) == 2
    assert runner.load_results(scripted.out).to_dict() == report.to_dict()
    with pytest.raises(runner.JobError):
        runner.compare(job, only="nobody")


@pytest.mark.real
def test_a_closed_pipe_does_not_stop_the_comparison(work):
    work.job(engine="process", repeats=2)
    command = [*work.command, "compare", "job.yaml", "--out", work.out]
    with subprocess.Popen(command, cwd=work.folder, env=work.env, stdout=-1, stderr=-1) as process:
        process.stdout.close()
        process.stderr.close()

    assert process.returncode == 0
    assert len(work.stored_report().runs()) == 2


@pytest.mark.parametrize(
    ("typed", "offered"), [("runner com", "compare"), ("runner compare --qu", "--quick")]
)
def test_the_shell_is_offered_commands_and_flags(cli, typed, offered):
    last = str(len(typed.split()) - 1)
    cli.env |= {"_RUNNER_COMPLETE": "complete_bash", "COMP_WORDS": typed, "COMP_CWORD": last}
    assert cli.runner().stdout.split() == [offered]


@pytest.mark.real
def test_the_reports_slow_imports_are_over_before_anything_is_timed():
    script = (
        "import sys; from runner.comparison import importing_report_libraries\n"
        "slow = {'scipy.special', 'jinja2'}\n"
        "print(len(slow & set(sys.modules)))\n"
        "with importing_report_libraries(): pass\n"
        "print(len(slow & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", script]).split() == [b"0", b"2"]
