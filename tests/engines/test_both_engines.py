"""One suite that the docker and the process engine both pass, through the real command."""

import json
import os
import signal
from types import SimpleNamespace

import psutil
import pytest

from tests.support.workspace import Workspace, containers_of, wait_until

pytestmark = pytest.mark.real

DOCKER = pytest.mark.docker
LOOKS_AROUND = """
    import json, os, socket, runner
    print(json.dumps({
        "who": runner.WHO,
        "files": sorted(set(os.listdir()) - {"__pycache__"}),
        "secrets": [len(os.environ["TOKEN"]), len(os.environ["OTHER"])],
        "cores": len(os.sched_getaffinity(0)),
        "network": [socket.if_nameindex()[0][1], open("/proc/net/route").readlines()[1:]],
        "data": [open("inputs/set/x.txt").read(), open("one.txt").read()],
        "gpus": [os.environ["CUDA_VISIBLE_DEVICES"], os.environ["NVIDIA_VISIBLE_DEVICES"]],
    }))
    open("checkpoint", "x")
    os.remove("runner.py")
    os.mkdir("models")
    open("models/best.bin", "w").write("weights")
    os.symlink("/etc/passwd", "models/link.bin")
"""


def test_a_comparison_times_each_epoch_of_each_run_in_rotated_order(work, engine):
    pauses = {"slow": 0.06, "fast": 0.02}
    targets = {name: {"params": {"pause": pause}} for name, pause in pauses.items()}
    work.job(command="python train.py 3 ${pause}", repeats=2, engine=engine, targets=targets)
    done = work.compare()

    assert done.code == 0
    assert done.case["targets"]["fast"]["engine"] == engine
    assert [run["loss"] for run in done.runs("fast")] == [[1, 1 / 2, 1 / 3]] * 2
    for name, pause in pauses.items():
        for run in done.runs(name):
            assert min(run["epoch_seconds"]) >= pause
            assert sum(run["epoch_seconds"]) < run["wall_seconds"]
    slow, fast = ([s for run in done.runs(name) for s in run["epoch_seconds"]] for name in pauses)
    ratio = done.case["speedups"]["fast"]["steady"]["ratio"]
    assert min(slow) / max(fast) <= ratio <= max(slow) / min(fast)
    order = [run["target"] for run in work.journal("run-started")]
    assert order == ["slow", "fast", "fast", "slow"]
    assert "finished epoch 2" in done.log("slow")
    assert work.stored_report().report == done.report
    assert work.leftovers() == []


@pytest.fixture(scope="module", params=["process", pytest.param("docker", marks=DOCKER)])
def shared(request, tmp_path_factory):
    """One comparison of two runs, with what its second run saw."""
    with Workspace(tmp_path_factory.mktemp("shared")) as work:
        if request.param == "docker":
            request.getfixturevalue("images")
        else:
            work.env["DOCKER_HOST"] = "unix:///no/docker.sock"
        work.env["TOKEN"] = "passed-s3cret"
        work.write("runner.py", "WHO = 'the user'")
        work.write(".gitignore", "secret.txt")
        work.write("secret.txt", "no")
        work.write("../set/x.txt", "from the folder")
        work.write("../one.txt", "from the file")
        work.job(
            LOOKS_AROUND,
            engine=request.param,
            repeats=2,
            env={"TOKEN": None, "OTHER": "written-s3cret"},
            cpus=1,
            network=False,
            data={"inputs/set": "../set", "one.txt": str(work.root / "one.txt")},
            outputs=["models/*", "*.yaml"],
        )
        before = sorted(work.folder.rglob("*"))
        done = work.compare()
        yield SimpleNamespace(work=work, before=before, done=done, saw=json.loads(done.log(run=1)))


def test_each_run_gets_a_fresh_copy_and_the_users_folder_is_untouched(shared):
    copied = {".gitignore", "job.yaml", "runner.py", "train.py"}
    assert shared.saw["who"] == "the user"
    assert set(shared.saw["files"]) == copied | {"inputs", "one.txt"}
    assert sorted(shared.work.folder.rglob("*")) == shared.before
    assert "no-epochs" in shared.done.findings


def test_env_reaches_the_job_and_its_values_are_never_stored_or_shown(shared):
    assert shared.saw["secrets"] == [13, 14]
    stored = b"".join(path.read_bytes() for path in shared.work.out.rglob("*") if path.is_file())
    assert b"TOKEN" in stored
    assert "s3cret" not in stored.decode() + shared.done.stdout + shared.done.stderr


def test_limits_and_data_apply(shared):
    assert (shared.saw["cores"], shared.saw["network"]) == (1, ["lo", []])
    assert shared.saw["data"] == ["from the folder", "from the file"]
    assert shared.saw["gpus"] == ["-1", "void"]


def test_outputs_come_back_without_links_or_the_job_file(shared):
    kept = [
        {str(p.relative_to(outputs)): p.read_text() for p in outputs.rglob("*") if p.is_file()}
        for outputs in shared.work.out.glob("runs/*/outputs")
    ]
    assert kept == [{"models/best.bin": "weights"}] * 2


def test_each_kind_of_failure_gets_its_status_and_the_other_targets_go_on(work, engine):
    script = """
        import sys, time, runner_probe
        for _ in runner_probe.epochs(range(1)):
            print("last words")
        if sys.argv[1] == "crash":
            sys.exit(7)
        if sys.argv[1] == "grow":
            hoard = [(time.sleep(0.01), b"x" * 2**24) for _ in range(60)]
            time.sleep(600)
    """
    targets = {name: {"params": {"how": name}} for name in ("crash", "fine", "grow")}
    work.job(
        script,
        command="python train.py ${how}",
        memory="100m",
        targets=targets,
        engine=engine,
    )
    done = work.compare()

    assert done.code == 1
    assert [done.status(name) for name in targets] == ["failed", "ok", "out-of-memory"]
    assert done.case["speedups"] == {}
    last_lines = [ended.get("last_lines") or [] for ended in work.journal("run-ended")]
    assert last_lines == [["last words"], [], ["last words"]]


def test_a_job_that_hangs_times_out_and_the_other_targets_go_on(work, engine):
    work.write("hang.sh", "echo last words; sleep 600")
    work.job(command="sh hang.sh", timeout="1s", engine=engine, targets={"a": {}, "b": {}})
    done = work.compare()

    assert (done.code, done.status("a"), done.status("b")) == (1, "timeout", "timeout")
    assert work.journal("run-ended")[0]["last_lines"] == ["last words"]


def test_a_missing_module_is_not_repeated_and_gets_its_remedy(work, engine):
    work.job("import cv2", repeats=3, engine=engine)
    done = work.runner("compare", "job.yaml", "--out", work.out)

    assert done.code == 1
    assert len(work.journal("run-started")) == 1
    assert "requirements: [opencv-python-headless]" in done.stdout


def test_a_run_that_downloads_is_set_aside_and_the_download_is_kept(work, engine):
    script = f"""
        import os
        home = os.environ.get("KERAS_HOME", os.path.expanduser("~/.keras"))
        path = os.path.join(home, "datasets", "test-{os.getpid()}.npz")
        if os.path.exists(path):
            print("cached")
            os.remove(path)
        else:
            os.makedirs(os.path.dirname(path), exist_ok=True)
            open(path, "w").write("data")
    """
    work.job(script, engine=engine)
    done = work.compare()

    assert ["set_aside" in ended for ended in work.journal("run-ended")] == [True, False]
    assert len(done.runs()) == 1
    assert done.log() == "cached\n"


@pytest.mark.parametrize(
    ("engine", "number"),
    [
        ("process", signal.SIGINT),
        ("process", signal.SIGTERM),
        pytest.param("docker", signal.SIGTERM, marks=DOCKER),
    ],
)
def test_a_signal_stops_the_job_and_keeps_the_finished_runs(work, engine, number, request):
    hang = {"command": f"python train.py 6000 0.1 marker-{os.getpid()}"}
    work.job(engine=engine, targets={"a": {}, "b": hang})
    started = work.start_comparing()
    wait_until(lambda: work.epochs_stored() > 4)
    started.process.send_signal(number)
    done = started.finish()

    assert done.code == 130
    assert (done.status("a"), done.status("b")) == ("ok", "interrupted")
    assert work.leftovers() == []
    commands = (" ".join(p.info["cmdline"] or ()) for p in psutil.process_iter(["cmdline"]))
    assert not any(f"marker-{os.getpid()}" in command for command in commands)
    if engine == "docker":
        client = request.getfixturevalue("images").engine.client
        assert containers_of(client, started.process) == []


def test_output_that_looks_like_events_or_is_huge_and_binary_harms_nothing(work, engine):
    forged = json.dumps({"seq": 1, "type": "epoch", "seconds": 99})
    script = f"""
        import os, sys, runner_probe
        print({forged!r})
        block = os.urandom(2**20)
        for _ in runner_probe.epochs(range(2)):
            for _ in range(150):
                sys.stdout.buffer.write(block)
        print("the very end")
    """
    work.job(script, engine=engine)
    started = work.start_comparing()
    watched, peak = psutil.Process(started.process.pid), [0]
    wait_until(lambda: peak.append(watched.memory_info().rss) or started.process.poll() is not None)
    done = started.finish()

    assert len(done.runs()[0]["epoch_seconds"]) == 2
    assert max(peak) < 200e6
    with open(done.runs()[0]["log"], "rb") as file:
        log = file.read()
    assert len(log) < 100e6
    assert log.startswith(forged.encode())
    assert log.endswith(b"the very end\n")


def test_reported_epochs_agree_with_the_scripts_own_callback(work, engine):
    script = """
        import json, time, keras, numpy as np

        class Timer(keras.callbacks.Callback):
            marks = [time.perf_counter()]
            def on_epoch_begin(self, epoch, logs=None):
                self.marks.append(time.perf_counter())
            def on_epoch_end(self, epoch, logs=None):
                self.marks.append(time.perf_counter())

        model = keras.Sequential([keras.layers.Dense(32), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
        x, y = np.random.rand(2000, 8), np.random.rand(2000)
        model.fit(x, y, epochs=3, validation_split=0.2, callbacks=[Timer()], verbose=0)
        print(json.dumps([*Timer.marks, time.perf_counter()]))
    """
    work.job(script, engine=engine, device="auto")
    done = work.compare()

    marks = json.loads(done.log().splitlines()[-1])
    reported = done.runs()[0]["epoch_seconds"]
    assert len(reported) == 3
    for epoch, seconds in enumerate(reported):
        previous_end, begin, end, next_begin = marks[2 * epoch : 2 * epoch + 4]
        assert end - begin <= seconds <= next_begin - previous_end
    if "no NVIDIA" in done.stderr:
        assert done.case["targets"]["a"]["device"]["used"] == "cpu"
        assert "gpu-fallback" in done.findings
        assert "device-runner-gpu" not in done.stderr
