import os

import pytest

from runner.hosts.base import Answer
from runner.hosts.sky import command
from runner.lifetime import threads
from tests.support.sky import install


@pytest.fixture
def sky_program(tmp_path, monkeypatch):
    """The stand-in as a program on PATH."""
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("SKYPILOT_GLOBAL_CONFIG", str(tmp_path / "config.yaml"))
    monkeypatch.setattr(threads, "_POLL_SECONDS", 0.01)
    monkeypatch.chdir(tmp_path)
    return install(tmp_path / "bin", ssh_config=tmp_path / "ssh", hosts={"T4": "Port 2222"})


@pytest.fixture
def sky(sky_program, monkeypatch):
    """The same stand-in, called without starting a process."""

    def run_command(argv, _timeout_seconds, _env, on_line):
        code, lines = sky_program.run_in_process(argv[1:])
        for line in lines:
            on_line(line)
        assert code is not None, "the runner waited for a launch that never ends"
        return Answer(code, "\n".join(lines), "")

    monkeypatch.setattr(command, "run_command", run_command)
    return sky_program
