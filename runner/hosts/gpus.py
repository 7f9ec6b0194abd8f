"""Asks a machine for its NVIDIA cards."""

from runner.devices.inventory import FIELDS, Gpu, parse_gpus, rejected_field
from runner.devices.support import INSTALL_DRIVER
from runner.errors import NotReadyError
from runner.hosts.base import NOT_FOUND, Answer, Host

_PROGRAMS = ("nvidia-smi", "/usr/lib/wsl/lib/nvidia-smi")
# Vendor 10de is NVIDIA; class 03 is a display controller, which compute cards are too.
_LIST_PCI = 'for d in /sys/bus/pci/devices/*; do echo $(cat "$d/vendor" "$d/class"); done'
_NVIDIA_CARD = "0x10de 0x03"


def find_gpus(host: Host) -> tuple[Gpu, ...]:
    """Empty only if there is no card: one that the driver cannot reach is an error."""
    for program in _PROGRAMS:
        answer = _query(host, program)
        if answer.code != NOT_FOUND:
            break
    cards = parse_gpus(answer.stdout)
    if any(card.partitioned for card in cards):
        return parse_gpus(answer.stdout, host.run([program, "-L"]).stdout)
    if cards:
        return cards

    said = (answer.stdout + answer.stderr).strip()
    # A cloud image often has nvidia-smi on a machine with no card, so its failing proves nothing.
    driver_has_a_card = any(sign in said for sign in ("mismatch", "device handle", "no answer"))
    if not driver_has_a_card and _NVIDIA_CARD not in host.run(["sh", "-c", _LIST_PCI]).stdout:
        return ()
    if answer.code == NOT_FOUND:
        raise NotReadyError(f"{host.name} has an NVIDIA card, but no driver", INSTALL_DRIVER)
    raise NotReadyError(
        f"{host.name} has an NVIDIA card, but its driver does not answer: {said}",
        "sudo reboot" if driver_has_a_card else INSTALL_DRIVER,
    )


def _query(host: Host, program: str) -> Answer:
    fields = list(FIELDS)
    while True:
        answer = host.run([program, f"--query-gpu={','.join(fields)}", "--format=csv"])
        rejected = rejected_field(answer.stdout + answer.stderr)
        if rejected is None or rejected not in fields:
            return answer
        fields.remove(rejected)
        if rejected == "driver_version":
            fields.append("kmd_version")
