"""A real sshd on loopback in front of a second dockerd, behind a link that can be cut."""

import math
import os
import shutil
import socket
import subprocess
import tempfile
import threading
import time
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

from tests.support import needs
from tests.support.daemon import PRIVATE_TMP
from tests.support.workspace import wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


class Link:
    """Relays a loopback port to another, or to a socket's path."""

    def __init__(self, to):
        self._to = to
        self.bytes_a_second = math.inf
        self.bytes_relayed = 0
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self._open = []
        self._is_cut = False
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._is_cut = True
        while self._open:
            with suppress(OSError):
                self._open.pop().shutdown(socket.SHUT_RDWR)

    def restore(self):
        self._is_cut = False

    def close(self):
        self.cut()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self._is_cut:
                    near.close()
                    continue
                near.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                far = self._dial()
                self._open += [near, far]
                for ends in ((near, far), (far, near)):
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _dial(self):
        if isinstance(self._to, str):
            far = socket.socket(socket.AF_UNIX)
            far.connect(self._to)
        else:
            far = socket.create_connection(("127.0.0.1", self._to))
            far.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return far

    def _relay(self, source, sink):
        with suppress(OSError):
            while data := source.recv(2**16):
                sink.sendall(data)
                self.bytes_relayed += len(data)
                time.sleep(len(data) / self.bytes_a_second)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Vm:
    def __init__(self, folder, port, daemon):
        self.folder, self.port, self.daemon = folder, port, daemon
        self.link = Link(port)

    def ssh_lines(self, port=None, trusted=True):
        """Returns what follows `Host NAME` in an ssh configuration."""
        known_hosts = self.folder / ("known_hosts" if trusted else "nobody")
        return (
            f"  HostName 127.0.0.1\n  Port {port or self.link.port}\n  HostKeyAlias vm\n"
            f"  IdentityFile {self.folder}/user\n  UserKnownHostsFile {known_hosts}\n"
            "  KexAlgorithms curve25519-sha256\n"
        )


@contextmanager
def vm(daemon):
    """Starts an sshd with its own boot id and /tmp, which the runner takes for another machine."""
    needs.root()
    sshd = needs.program("sshd")
    folder = Path(tempfile.mkdtemp(prefix="runner-test-", dir="/var/tmp"))
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "known_hosts").write_text(f"vm {(folder / 'host.pub').read_text()}")
    (folder / "boot_id").write_text(f"{uuid.uuid4()}\n")
    (folder / "home").mkdir()
    port = free_port()
    (folder / "config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nPidFile none\nStrictModes no\n"
        f"AuthorizedKeysFile {folder}/user.pub\nPasswordAuthentication no\nUsePAM yes\n"
        f"KbdInteractiveAuthentication no\nSetEnv DOCKER_HOST={daemon.url} HOME={folder}/home\n"
    )
    isolate = (
        f"{PRIVATE_TMP} && mount -t tmpfs tmpfs /run && mkdir /run/sshd && "
        f"mount --bind {folder}/boot_id /proc/sys/kernel/random/boot_id && "
        f"exec {sshd} -D -E {folder}/log -f {folder}/config"
    )
    process = subprocess.Popen(["unshare", "--mount", "sh", "-c", isolate])
    machine = Vm(folder, port, daemon)
    try:
        log = folder / "log"
        wait_until(lambda: log.exists() and "Server listening" in log.read_text(), 20)
        yield machine
    finally:
        machine.link.close()
        process.terminate()
        process.wait()
        shutil.rmtree(folder)


def configure_ssh(work, text):
    """ssh ignores HOME, so the real one is wrapped to read this in place of ~/.ssh/config."""
    config = work.root / "ssh_config"
    config.write_text(text)
    real = shutil.which("ssh", path=os.environ["PATH"])
    work.tool("ssh", f'#!/bin/sh\nexec {real} -F {config} "$@"\n')
    return config
