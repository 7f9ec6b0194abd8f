"""Turns the report's values into strict JSON data."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

INTERNAL = {"internal": True}
"""Metadata of a field that formats may use but that is no part of the JSON report."""


def to_data(value: object) -> Any:
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, tuple | list):
        return [to_data(item) for item in value]
    if isinstance(value, Mapping):
        return {key: to_data(item) for key, item in value.items()}
    if isinstance(value, Path):
        return str(value)
    if is_dataclass(value):
        shown = (field.name for field in fields(value) if field.metadata != INTERNAL)
        return {name: to_data(getattr(value, name)) for name in shown}
    return value
