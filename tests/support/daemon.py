"""A second, real dockerd. It has no network, and stands for another machine or a GPU VM.

It finds a stand-in for NVIDIA's hook, which grants any GPU and writes down what was asked for.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

from runner.errors import NotReadyError
from runner.hosts.docker_client import Endpoint, connect
from tests.support import needs
from tests.support.workspace import wait_until

_HOOK = """#!{python}
import json, sys
state = json.load(sys.stdin)
config = json.load(open(state["bundle"] + "/config.json"))
with open("{folder}/granted", "a") as granted:
    print(json.dumps(config["process"]["env"]), file=granted)
"""
# With its own /tmp it cannot see the test's files, as another machine could not.
PRIVATE_TMP = "mount -t tmpfs tmpfs /tmp"


class Daemon:
    def __init__(self, folder, storage_driver, hook):
        self.folder = folder
        self.url = f"unix://{folder}/docker.sock"
        self.base = None
        self._storage_driver = storage_driver
        (folder / "config.json").write_text("{}")
        if hook:
            path = folder / "nvidia-container-runtime-hook"
            path.write_text(_HOOK.format(python=os.path.realpath(sys.executable), folder=folder))
            path.chmod(0o755)

    def start(self):
        folder = self.folder
        dockerd = [
            needs.program("dockerd"),
            *("--config-file", folder / "config.json", "--host", self.url),
            *("--data-root", folder / "data", "--exec-root", folder / "exec"),
            *("--pidfile", folder / "pid", "--storage-driver", self._storage_driver),
            *(
                "--containerd-namespace",
                folder.name.replace("_", "x"),
                "--bridge=none",
                "--iptables=false",
            ),
        ]
        # Its own /run hides the system's containerd, which lives in another mount namespace.
        isolate = f'{PRIVATE_TMP} && mount -t tmpfs tmpfs /run && exec "$@"'
        with (folder / "log").open("a") as log:
            self._process = subprocess.Popen(
                ["unshare", "--net", "--mount", "sh", "-c", isolate, "sh", *dockerd],
                env={**os.environ, "PATH": f"{folder}:{os.environ['PATH']}:/usr/sbin"},
                stdout=log,
                stderr=log,
            )
        self.client = wait_until(self._answering)

    def stop(self):
        self._process.terminate()
        self._process.wait()

    def granted(self):
        """The environment of each container that was given a GPU since the last call."""
        path = self.folder / "granted"
        lines = path.read_text().splitlines() if path.exists() else []
        path.unlink(missing_ok=True)
        return [dict(pair.split("=", 1) for pair in json.loads(line)) for line in lines]

    def _answering(self):
        assert self._process.poll() is None, (self.folder / "log").read_text()
        try:
            return connect(Endpoint(self.url))
        except NotReadyError:
            return None


@contextmanager
def second_daemon(images, hook=True):
    needs.root()
    folder = Path(tempfile.mkdtemp(prefix="runner-test-", dir="/var/tmp"))
    driver = images.engine.info["Driver"]
    daemon = Daemon(folder, "overlay2" if driver == "overlayfs" else driver, hook)
    daemon.start()
    try:
        daemon.base = images.base.name
        list(daemon.client.load_image(images.engine.client.get_image(daemon.base)))
        yield daemon
    finally:
        daemon.stop()
        shutil.rmtree(folder)
