import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from tests.probe.harness import ask, finish, run, start

pytestmark = pytest.mark.real

DAEMON = """
    import os, signal, sys, time
    if os.fork() == 0:
        os.setsid()
        if os.fork() == 0:
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            with open("pid.tmp", "w") as file:
                file.write(str(os.getpid()))
            os.rename("pid.tmp", "pid")
            time.sleep(100)
        os._exit(0)
    while not os.path.exists("pid"):
        time.sleep(0.01)
    time.sleep(float(sys.argv[1]))
"""
# The supervisor then has no tick: only the job's exit wakes it, and 0.2 s late.
WAKES_LATE = """
import os, select, time
def late(readers, writers, errors, timeout, select=select.select):
    open(os.path.dirname(__file__) + "/work/asleep", "w").close()
    ready = select(readers, writers, errors)
    time.sleep(0.2)
    return ready
select.select = late
"""


def daemon_of(folder):
    path, deadline = folder / "work" / "pid", time.monotonic() + 60
    while not path.exists():
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return Path("/proc", path.read_text())


def test_it_relays_both_streams_and_the_exit_code(tmp_path):
    script = "import sys; print('out'); print('err', file=sys.stderr); sys.exit(3)"
    result = run(tmp_path, script)
    assert (result.output, result.exit.code, result.exit.stopped) == ("out\nerr\n", 3, None)


def test_a_signal_is_a_negative_code_and_loses_no_output(tmp_path):
    result = run(tmp_path, "import os; print('before', end=''); os.kill(os.getpid(), 9)")
    assert (result.output, result.exit.code) == ("before", -9)


def test_stdin_is_empty(tmp_path):
    assert run(tmp_path, command=["readlink", "/proc/self/fd/0"]).output == "/dev/null\n"


def test_wall_time_ends_at_the_jobs_exit_and_not_when_the_supervisor_wakes(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(WAKES_LATE)
    job = "until [ -e asleep ]; do sleep 0.01; done; sleep 0.12"
    ended = run(tmp_path, command=["sh", "-c", job], env={"PYTHONPATH": tmp_path}).exit
    assert 0.12 <= ended.wall_seconds <= ended.t - 0.2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"command": ["no-such-program"]}, "command not found"),
        ({"command": ["train.py"]}, "write ./train.py"),
        ({"command": ["./train.py"]}, "Permission denied"),
        ({"cpus": [9999]}, "9999"),
        ({"epoch_pattern": "("}, "epoch_pattern"),
    ],
)
def test_what_cannot_start_says_why(tmp_path, options, cause):
    result = run(tmp_path, "", **options)
    assert (result.exit.code, result.exit.wall_seconds) == (127, None)
    assert cause in result.output


def test_a_daemon_does_not_outlive_the_job(tmp_path):
    run(tmp_path, DAEMON, args=["0"]).ok()
    assert not daemon_of(tmp_path).exists()


def test_a_timeout_kills_a_job_that_ignores_sigterm(tmp_path):
    result = run(tmp_path, command=["sh", "-c", "trap '' TERM; sleep 100"], timeout_seconds=0.5)
    assert (result.exit.stopped, result.exit.code) == ("timeout", -9)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_tree_and_still_reports(tmp_path, number):
    process = start(tmp_path, DAEMON, args=["100"])
    daemon = daemon_of(tmp_path)
    process.send_signal(number)
    result = finish(tmp_path, process)
    assert result.exit.stopped == "interrupted"
    assert result.one("usage").cpu_seconds > 0
    assert not daemon.exists()


def test_the_job_ends_with_the_parent(tmp_path):
    with subprocess.Popen(["sleep", "100"]) as parent:
        process = start(tmp_path, DAEMON, args=["100"], parent_pid=parent.pid)
        daemon_of(tmp_path)
        parent.kill()
        assert finish(tmp_path, process).exit.stopped == "interrupted"


def test_a_huge_binary_output_keeps_its_head_and_tail_in_flat_memory(tmp_path):
    script = """
        import os, sys
        sys.stdout.buffer.write(b"head")
        for _ in range(300):
            sys.stdout.buffer.write(bytes(range(256)) * 4096)
        status = open(f"/proc/{os.getppid()}/status").read()
        print("tail", status.split("VmHWM:")[1].split()[0])
    """
    raw = run(tmp_path, script).raw
    assert raw.startswith(b"head\x00\x01")
    assert b"bytes of output left out" in raw
    assert len(raw) < 6 << 20
    assert int(raw.rpartition(b"tail")[2]) < 60_000


def test_the_supervisor_does_not_wake_for_each_line(tmp_path):
    script = """
        import os, time
        def wakes():
            status = open(f"/proc/{os.getppid()}/status").read()
            return int(status.split("voluntary_ctxt_switches:")[1].split()[0])
        before, begun = wakes(), time.monotonic()
        for _ in range(500):
            print("step")
            time.sleep(0.001)
        print((wakes() - before) / (time.monotonic() - begun))
    """
    assert float(run(tmp_path, script).ok().output.split()[-1]) < 100


def test_the_job_is_pinned(tmp_path):
    core = max(os.sched_getaffinity(0))
    result = run(tmp_path, "import os; print(os.sched_getaffinity(0))", cpus=[core])
    assert result.output == f"{{{core}}}\n"


def test_too_much_memory_ends_the_job(tmp_path):
    script = "import time; held = b'x' * 200_000_000; time.sleep(100)"
    assert run(tmp_path, script, memory_bytes=100_000_000).exit.stopped == "out-of-memory"


def test_pages_that_workers_share_count_once(tmp_path):
    script = """
        import os, time
        held = b"x" * 100_000_000
        os.fork(), os.fork()
        time.sleep(0.7)
    """
    usage = run(tmp_path, script, memory_bytes=200_000_000).ok().one("usage")
    assert 100e6 < usage.peak_memory_bytes < 200e6


def test_usage_covers_children_and_names_other_load(tmp_path):
    core = max(os.sched_getaffinity(0))
    spin = "import time\nwhile time.process_time() < {}: pass"
    script = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {spin.format(0.5)!r}])"
    with subprocess.Popen([sys.executable, "-c", spin.format(100)]) as rival:
        os.sched_setaffinity(rival.pid, [core])
        usage = run(tmp_path, script, cpus=[core]).ok().one("usage")
        rival.kill()
    assert 0.5 <= usage.cpu_seconds < 1
    assert usage.other_cpu_seconds > 0.1
    assert usage.gpu is None


def test_an_isolated_job_has_only_loopback(tmp_path):
    if not ask(tmp_path, "facts")["can_isolate_network"]:
        pytest.skip("no network namespaces here")
    script = """
        import socket
        server = socket.create_server(("127.0.0.1", 0))
        socket.create_connection(server.getsockname())
        print(open("/proc/net/route").read().splitlines()[1:])
    """
    assert run(tmp_path, script, isolate_network=True).ok().output == "[]\n"
