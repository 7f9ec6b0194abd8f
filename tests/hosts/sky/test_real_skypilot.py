"""Drives the real `sky` and its server, in namespaces with no network, against a made-up cloud.

So SkyPilot's own parsers take every argument list and task, and its own code prints what we read.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from runner.errors import NotReadyError, UsageError
from runner.hosts.sky import Quote, VmNotEndedError, end_vm, quote, rental, rented
from runner.hosts.sky.command import launch_arguments
from runner.job import Cloud
from runner.resources import cache_dir

pytestmark = pytest.mark.images

VERSION = "0.14.1"
ENVIRONMENT = Path.home() / ".cache/runner-tests" / f"skypilot-{VERSION}"
HOME_FILES = {
    ".sky/config.yaml": "allowed_clouds: [lambda]",
    ".sky/catalogs/v8/lambda/vms.csv": """\
InstanceType,AcceleratorName,AcceleratorCount,vCPUs,MemoryGiB,Price,Region,GpuInfo,SpotPrice
gpu_1x_a10,A10,1,30,200,0.534,us-east-1,,
gpu_1x_a10,A10,1,30,200,0.9,us-west-1,,
gpu_1x_a100,A100,1,30,200,1.2,us-west-1,,
cpu_8x,,,8,32,0.204,us-east-1,,
""",
    ".sky/catalogs/v8/common/accelerators.csv": """\
AcceleratorName,Clouds
A10,['Lambda']
A100,['Lambda']
""",
    ".sky/catalogs/v8/common/metadata.csv": "GPU,MemoryGB,Manufacturer\nA10,24,NVIDIA",
}
A10 = Quote(Cloud({"accelerators": "A10"}, 1), "Lambda us-east-1 gpu_1x_a10 A10:1", 0.53)
PARSE_TASK = """
import json, sys, jsonschema, sky, yaml
config = yaml.safe_load(open(sys.argv[1]))
jsonschema.validate(config, sky.utils.schemas.get_task_schema())
jsonschema.validate(config["resources"], sky.utils.schemas.get_resources_schema())
timers = [each.autostop_config for each in sky.Task.from_yaml_config(config).resources]
print(json.dumps([[timer.idle_minutes, timer.down, timer.wait_for.value] for timer in timers]))
"""


def write(path, text=""):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def wait_for(found):
    deadline = time.monotonic() + 90
    while not (value := found()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return value


@pytest.fixture(scope="module")
def sandbox(tmp_path_factory):
    """A home folder whose bin/sky and bin/python run in the namespaces."""
    as_root = os.geteuid() == 0
    unshare = ["unshare", *([] if as_root else ["--map-root-user"]), "-n", "--pid", "--mount-proc"]
    unshare += ["--kill-child", "sh", "-c", "ip link set lo up && echo up && exec sleep infinity"]
    if not (ENVIRONMENT / "bin/sky").exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENT], check=True)
        subprocess.run([ENVIRONMENT / "bin/pip", "install", f"skypilot=={VERSION}"], check=True)
    home = tmp_path_factory.mktemp("home")
    for name, text in HOME_FILES.items():
        write(home / name, text)
    # SkyPilot insists on rsync, which it would use only on a VM that had booted.
    (home / "rsync").symlink_to(shutil.which("true"))
    with subprocess.Popen(unshare, stdout=subprocess.PIPE) as holder:
        try:
            assert holder.stdout.readline() == b"up\n", "this needs `unshare -n` and `ip`"
            (first,) = psutil.Process(holder.pid).children()
            enter = ["nsenter", "-t", str(first.pid), "-n", "-p", "-m", "-w"]
            enter += [] if as_root else ["-U", "--preserve-credentials"]
            enter += [
                "env",
                "-i",
                f"HOME={home}",
                f"PATH=/usr/bin:/bin:{home}",
                "PYTHONUNBUFFERED=1",
            ]
            enter += ["SKYPILOT_DISABLE_USAGE_COLLECTION=1", "AWS_EC2_METADATA_DISABLED=true"]
            enter += [f"PYTHONPATH={Path(__file__).with_name('offline')}"]
            for name in ("sky", "python"):
                command = shlex.join([*enter, str(ENVIRONMENT / "bin" / name)])
                write(home / "bin" / name, f'#!/bin/sh\nexec {command} "$@"\n')
                (home / "bin" / name).chmod(0o755)
            yield home
        finally:
            holder.kill()  # And with it all in its namespace, SkyPilot's server too.


@pytest.fixture
def home(sandbox, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", f"{sandbox / 'bin'}{os.pathsep}{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("SKYPILOT_GLOBAL_CONFIG", str(sandbox / ".sky/config.yaml"))
    for name in ("vms", "capacity"):
        shutil.rmtree(sandbox / name, ignore_errors=True)
        (sandbox / name).mkdir()
    return sandbox


def assert_nothing_is_left(home):
    def listed(*command):
        return subprocess.check_output([home / "bin/sky", *command, "--output", "json"], text=True)

    assert list((home / "vms").iterdir()) == []
    assert list(cache_dir().glob("vms/*")) == []
    assert "sky.launch" not in listed("api", "status")
    assert "runner-" not in listed("status")


def interrupt_a_launch(home):
    def interrupt_once_billing(line):
        if "Launching on" in line:
            wait_for(lambda: list((home / "vms").iterdir()))
            raise KeyboardInterrupt

    write(home / "capacity/us-east-1")
    with rented(A10, interrupt_once_billing):
        pytest.fail("the VM never boots")


def test_every_choice_in_the_task_gets_the_timer(home):
    cloud = Cloud({"any_of": [{"cpus": 4}, {"cpus": 8}], "max_hourly_cost": 0.535}, 1.5)
    with launch_arguments("runner-1", cloud) as arguments:
        parsed = subprocess.check_output([home / "bin/python", "-c", PARSE_TASK, arguments[-1]])
    assert json.loads(parsed) == [[90, True, "none"]] * 2


@pytest.mark.parametrize(
    ("resources", "description", "price"),
    [
        ({"accelerators": ["A100", "A10"]}, "Lambda us-west-1 gpu_1x_a100 A100:1", 1.2),
        ({"accelerators": "A10", "max_hourly_cost": A10.max_per_hour}, A10.description, 0.53),
        ({"infra": "lambda", "cpus": "8+"}, "Lambda us-east-1 cpu_8x", 0.2),
    ],
)
def test_a_quote_is_read_from_skypilots_table(home, resources, description, price):
    cloud = Cloud(resources, 1)
    assert quote(cloud) == Quote(cloud, description, price)


@pytest.mark.parametrize(
    ("resources", "error", "said"),
    [
        ({"acelerators": "A10"}, UsageError, "did you mean 'accelerators'"),
        ({"infra": "lambda/nowhere"}, UsageError, "Invalid region"),
        ({"accelerators": "A10:8"}, NotReadyError, "does not contain any instances"),
        ({"infra": "azure"}, NotReadyError, "not enabled"),
    ],
)
def test_a_refusal_is_of_the_right_kind(home, resources, error, said):
    with pytest.raises(error, match=said):
        quote(Cloud(resources, 1))


@pytest.mark.parametrize(
    ("resources", "said"),
    [
        ({"infra": "lambda/us-east-1"}, "could not start .*Failed to provision"),
        ({}, r"next offer is Lambda us-west-1 .* at \$0.90"),
    ],
)
def test_without_capacity_at_the_quoted_price_nothing_is_left(home, resources, said):
    write(home / "capacity/us-west-1")
    offer = Quote(Cloud({"accelerators": "A10", **resources}, 1), A10.description, 0.53)
    with pytest.raises(NotReadyError, match=said), rented(offer, print):
        pass
    assert_nothing_is_left(home)


def test_an_interrupted_launch_is_cancelled_and_its_vm_ended(home):
    with pytest.raises(KeyboardInterrupt):
        interrupt_a_launch(home)
    assert_nothing_is_left(home)


def test_a_down_that_fails_is_noticed_and_can_be_made_good(home, monkeypatch):
    monkeypatch.setattr(rental, "_RETRY_SECONDS", ())
    write(home / "outage")
    with pytest.raises(VmNotEndedError, match="service-unavailable"):
        interrupt_a_launch(home)
    (home / "outage").unlink()
    (record,) = cache_dir().glob("vms/*")
    end_vm(record.stem)
    assert_nothing_is_left(home)
