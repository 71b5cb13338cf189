"""`gpuseg draw`: one picture of an image's regions or hierarchy."""

import io
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gpuseg.cli import common
from gpuseg.cli.view import Image, Plane, check_output, write_output
from gpuseg.image.raster import LAYERS, Raster
from gpuseg.methods.objects.method import ObjectOptions
from gpuseg.tree.cuts import Cut

Kind = Literal["boundaries", "mean", "random", "contours", "ucm2", "goodness"]

_OF_A_CUT = ("boundaries", "mean", "random")
_SUFFIXES = {"ucm2": [".mat"], "goodness": [".png", ".svg", ".pdf"]}
_PICTURE_SUFFIXES = [".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp"]


@common.with_options("reading", Raster)
@common.with_options("level", Cut)
@common.with_options("hints", ObjectOptions)
def draw(
    image: Image,
    output: Annotated[Path, typer.Option("--output", "-o", help="The picture to write, such as cat.png.")],
    kind: Annotated[
        Kind,
        typer.Option(
            help="The regions as boundaries, or in mean or random colours; the strength of every contour, "
            "as a picture or as a ucm2 file; or the plot of Si, Se and F."
        ),
    ] = "boundaries",
    sheet: Annotated[bool, typer.Option("--sheet", help="Show many levels side by side.")] = False,
    hierarchy: Annotated[
        Path | None, typer.Option(help="Draw this saved hierarchy of the image, and do not segment again.")
    ] = None,
    method: common.Method = None,
    min_size: common.MinSize = None,
    shrink: common.Shrink = None,
    plane: Plane = None,
    backend: common.Backend = None,
    *,
    level: dict[str, Any],
    hints: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Draw an image's regions, contours, levels or goodness curve."""
    import PIL.Image

    from gpuseg import pictures
    from gpuseg.api import segmenting
    from gpuseg.api.si_se import count_by_goodness, goodness_curve
    from gpuseg.image.validation import describe
    from gpuseg.io import read
    from gpuseg.loading import load

    if len(level) > 1:
        raise ValueError(f"give only one of {' and '.join(map(common.flag_of, level))}")
    if level and (sheet or kind not in _OF_A_CUT):
        raise ValueError(f"this picture shows all levels; leave out {common.flag_of(*level)}")
    if sheet and kind not in _OF_A_CUT:
        raise ValueError("--sheet goes with --kind boundaries, mean or random")
    if hierarchy and (method or min_size or shrink or hints):
        raise ValueError("a saved hierarchy is already built; leave out --method and --min-size")
    layers = [Path(reading[name]) for name in LAYERS if name in reading]
    check_output(output, _SUFFIXES.get(kind, _PICTURE_SUFFIXES), image, hierarchy, *layers)

    raster = read(image, **reading)
    if hierarchy:
        tree = load(hierarchy)
        if tree.leaves.shape != describe(raster).shape[:-1]:
            raise ValueError(f"{hierarchy} is of an image of another size; give the one that was made from {image}")
    else:
        tree = segmenting.hierarchy(raster, method=method, min_size=min_size, shrink=shrink, backend=backend, **hints)

    file, suffix = io.BytesIO(), output.suffix.lower()
    if kind == "goodness":
        pictures.goodness_plot(goodness_curve(raster, tree, backend=backend)).savefig(file, format=suffix[1:])
    elif kind == "ucm2":
        from scipy.io import savemat

        ucm2 = pictures.ucm2(tree, normalize=True, plane=plane)
        savemat(file, {"ucm2": ucm2.astype(float)}, do_compression=True)
    else:
        if kind == "contours":
            picture = pictures.contours(tree, plane=plane)
        elif sheet:
            picture = pictures.contact_sheet(raster, tree, style=kind, plane=plane)
        else:
            if "select" in level:
                level = {"n_segments": max(count_by_goodness(raster, tree, backend=backend), 1)}
            picture = _draw_cut(kind, raster, tree.cut(**level), plane, tree.objects is not None)
        quality = {} if suffix.startswith(".tif") else {"quality": 92}
        PIL.Image.fromarray(picture).save(file, PIL.Image.registered_extensions()[suffix], **quality)
    write_output(output, file.getvalue())


def _draw_cut(kind: Kind, image: Any, labels: Any, plane: int | None, background: bool) -> Any:
    from gpuseg import pictures

    if kind == "random":
        return pictures.random_colors(labels, plane=plane)
    if kind == "mean":
        return pictures.mean_colors(image, labels, plane=plane)
    return pictures.boundaries(image, labels, plane=plane, background=background)
