"""A job's settings as text. Those that mean the same are spelled the same, so a job can tell its own results."""

import numbers
from collections.abc import Iterable
from typing import Any


def spelled(options: dict[str, Any]) -> str:
    return " ".join(f"{name}={_text(value)}" for name, value in options.items())


def those_set(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def plain(value: Any) -> Any:
    """A setting in Python's own types, which can be stored and sent."""
    if unit := getattr(value, "unit", None):
        return ",".join(map(str, value)) + unit
    value = value.tolist() if hasattr(value, "tolist") else value
    return tuple(map(plain, value)) if isinstance(value, Iterable) and not isinstance(value, str) else value


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return f"({','.join(map(_text, value))})"
    return str(value).removesuffix(".0") if isinstance(value, numbers.Real) else str(value)
