"""Stand-ins for a machine's cards. No GPU is involved."""

import json
import sys

from runner.devices.inventory import FIELDS

_NVIDIA_SMI = """#!{python}
import sys
cards, listing = {cards!r}, {listing!r}
if sys.argv[1] == "-L":
    print(listing)
    sys.exit()
fields = sys.argv[1].partition("=")[2].split(",")
for field in fields:
    if field not in cards[0]:
        print(f'Field "{{field}}" is not a valid field to query.')
        sys.exit(2)
print(", ".join(fields))
for card in cards:
    print(", ".join(card[field] for field in fields))
"""


def uuid(index):
    return f"GPU-{str(index) * 8}-aaaa-bbbb-cccc-dddddddddddd"


def card(index, name="Tesla T4", capability="7.5", watts=70, busy=0, **others):
    values = (
        *(str(index), uuid(index), name, "580.65.06", capability),
        *("15360 MiB", "0 MiB", f"{busy} %", f"{watts}.00 W", "[N/A]", "Default"),
    )
    return dict(zip(FIELDS, values, strict=True)) | others


def as_csv(*cards):
    return "\n".join(", ".join(row) for row in (cards[0], *(each.values() for each in cards)))


def install_cards(work, *cards, listing=""):
    work.tool("nvidia-smi", _NVIDIA_SMI.format(python=sys.executable, cards=cards, listing=listing))


def python_that_passes_preflight(work, *indices, python=sys.executable):
    """The real interpreter, except that it answers the GPU check as a working card would."""
    visible = [uuid(index) for index in indices or [0]]
    answer = json.dumps({"ok": True, "driver_loads": True, "visible_uuids": visible})
    script = f'#!/bin/sh\n[ "$2" = check ] && echo \'{answer}\' && exit\nexec {python} "$@"\n'
    return str(work.tool("gpu-python", script))
