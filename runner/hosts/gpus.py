"""Asks a machine for its NVIDIA GPUs."""

from runner.devices.inventory import FIELDS, Gpu, parse_gpus, rejected_field
from runner.devices.support import INSTALL_DRIVER
from runner.errors import NotReadyError
from runner.hosts.base import NOT_FOUND, Answer, Host

_PROGRAMS = ("nvidia-smi", "/usr/lib/wsl/lib/nvidia-smi")
# Vendor 10de is NVIDIA; class 03 is a display controller, which compute GPUs are too.
_LIST_PCI = 'for d in /sys/bus/pci/devices/*; do echo $(cat "$d/vendor" "$d/class"); done'
_NVIDIA_GPU = "0x10de 0x03"


def find_gpus(host: Host) -> tuple[Gpu, ...]:
    """Returns the host's GPUs. Raises NotReadyError if it has one that the driver cannot reach."""
    for program in _PROGRAMS:
        answer = _query(host, program)
        if answer.code != NOT_FOUND:
            break
    gpus = parse_gpus(answer.stdout)
    if any(gpu.partitioned for gpu in gpus):
        return parse_gpus(answer.stdout, host.run([program, "-L"]).stdout)
    if gpus:
        return gpus

    said = (answer.stdout + answer.stderr).strip()
    # A cloud image often has nvidia-smi on a machine with no GPU, so its failing proves nothing.
    driver_has_a_gpu = any(sign in said for sign in ("mismatch", "device handle", "no answer"))
    if not driver_has_a_gpu and _NVIDIA_GPU not in host.run(["sh", "-c", _LIST_PCI]).stdout:
        return ()
    if answer.code == NOT_FOUND:
        raise NotReadyError(f"{host.name} has an NVIDIA card, but no driver", INSTALL_DRIVER)
    raise NotReadyError(
        f"{host.name} has an NVIDIA card, but its driver does not answer: {said}",
        "sudo reboot" if driver_has_a_gpu else INSTALL_DRIVER,
    )


def _query(host: Host, program: str) -> Answer:
    """Runs nvidia-smi, again without each field that this version rejects."""
    fields = list(FIELDS)
    while True:
        answer = host.run([program, f"--query-gpu={','.join(fields)}", "--format=csv"])
        rejected = rejected_field(answer.stdout + answer.stderr)
        if rejected is None or rejected not in fields:
            return answer
        fields.remove(rejected)
        if rejected == "driver_version":
            fields.append("kmd_version")
