"""`gpuseg draw`: one picture of an image's regions or hierarchy."""

import io
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from gpuseg.cli import common
from gpuseg.cli.view import Image, Plane, check_output, write_output

Kind = Literal["boundaries", "mean", "random", "contours", "ucm2", "goodness"]

_OF_A_CUT = ("boundaries", "mean", "random")
_SUFFIXES = {"ucm2": [".mat"], "goodness": [".png", ".svg", ".pdf"]}
_PICTURE_SUFFIXES = [".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp"]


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
    method: common.Method = "perceptual",
    n_segments: common.NSegments = None,
    threshold: common.Threshold = None,
    select: common.Select = None,
    min_size: common.MinSize = None,
    plane: Plane = None,
    backend: common.Backend = None,
    colorspace: common.Colorspace = None,
    channel_axis: common.ChannelAxis = "auto",
    spacing: common.Spacing = None,
) -> None:
    """Draw an image's regions, contours, levels or goodness curve."""
    import PIL.Image

    import gpuseg
    from gpuseg import pictures
    from gpuseg.inputs import describe
    from gpuseg.methods.selection import MOST_REGIONS

    cuts = sum(option is not None for option in (n_segments, threshold, select))
    if cuts > 1:
        raise ValueError("give only one of --n-segments, --threshold and --select")
    if cuts and (sheet or kind not in _OF_A_CUT):
        raise ValueError("this picture shows all levels; leave out --n-segments, --threshold and --select")
    if sheet and kind not in _OF_A_CUT:
        raise ValueError("--sheet goes with --kind boundaries, mean or random")
    if hierarchy and (method != "perceptual" or min_size):
        raise ValueError("a saved hierarchy is already built; leave out --method and --min-size")
    check_output(output, _SUFFIXES.get(kind, _PICTURE_SUFFIXES), image, hierarchy)

    raster = common.read_image(image, colorspace, channel_axis, spacing)
    if hierarchy:
        tree = gpuseg.load(hierarchy)
        if tree.leaves.shape != describe(raster).shape[:-1]:
            raise ValueError(f"{hierarchy} is of an image of another size; give the one that was made from {image}")
    else:
        tree = gpuseg.hierarchy(raster, method=method, min_size=min_size, backend=backend)

    file, suffix = io.BytesIO(), output.suffix.lower()
    if kind == "goodness":
        pictures.goodness_plot(gpuseg.goodness_curve(raster, tree, backend=backend)).savefig(file, format=suffix[1:])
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
            if select and tree.n_leaves:
                n_segments = gpuseg.goodness_curve(raster, tree, max_regions=MOST_REGIONS, backend=backend).best
            picture = _draw_cut(kind, raster, tree.cut(n_segments, threshold=threshold), plane)
        quality = {} if suffix.startswith(".tif") else {"quality": 92}
        PIL.Image.fromarray(picture).save(file, PIL.Image.registered_extensions()[suffix], **quality)
    write_output(output, file.getvalue())


def _draw_cut(kind: Kind, image: Any, labels: Any, plane: int | None) -> Any:
    from gpuseg import pictures

    if kind == "random":
        return pictures.random_colors(labels, plane=plane)
    return (pictures.mean_colors if kind == "mean" else pictures.boundaries)(image, labels, plane=plane)
