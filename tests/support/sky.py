"""A stand-in for SkyPilot's `sky` command, which rents nothing.

It prints what SkyPilot 0.14.1 prints, and has its traps: a launch outlives its client, and
`sky down` exits 0 when it fails. This file is also the program, so it imports nothing of ours.
"""

import fcntl
import io
import json
import os
import shlex
import sys
import time
from contextlib import contextmanager, redirect_stdout
from pathlib import Path

DEFAULT_PRICE = 0.526
_KEYS = {
    *("accelerators", "any_of", "autostop", "cpus", "disk_size", "disk_tier", "image_id", "infra"),
    *("instance_type", "labels", "max_hourly_cost", "memory", "ordered", "ports", "use_spot"),
}


def install(folder, *, ssh_config=None, hosts=None, prices=None, unavailable=()):
    """Writes `folder/sky`. The last three go by the task's `accelerators`, "" for none."""
    folder.mkdir(parents=True, exist_ok=True)
    sky = StandInSky(folder)
    sky.set(
        ssh_config=ssh_config and str(ssh_config),
        hosts=dict(hosts or {}),
        prices=dict(prices or {}),
        unavailable=list(unavailable),
        calls=[],
        tasks=[],
        running=[],
        launching=[],
    )
    program = shlex.join([sys.executable, "-I", __file__, str(folder.resolve())])
    (folder / "sky").write_text(f'#!/bin/sh\nexec {program} "$@"\n')
    (folder / "sky").chmod(0o755)
    return sky


class StandInSky:
    def __init__(self, folder):
        self.folder = folder

    def calls(self):
        return self.get("calls")

    def running(self):
        """Launched and not ended. That includes a launch that goes on without its client."""
        return self.get("running") + self.get("launching")

    def tasks(self):
        """Returns the tasks of dry runs and launches alike, in order."""
        return self.get("tasks")

    def get(self, key):
        with self.state() as state:
            return state.get(key)

    def set(self, **settings):
        """Beside `install`'s arguments, these faults:

        failover: the price in a second region, which a launch moves to
        stall: a launch never ends, and only `sky api cancel` stops it
        failing_downs: how many times `sky down` fails
        replies: {first argument: [output, exit status]}, in place of the usual
        """
        with self.state() as state:
            state.update(settings)

    def run_in_process(self, arguments):
        """Returns the exit code and the lines of one command. The code is None if it stalls."""
        code = 0
        with redirect_stdout(io.StringIO()) as output:
            try:
                _main(self.folder, *arguments)
            except _Stalled:
                code = None
            except SystemExit as ended:
                code = ended.code
                if isinstance(code, str):
                    print(code)
                    code = 1
        return code, output.getvalue().splitlines()

    @contextmanager
    def state(self):
        path = self.folder / "sky.json"
        with (self.folder / "sky.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            state = json.loads(path.read_text()) if path.exists() else {}
            yield state
            path.with_suffix(".new").write_text(json.dumps(state))
            path.with_suffix(".new").replace(path)


def table(infra, accelerators, price):
    gpus = accelerators + ("" if ":" in accelerators else ":1") if accelerators else "-"
    instance = "g4dn.xlarge" if accelerators else "m6i.xlarge"
    rows = [
        ["INFRA", "INSTANCE", "vCPUs", "Mem(GB)", "GPUS", "COST ($)", "CHOSEN"],
        [infra, instance, "4", "16", gpus, f"{price:.2f}", "\x1b[32m   ✔\x1b[0m"],
        ["GCP (us-central1-a)", "n1-highmem-4", "4", "26", gpus, f"{price + 1:.2f}", ""],
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    head, *body = [" " + "   ".join(map(str.ljust, row, widths)) for row in rows]
    rule = "-" * len(head)
    return "\n".join(["Considered resources (1 node):", rule, head, rule, *body, rule])


class _Stalled(Exception):
    pass


def _launch(sky, arguments):
    import yaml  # Here, since it would double the time of every other command.

    name = arguments[arguments.index("--cluster") + 1]
    task = yaml.safe_load(Path(next(a for a in arguments if a.endswith(".yaml"))).read_text())
    with sky.state() as state:
        state["tasks"].append(task)
    for key in task["resources"].keys() - _KEYS:
        sys.exit(
            "sky.exceptions.InvalidSkyPilotConfigError: Invalid resources YAML: "
            f"Found unsupported field {key!r}."
        )
    kind = str(task["resources"].get("accelerators") or "")
    print(f"Running on cluster: {name}")
    print(table("AWS (us-east-1)", kind, state["prices"].get(kind, DEFAULT_PRICE)))
    if "--dryrun" in arguments:
        print("Dryrun finished.")
    elif kind in state["unavailable"]:
        sys.exit(
            "sky.exceptions.ResourcesUnavailableError: Failed to provision all possible "
            "launchable resources. Relax the task's resource requirements."
        )
    else:
        _provision(sky, name, kind)


def _provision(sky, name, kind):
    with sky.state() as state:
        state["launching" if state.get("stall") else "running"].append(name)
        if state["ssh_config"]:
            with open(state["ssh_config"], "a") as config:
                config.write(f"\nHost {name}\n{state['hosts'].get(kind, '')}\n")
    print("⚙︎ Launching on AWS us-east-1 (us-east-1a).")
    if state.get("failover"):
        print("↺ Trying other potential resources.")
        print(table("AWS (us-west-2)", kind, state["failover"]))
    if state.get("stall"):
        raise _Stalled
    print(f"✓ Cluster launched: {name}.")


def _down(sky, arguments):
    name = arguments[-1]
    with sky.state() as state:
        if name not in state["running"]:
            print("Cluster(s) not found (tip: see `sky status`).")
        elif state.get("failing_downs"):
            state["failing_downs"] -= 1
            print(f"Terminating cluster {name}...failed. \nReason: RequestLimitExceeded.")
        else:
            state["running"].remove(name)
            print(f"\x1b[32mTerminating cluster {name}...done.\x1b[0m")


def _api(sky, arguments):
    with sky.state() as state:
        if arguments[0] == "cancel":
            state["launching"] = [n for n in state["launching"] if f"id-{n}" not in arguments]
            return
    requests = [
        {"request_id": f"id-{name}", "name": "sky.launch", "cluster_name": name}
        for name in state["launching"]
    ]
    print("The flag is ignored because the server does not support it yet.")
    print(json.dumps(requests, indent=2))


def _main(folder, command, *arguments):
    sky = StandInSky(Path(folder))
    with sky.state() as state:
        state["calls"].append([command, *arguments])
        state["last_process"] = {
            "session": os.getsid(0),
            "has_stdin": not os.path.samestat(os.fstat(0), os.stat(os.devnull)),
            "usage_off": os.environ.get("SKYPILOT_DISABLE_USAGE_COLLECTION"),
        }
    if reply := state.get("replies", {}).get(command):
        print(reply[0])
        sys.exit(reply[1])
    {"launch": _launch, "down": _down, "api": _api}[command](sky, arguments)


if __name__ == "__main__":
    sys.stdout.reconfigure(encoding="utf-8", line_buffering=True)
    try:
        _main(*sys.argv[1:])
    except _Stalled:
        time.sleep(120)
