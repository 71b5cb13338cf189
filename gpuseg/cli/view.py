"""`gpuseg view`: the explorer page for one image."""

import os
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from gpuseg.cli import common
from gpuseg.cli.quoting import SHELLS
from gpuseg.image.raster import Raster

Image = Annotated[Path, typer.Argument(help="The image file.", show_default=False)]
Plane = Annotated[int | None, typer.Option(min=0, help="The slice of a volume to show. By default the middle one.")]

_PAGES_OWN = ("image", "output", "plane")


@common.with_options("reading", Raster, without=["markers"])  # they give one cut, and the page shows them all
def view(
    context: typer.Context,
    image: Image,
    output: Annotated[Path, typer.Option("--output", "-o", help="The page to write, such as cat.html.")],
    method: common.Method = None,
    min_size: common.MinSize = None,
    shrink: common.Shrink = None,
    plane: Plane = None,
    backend: common.Backend = None,
    *,
    reading: dict[str, Any],
) -> None:
    """Write a web page for exploring an image's hierarchy and picking objects. It needs no server and no network."""
    from gpuseg import explorer
    from gpuseg.api.segmenting import hierarchy
    from gpuseg.io import read

    check_output(output, [".html", ".htm"], image)
    if method == "objects":
        raise ValueError("the page shows levels, and objects lie on none; use gpuseg draw, or the napari plugin")
    raster = read(image, **reading)
    typed = _typed_options(context)
    segmenting = {key: value for key, value in typed.items() if key not in reading}
    tree = hierarchy(raster, **segmenting)
    if not tree.n_leaves:
        raise ValueError(f"{image}: every pixel is masked or has no data, so there are no regions to show")
    name = os.path.join(os.curdir, image) if str(image).startswith("-") else str(image)
    calls = {
        "Python": _python_line(name, reading, segmenting),
        **{shell: _shell_line(name, typed, quote) for shell, quote in SHELLS[os.name].items()},
    }
    page = explorer.page(raster, tree, title=image.name, plane=plane, calls=calls)
    write_output(output, page.encode())


def check_output(output: Path, suffixes: list[str], *inputs: Path | None) -> None:
    """Refuse, before any work, an output of the wrong type or one that would replace an input."""
    if output.suffix.lower() not in suffixes:
        raise ValueError(f"{output}: give the output a name that ends in {' or '.join(suffixes)}")
    if output.exists() and any(path and output.samefile(path) for path in inputs):
        raise ValueError(f"{output} is also an input; give the output another name")


def write_output(output: Path, data: bytes) -> None:
    from gpuseg.system.atomic import write_atomically

    output.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(output, data)
    print(f"Wrote {common.one_line(str(output))}")


def _typed_options(context: typer.Context) -> dict[str, Any]:
    """Every option that was given, but for the page's own: its name in Python, and its value as it was typed."""
    return {
        max(option.opts, key=len).removeprefix("--").replace("-", "_"): value
        for option in context.command.params
        if option.name not in _PAGES_OWN and (value := context.params[option.name or ""]) != option.default
    }


def _python_line(name: str, reading: dict[str, Any], segmenting: dict[str, Any]) -> tuple[str, ...]:
    """The Python that makes the same cuts, split at the number of regions."""
    for_read, for_segment = (
        "".join(f", {option}={value!r}" for option, value in given.items()) for given in (reading, segmenting)
    )
    return f"import gpuseg; labels = gpuseg.segment(gpuseg.io.read({name!r}{for_read}){for_segment}, n_segments=", ")"


def _shell_line(name: str, typed: dict[str, Any], quote: Callable[[str], str]) -> tuple[str, ...]:
    """The same as a command. A job's folder takes one set of settings, so each line names a folder of its own."""
    command = " ".join(
        map(quote, ["gpuseg", "segment", name, *(f"{common.flag_of(key)}={text}" for key, text in typed.items())])
    )
    return f"{command} --n-segments=", f" -o out-{zlib.crc32(os.fsencode(command)) % 2**16:04x}-", ""
