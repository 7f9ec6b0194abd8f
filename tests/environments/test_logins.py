"""What the real Docker SDK sends to an engine, here a loopback server, and reads from it."""

import base64
import http.server
import json
import os
import threading
from urllib.parse import unquote

import pytest

from runner.engines.docker import DockerEngine
from runner.environments.image_store import Image, ImageStore, Recipe
from runner.environments.logins import base_images
from runner.errors import NotReadyError
from runner.hosts.docker_client import Endpoint
from runner.hosts.local import LocalHost
from runner.observer import Observer

HUB = "https://index.docker.io/v1/"
PARENT = Image("parent", "sha256:abc", "amd64")


class Listener(Observer):
    def __init__(self):
        self.lines, self.warnings = [], []

    def building(self, line):
        self.lines.append(line)

    def warn(self, text):
        self.warnings.append(text)


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        known = "/images/" not in self.path or self.server.sent or PARENT.id in unquote(self.path)
        found = {"ApiVersion": "1.52", "Id": "sha256:1", "Architecture": "amd64"}
        body = json.dumps(found if known else {"message": "No such image"})
        self.send_response(200 if known else 404)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body.encode())

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        header = self.headers["X-Registry-Config"] or self.headers["X-Registry-Auth"]
        self.server.sent.append(json.loads(base64.urlsafe_b64decode(header)) if header else {})
        self.send_response(200)
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in [*(json.dumps(each) + "\r\n" for each in self.server.messages), ""]:
            self.wfile.write(f"{len(chunk):x}\r\n{chunk}\r\n".encode())


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        listening.sent, listening.messages, listening.listener = [], [], Listener()
        threading.Thread(target=listening.serve_forever, args=(0.01,), daemon=True).start()
        yield listening
        listening.shutdown()


@pytest.fixture
def store(server, tmp_path):
    def connect(helper=None, **config):
        (tmp_path / "config.json").write_text(json.dumps(config))
        if helper:
            (tmp_path / "docker-credential-mine").write_text(f"#!/bin/sh\n{helper}\n")
            (tmp_path / "docker-credential-mine").chmod(0o755)
        host = LocalHost(Endpoint(f"tcp://127.0.0.1:{server.server_port}"))
        return ImageStore(DockerEngine(host, server.listener), server.listener)

    return connect


def logins(*registries):
    return {name: {"auth": base64.b64encode(f"me:{name}".encode()).decode()} for name in registries}


def recipe(dockerfile):
    return Recipe("device-runner-derived", PARENT, {"Dockerfile": dockerfile.encode()})


@pytest.mark.parametrize(
    ("dockerfile", "needed"),
    [
        ("ARG BASE_IMAGE\nFROM ${BASE_IMAGE}", []),
        ("FROM a.invalid/base", ["a.invalid"]),
        ("FROM python:3\nCOPY --from=b.invalid:5000/tool /t /t", [HUB, "b.invalid:5000"]),
        ("FROM public.invalid/base", []),
    ],
)
def test_a_build_sends_only_the_logins_of_the_bases_that_it_lacks(
    server, store, dockerfile, needed
):
    store(auths=logins(HUB, "a.invalid", "b.invalid:5000")).build(recipe(dockerfile))
    (sent,) = server.sent
    assert {name: login["password"] for name, login in sent.items()} == {n: n for n in needed}


@pytest.mark.parametrize(("image", "asked"), [("a.invalid/x:1", "a.invalid"), ("python:3", HUB)])
def test_a_pull_asks_the_helper_for_its_own_registry(server, store, image, asked):
    helper = """printf '{"Username": "me", "Secret": "%s"}' "$(cat)" """
    store(helper, credsStore="mine", auths=logins("b.invalid")).get(image)
    assert server.sent == [{"ServerAddress": asked, "Username": "me", "Password": asked}]


@pytest.mark.parametrize(
    ("helper", "reason"),
    [
        (None, "not installed"),
        ("echo the keyring is locked; exit 1", "the keyring is locked"),
        ("echo hello", "its answer is no login"),
        ("echo {}", "its answer is no login"),
    ],
)
def test_a_broken_helper_is_named_and_stops_only_what_needs_a_login(server, store, helper, reason):
    images = store(helper, credsStore="mine")
    images.build(recipe("ARG BASE_IMAGE\nFROM $BASE_IMAGE"))
    assert server.listener.warnings == []

    server.sent.clear()
    assert images.get("a.invalid/public").name == "a.invalid/public"
    assert reason in server.listener.warnings[0]

    server.sent.clear()
    server.messages = [{"errorDetail": {"message": "pull access denied"}}]
    with pytest.raises(NotReadyError, match=f"(?s)denied.*docker-credential-mine.*{reason}"):
        images.get("a.invalid/private")


def test_a_damaged_login_is_not_taken_for_a_dead_engine(store):
    with pytest.raises(NotReadyError, match=r"login in .*config.json is damaged"):
        store(auths={"a.invalid": {"auth": "abc"}})


@pytest.mark.parametrize(
    ("progress", "failure"),
    [
        ({"progress": "[=>  ]"}, {"error": "it broke"}),
        ({"progressDetail": {"current": 1, "total": 9}}, {"errorDetail": {"message": "it broke"}}),
    ],
)
def test_old_and_new_engines_messages_are_read_alike(server, store, progress, failure):
    server.messages = [
        {"id": "1a", "status": "Downloading", **progress},
        {"id": "1a", "status": "Pull complete", "progressDetail": {}},
        failure,
    ]
    with pytest.raises(NotReadyError) as raised:
        store().get("a.invalid/x")
    assert raised.value.cause == "Docker could not pull a.invalid/x: 1a Pull complete\nit broke"
    assert server.listener.lines == ["1a Pull complete"]


def test_a_dockerfiles_bases_are_told_from_its_stages():
    dockerfile = """
        ARG REGISTRY="a.invalid" TAG=1
        # FROM commented.invalid/out
        from --platform=linux/amd64 \\
            ${REGISTRY}/tools:$TAG AS Tools
        ARG REGISTRY=only.the.stages
        FROM tools
        FROM scratch
        FROM ${UNSET:-python}:3 AS python
        COPY --from=0 /a /a
        COPY --chown=1 --from=b.invalid/uv /uv /uv
    """
    found = base_images(dockerfile, {"TAG": "2"})
    assert found == ["a.invalid/tools:2", "python:3", "b.invalid/uv"]
