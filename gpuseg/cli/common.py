"""The options and messages that several commands share."""

import re
import sys
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gpuseg.raster import Raster

_CUT, _IMAGE = "Level of detail", "How to read the images (by default, as each file says)"

Method = Annotated[Literal["perceptual", "hmnn", "pseg"], typer.Option(help="The segmentation method.")]
Backend = Annotated[
    Literal["auto", "cuda", "cpu", "numpy"] | None,
    typer.Option(help="Where to compute. By default GPUSEG_BACKEND, or else the fastest that works."),
]
NSegments = Annotated[
    int | None,
    typer.Option("--n-segments", "-n", min=1, help="Make this many regions.", rich_help_panel=_CUT),
]
Threshold = Annotated[float | None, typer.Option(help="Apply every merge up to this altitude.", rich_help_panel=_CUT)]
Select = Annotated[Literal["goodness"] | None, typer.Option(help="Choose the level by Si·Se.", rich_help_panel=_CUT)]
MinSize = Annotated[int | None, typer.Option(min=1, help="Leave no region of fewer pixels.", rich_help_panel=_CUT)]
Colorspace = Annotated[
    Literal["rgb", "rgba", "gray", "lab", "bands"] | None,
    typer.Option(help="What the channels are.", rich_help_panel=_IMAGE),
]
ChannelAxis = Annotated[
    str,
    typer.Option(metavar="AXIS", help="The axis of the channels, or 'none' for a grey volume.", rich_help_panel=_IMAGE),
]
Spacing = Annotated[
    str | None,
    typer.Option(metavar="Z,Y,X", help="The size of a voxel along each axis.", rich_help_panel=_IMAGE),
]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="Where the results go.")]
Format = Annotated[Literal["tif", "png", "npy"], typer.Option(help="The format of the label files.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace results made with other settings or from other files.")
]

_ARGUMENT = re.compile(r"""(?<![\w/=\[])(colorspace|channel_axis|overwrite)=(["']?)(-?\w+)\2(?![^\[]*\])""")


def image_options(colorspace: str | None, channel_axis: str, spacing: str | None) -> dict[str, Any]:
    """Those of the `Colorspace`, `ChannelAxis` and `Spacing` options that were given, as API arguments."""
    options: dict[str, Any] = {"colorspace": colorspace} if colorspace else {}
    try:
        if channel_axis != "auto":
            options["channel_axis"] = None if channel_axis.lower() == "none" else int(channel_axis)
    except ValueError:
        raise ValueError(f"--channel-axis takes a whole number or 'none', not {channel_axis!r}") from None
    try:
        if spacing is not None:
            options["spacing"] = tuple(float(step) for step in spacing.split(","))
    except ValueError:
        raise ValueError(f"--spacing takes numbers between commas, such as 2,1,1, not {spacing!r}") from None
    return options


def read_image(
    path: Path, colorspace: str | None = None, channel_axis: str = "auto", spacing: str | None = None
) -> Raster:
    """Read one file, with the command's image options in place of what the file says."""
    from gpuseg.io import read

    return read(path, **image_options(colorspace, channel_axis, spacing))


def _as_options(message: str) -> str:
    """Respell the Python arguments that an error suggests as the command's options."""
    return _ARGUMENT.sub(
        lambda found: f"--{found[1].replace('_', '-')} {found[3].replace('None', 'none')}".removesuffix(" True"),
        message,
    )


def one_line(text: str) -> str:
    """`text` with its control characters spelled out, so that a file name cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def complain(message: str) -> None:
    print(f"gpuseg: {one_line(_as_options(message))}", file=sys.stderr)
