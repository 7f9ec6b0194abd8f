import pytest

from runner.errors import NotReadyError
from runner.hosts.base import NOT_FOUND, Answer
from runner.hosts.gpus import find_gpus

ABSENT = Answer(NOT_FOUND, "", "")
DEAD = Answer(
    9, "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", ""
)
CARD, AUDIO = "0x10de 0x030200", "0x10de 0x040300"


class Machine:
    name = "vm"

    def __init__(self, nvidia_smi, pci):
        self._nvidia_smi, self._pci = nvidia_smi, Answer(0, f"0x8086 0x060000\n{pci}\n", "")

    def run(self, argv):
        return self._pci if argv[0] == "sh" else self._nvidia_smi


@pytest.mark.parametrize("nvidia_smi", [ABSENT, DEAD])
def test_without_a_card_there_are_none_whatever_is_installed(nvidia_smi):
    assert find_gpus(Machine(nvidia_smi, AUDIO)) == ()


@pytest.mark.parametrize(
    ("nvidia_smi", "pci", "message"),
    [
        (ABSENT, CARD, r"(?s)but no driver.*ubuntu-drivers"),
        (DEAD, CARD, r"(?s)couldn't communicate.*ubuntu-drivers"),
        (
            Answer(18, "Failed to initialize NVML: Driver/library version mismatch", ""),
            "",
            "reboot",
        ),
    ],
)
def test_a_card_without_a_working_driver_is_an_error(nvidia_smi, pci, message):
    with pytest.raises(NotReadyError, match=message):
        find_gpus(Machine(nvidia_smi, pci))
