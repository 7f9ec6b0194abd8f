import psutil
import pytest

from runner.hosts.base import NOT_FOUND, TIMED_OUT, Answer
from runner.hosts.local import run_command
from runner.lifetime import threads

SPEAKS = ["sh", "-c", "echo one; echo; echo ' two ' >&2; printf 'three\\377'; exit 3"]


def test_a_command_gives_its_code_and_both_outputs():
    assert run_command(SPEAKS, 60) == Answer(3, "one\n\nthree\ufffd", " two \n")


def test_lines_of_both_outputs_are_passed_on_in_order():
    lines = []
    answer = run_command(SPEAKS, None, on_line=lines.append)
    assert lines == ["one", " two", "three\ufffd"]
    assert answer == Answer(3, "\n".join(lines), "")


def test_only_the_last_lines_are_kept():
    answer = run_command(["seq", "600"], None, on_line=len)
    assert answer.stdout.split() == [str(number) for number in range(101, 601)]


@pytest.mark.parametrize("on_line", [None, len])
def test_a_missing_program_is_an_answer(on_line):
    answer = run_command(["/no/program"], 60, on_line=on_line)
    assert answer == Answer(NOT_FOUND, "", "/no/program: No such file or directory")


@pytest.mark.parametrize("on_line", [None, len])
def test_a_command_that_hangs_times_out(on_line, monkeypatch):
    monkeypatch.setattr(threads, "_POLL_SECONDS", 0.01)
    answer = run_command(["sleep", "600"], 0.01, on_line=on_line)
    assert answer == Answer(TIMED_OUT, "", "sleep gave no answer in 0.01 s")


def test_an_error_in_on_line_kills_the_command():
    pids = []

    def fail(line):
        pids.append(int(line))
        raise TimeoutError

    with pytest.raises(TimeoutError):
        run_command(["sh", "-c", "echo $$; exec sleep 600"], None, on_line=fail)
    assert not psutil.pid_exists(pids[0])
