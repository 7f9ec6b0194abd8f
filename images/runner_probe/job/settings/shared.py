"""What the modules of several frameworks need to apply a setting."""

import copy
import functools
import inspect
from collections import OrderedDict
from typing import Any, Callable, Dict

from runner_probe import system, variables
from runner_probe.job import faults
from runner_probe.job.startup import options

ON_GPU = variables.GPU in options
BFLOAT16_CAPABILITY = 8  # NVIDIA's compute capability of Ampere, the first with bfloat16.
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16", "bf16"}


def cpu_has_bfloat16() -> bool:
    flags = system.field("/proc/cpuinfo", "flags") or system.field("/proc/cpuinfo", "Features")
    return bool(_BFLOAT16_FLAGS & set((flags or "").split()))


@functools.lru_cache(maxsize=None)
def usable_precision(asked: str) -> str:
    """Returns the precision to apply. It is `float` for `mixed` on a CPU without bfloat16."""
    # A CPU that emulates 16-bit floats is many times slower, which would flatter the GPU.
    if asked != "mixed" or ON_GPU or cpu_has_bfloat16():
        return asked
    faults.note("this CPU has no 16-bit arithmetic, so `precision: mixed` runs in float32")
    return "float"


def edit_arguments(owner: Any, name: str, edit: Callable[[Dict[str, Any]], None]) -> None:
    """Makes a method pass its arguments through `edit`, by name and with their defaults."""
    original = getattr(owner, name)
    signature = inspect.signature(original)

    @functools.wraps(original)
    def edited(*args: Any, **kwargs: Any) -> Any:
        try:
            call = signature.bind(*args, **kwargs)
        except TypeError:
            return original(*args, **kwargs)  # The script's mistake gets the framework's message.
        given = set(call.arguments)
        call.apply_defaults()
        before = dict(call.arguments)
        faults.attempt(edit, call.arguments)
        # Some wrappers, such as Lightning's, treat an argument that is left out specially.
        for key in set(before) - given:
            if call.arguments[key] is before[key]:
                del call.arguments[key]
        return original(*call.args, **call.kwargs)

    edited.__signature__ = signature  # type: ignore[attr-defined]
    setattr(owner, name, edited)


def map_nested(value: Any, matches: Callable[[Any], bool], convert: Callable[[Any], Any]) -> Any:
    """Converts the matching items of nested tuples, lists and dicts, which it copies to do so."""
    if not has_nested(value, matches):
        return value
    if isinstance(value, (tuple, list)):
        items = [map_nested(item, matches, convert) for item in value]
        return type(value)(*items) if hasattr(value, "_fields") else type(value)(items)
    if not isinstance(value, dict):
        return convert(value)
    entries = {key: map_nested(item, matches, convert) for key, item in value.items()}
    # torch.compile cannot trace `copy`, so the usual kinds are built anew.
    if type(value) in (dict, OrderedDict):
        return type(value)(entries)
    if hasattr(value, "__dataclass_fields__"):  # Transformers' outputs
        return type(value)(**entries)
    result = copy.copy(value)
    for key, item in entries.items():
        result[key] = item
    return result


def has_nested(value: Any, matches: Callable[[Any], bool]) -> bool:
    if not isinstance(value, (tuple, list, dict)):
        return matches(value)
    for item in value.values() if isinstance(value, dict) else value:
        if has_nested(item, matches):
            return True
    return False
