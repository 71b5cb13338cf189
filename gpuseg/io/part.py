"""Which part of a file to read, and which way up."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Literal

from gpuseg.image.options import option, whole_number
from gpuseg.io.errors import Refused


@dataclass(frozen=True)
class Part:
    frame: int | None = option("The time point to read, from 0.", int, metavar="N")
    level: int | None = option("The level of a pyramid to read; 0 is the full size.", int, metavar="N")
    series: int | None = option("Which of a file's several images to read, from 0.", int, metavar="N")
    orientation: str | None = option(
        "Turn photos upright as viewers do, or keep them as stored, as Pillow's Image.open does.",
        Literal["upright", "stored"],
    )

    def __post_init__(self) -> None:
        for name, number in vars(self).items():
            if number is not None and name != "orientation":
                whole_number(name, number, 0)
        if self.orientation not in (None, "upright", "stored"):
            raise ValueError(f'orientation must be "upright" or "stored", not {self.orientation!r}')


def checked_choice(name: str, number: int | None, choices: int | Sized) -> int:
    """The frame, level or series that was asked for, by default the first."""
    count = choices if isinstance(choices, int) else len(choices)
    if (number or 0) >= count:
        raise Refused(
            f"it has no {name}={number}; " + (f"choose from 0 to {count - 1}" if count > 1 else "leave that out")
        )
    return number or 0
