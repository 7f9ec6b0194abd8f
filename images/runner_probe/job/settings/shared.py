"""What the modules of several frameworks need to apply a setting."""

import copy
import functools
import inspect
from collections import OrderedDict
from typing import Any, Callable, Dict, Optional, Set

from runner_probe import system, variables
from runner_probe.job import faults
from runner_probe.job.startup import options

ON_GPU = variables.GPU in options
BFLOAT16_CAPABILITY = 8  # NVIDIA's compute capability of Ampere, the first with bfloat16.
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16", "bf16"}

reasons: Dict[str, str] = {}
"""Why each setting was not applied, where that is known."""


def cpu_has_bfloat16() -> bool:
    flags = system.field("/proc/cpuinfo", "flags") or system.field("/proc/cpuinfo", "Features")
    return bool(_BFLOAT16_FLAGS & set((flags or "").split()))


def asked(name: str) -> Any:
    """Returns what the job asks for under `settings`, or None if it leaves that to the script."""
    text = options.get(variables.SETTING + name)
    if text in ("True", "False"):
        return text == "True"
    return int(text) if text and text.isdigit() else text


def leave(name: str, reason: str) -> None:
    """Says why a setting is not applied, in words that can follow "but"."""
    if asked(name) is not None:
        reasons[name] = reason


def wants_xla() -> bool:
    return options.get(variables.XLA) == "True" or asked("compile") is True


@functools.lru_cache(maxsize=None)
def usable_precision() -> Optional[str]:
    """Returns the precision to apply, or None. `unmixed` only turns 16-bit arithmetic off."""
    precision, autocast = options.get(variables.PRECISION), asked("autocast")
    name = precision or ("mixed" if autocast else "unmixed")
    # A CPU that emulates 16-bit floats is many times slower, which would flatter the GPU.
    if name != "mixed" or ON_GPU or (cpu_has_bfloat16() and autocast != "fp16"):
        return name
    if cpu_has_bfloat16():
        leave("autocast", "fp16 needs a GPU")
        return precision
    leave("autocast", "this CPU has no 16-bit arithmetic")
    if precision:
        faults.note("this CPU has no 16-bit arithmetic, so `precision: mixed` runs in float32")
    return precision and "float"


def summary_of(error: BaseException) -> str:
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    if lines and "DataLoader worker" in lines[0]:  # The worker's own traceback follows.
        return lines[-1][:200]
    return f"{type(error).__name__}: {lines[0][:200]}" if lines else type(error).__name__


def names_in(value: Any) -> Set[str]:
    """Returns the names that a function uses, or the methods of a class but its constructor."""
    if isinstance(value, type):
        members = (x for base in value.__mro__ for k, x in vars(base).items() if k != "__init__")
        functions = (x.fget if isinstance(x, property) else x for x in members)
        return {name for x in functions if not isinstance(x, type) for name in names_in(x)}
    value = inspect.unwrap(value) if inspect.isfunction(value) else value
    code = value if inspect.iscode(value) else getattr(value, "__code__", None)
    if code is None:
        return set()
    return set(code.co_names).union(*map(names_in, filter(inspect.iscode, code.co_consts)))


class Input:
    """The settings of one source of batches. Only those of the training's source are reported."""

    def __init__(self, **values: Any) -> None:
        self.values = values
        self.reasons: Dict[str, str] = {}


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
