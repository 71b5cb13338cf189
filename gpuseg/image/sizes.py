"""Lengths and areas as users write them: in pixels, or with a unit."""

import re
from typing import Any

from gpuseg.image.options import positive_number
from gpuseg.image.placement import Spacing, metres

_MEASURE = re.compile(r"\s*(\d*\.?\d+(?:e[+-]?\d+)?)\s*([^\W\d²³]+)\^?([23²³]?)\s*")
_EXAMPLES = {
    1: 'a length such as "12um"',
    2: 'an area such as "2ha", "400m2" or "50um2"',
    3: 'a volume such as "200um3"',
}


def pixels_or_text(text: str) -> float | str:
    """An argument of a command as the functions take it."""
    try:
        return int(text) if text.strip().isdecimal() else float(text)
    except ValueError:
        return text


def with_unit(text: str) -> tuple[float, str, int] | None:
    """The number, the unit and its power in a text such as "50um2"."""
    if not (found := _MEASURE.fullmatch(text)):
        return None
    if found[2] == "ha" and not found[3]:
        return float(found[1]) * 1e4, "m", 2
    power = {"": 1, "2": 2, "²": 2}.get(found[3], 3)
    return (float(found[1]), found[2], power) if metres(found[2]) else None


def in_metres(name: str, text: str, *powers: int) -> tuple[float, int]:
    """The size in metres to one of the `powers`, and that power."""
    if not (parts := with_unit(text)) or parts[2] not in powers:
        raise ValueError(f"{name} must be pixels, or {' or '.join(_EXAMPLES[each] for each in powers)}, not {text!r}")
    number, unit, power = parts
    size = positive_number(name, number)
    for _ in range(power):
        size *= metres(unit) or 1
    return size, power


def in_pixels(name: str, size: Any, power: int, pixel: float | None) -> Any:
    """`pixel` is one pixel's size in metres to this power, if that is known. A number is in pixels already."""
    if not isinstance(size, str):
        return size
    physical = in_metres(name, size, power)[0]
    if not pixel:
        raise ValueError(
            f'the size of the pixels is not known here; state it as in spacing="0.645um", or give {name} in pixels, '
            f"not {size}"
        )
    return physical / pixel


def spacing_of(stated: Any, dimensions: int) -> Any:
    """A text such as "0.645um" or "2,0.5,0.5um" as a `Spacing`. One number in it is that of every axis."""
    if not isinstance(stated, str):
        return stated
    found = [re.fullmatch(r"\s*([\d.]+(?:e[+-]?\d+)?)\s*([^\W\d]*)\s*", each) for each in stated.split(",")]
    units = {each[2] for each in found if each and each[2]}
    try:
        if all(found) and len(units) < 2 and all(map(metres, units)):
            steps = [float(each[1]) for each in found if each]
            return Spacing(steps * dimensions if len(steps) == 1 else steps, min(units, default=None))
    except ValueError:
        pass
    raise ValueError(f'spacing must be numbers between commas with one unit, such as "2,0.5,0.5um", not {stated!r}')


def spacing_or_text(text: str) -> tuple[float, ...] | str:
    """An argument of a command as the functions take it."""
    try:
        spacing = spacing_of(text, 1)
    except ValueError:
        raise ValueError("numbers between commas, such as 2,1,1 or 0.645um") from None
    return text if spacing.unit or len(spacing) == 1 else tuple(spacing)
