"""`gpuseg fit`: adapting `objects` to labelled images."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gpuseg.cli import common
from gpuseg.cli.view import check_output
from gpuseg.image.raster import LAYERS, Raster
from gpuseg.methods.objects.method import ObjectOptions, Objects


@common.with_options("reading", Raster, without=LAYERS)
@common.with_options("hints", ObjectOptions, without=["model"])
def fit(
    images: Annotated[Path, typer.Argument(help="An image, or a folder of them.", show_default=False)],
    truth: Annotated[
        Path,
        typer.Argument(
            help="Its label image or polygons, or a folder of those, named after the images.", show_default=False
        ),
    ],
    output: Annotated[Path, typer.Option("--output", "-o", help="The model to write, such as cells.json.")],
    zero: Annotated[
        Literal["auto", "background", "unlabelled"],
        typer.Option(help="What 0 is in the truth. With auto, background among the objects and unknown far from them."),
    ] = "auto",
    backend: common.Backend = None,
    *,
    hints: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Fit a model of your objects to a few labelled images, for gpuseg segment --model."""
    from gpuseg.fitting.outlines import SUFFIXES
    from gpuseg.metrics.files import paired

    pairs = paired(images, truth, SUFFIXES) if images.is_dir() else {images: truth}
    check_output(output, [".json"], *pairs, *pairs.values())
    method = Objects.fit(list(pairs), list(pairs.values()), zero=zero, backend=backend, **hints, **reading)
    output.parent.mkdir(parents=True, exist_ok=True)
    method.save(output)
    print(f"{method.report}\nWrote {common.one_line(str(output))}")
