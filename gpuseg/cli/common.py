"""The options and messages that several commands share."""

import functools
import re
import sys
from collections.abc import Callable, Sequence
from inspect import Parameter, Signature, signature
from typing import Annotated, Any, Literal

import typer

from gpuseg.image.options import Option, options_of
from gpuseg.image.raster import LAYERS, Raster
from gpuseg.image.sizes import pixels_or_text
from gpuseg.io.names import LABELS, PACKED
from gpuseg.io.part import Part
from gpuseg.methods import BY_NAME
from gpuseg.methods.objects.method import ObjectOptions
from gpuseg.tree.cuts import Cut

Command = Callable[..., None]

LEVEL_PANEL, OUTPUT_PANEL = "Level of detail", "Further outputs"
READING_PANEL = "How to read the images (by default, as each file says)"
_LAYER_PANEL = "Files that go with the images (one file, or a folder whose files are matched by name)"
_LAYER_HELP = {
    "mask": "Segment only where this is not 0.",
    "leaves": "Start from these regions.",
    "markers": "Grow the regions from these marks.",
    "edges": "Your own boundary probabilities.",
    "features": "A network's feature map, as .npy.",
}
# For each holder, its options by their panel in the help.
_OPTIONS: dict[type, dict[str, dict[str, Option]]] = {
    Cut: {LEVEL_PANEL: options_of(Cut)},
    ObjectOptions: {"Objects": options_of(ObjectOptions)},
    Raster: {
        READING_PANEL: options_of(Raster) | options_of(Part),
        _LAYER_PANEL: {name: Option(_LAYER_HELP.get(name, ""), metavar="PATH") for name in LAYERS},
    },
}


def _switch(flag: str, help: str) -> Any:
    return typer.Option(flag, help=help, rich_help_panel=OUTPUT_PANEL)


_METHOD = typer.Option(help="The segmentation method. By default perceptual, or objects with one of its options.")
Method = Annotated[Literal[*BY_NAME] | None, _METHOD]  # type: ignore[valid-type]
_FORMAT = typer.Option(help="The format of the labels. parquet and tar pack many images into a file.")
Format = Annotated[Literal[*LABELS, *PACKED], _FORMAT]  # type: ignore[valid-type]
Backend = Annotated[
    Literal["auto", "cuda", "cpu", "numpy"] | None,
    typer.Option(help="Where to compute. By default GPUSEG_BACKEND, or else the fastest that works."),
]
_MIN_SIZE = typer.Option(
    metavar="SIZE",
    parser=pixels_or_text,
    help="Leave no smaller region: pixels, or an area such as 50um2.",
    rich_help_panel=LEVEL_PANEL,
)
MinSize = Annotated[Any, _MIN_SIZE]
Shrink = Annotated[
    int | None,
    typer.Option(
        min=1,
        metavar="K",
        help="Work at 1/K of the size: far faster, and the labels keep the full size.",
        rich_help_panel=LEVEL_PANEL,
    ),
]
OutputFolder = Annotated[str, typer.Option("--output", "-o", metavar="FOLDER", help="Where the results go.")]
SaveHierarchy = Annotated[bool, _switch("--save-hierarchy", "Each hierarchy, for gpuseg cut.")]

_NAMES = [name for panels in _OPTIONS.values() for options in panels.values() for name in options]
_NAMES += [
    "method",
    "overwrite",
    "min_size",
    "shrink",
    "tile_size",
    "stack",
    "polygons",
    "simplify",
    "root",
    "member",
    "part",
    "format",
]
_ARGUMENT = re.compile(
    rf"""(?<![\w/=\[])({"|".join(_NAMES)})=(["']?)(-?(?:\d+\.(?=\d))?\w*)\2(?![^\[]*\]|[\w-]*[/.]\w)"""
)
_BARE_ARGUMENT = re.compile(rf"(?<!\S)({'|'.join(name for name in _NAMES if '_' in name)})(?= )")


def with_options(argument: str, holder: type, without: Sequence[str] = ()) -> Callable[[Command], Command]:
    """Gives a command the options that `holder` declares. Its parameter `argument` gets a dict of the given ones.

    Those of `Raster` are all that `gpuseg.io.read` takes, with a path for each layer.
    """
    declared, parameters = {}, []
    for panel, options in _OPTIONS[holder].items():
        for name, option in options.items():
            if name not in without:
                key = f"{argument}_{name}"  # the command may have a parameter of the option's name
                declared[key] = name, option
                flags = filter(None, [flag_of(name), option.short])
                described = typer.Option(*flags, help=option.help, metavar=option.metavar, rich_help_panel=panel)
                annotation = Annotated[option.kind | None, described]  # type: ignore[name-defined]
                parameters.append(Parameter(key, Parameter.KEYWORD_ONLY, default=None, annotation=annotation))

    def given(**texts: Any) -> dict[str, Any]:
        return {declared[key][0]: _parsed(*declared[key], text) for key, text in texts.items() if text is not None}

    return _with_parameters(argument, parameters, given)


def _outputs(
    *,
    format: Format = "tif",
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Replace results made with other settings or from other files.")
    ] = False,
    preview: Annotated[bool, _switch("--preview", "The boundaries over each image.")] = False,
    table: Annotated[bool, _switch("--table", "Regions and their adjacency, as CSV.")] = False,
    polygons: Annotated[bool, _switch("--polygons", "The regions as polygons, in a GeoPackage.")] = False,
    geojson: Annotated[bool, _switch("--geojson", "The polygons as GeoJSON, as QuPath takes them.")] = False,
    simplify: Annotated[
        float | None,
        typer.Option(metavar="PIXELS", help="Simplify the polygons to this tolerance.", rich_help_panel=OUTPUT_PANEL),
    ] = None,
    coco: Annotated[bool, _switch("--coco", "The regions as COCO masks.")] = False,
) -> dict[str, Any]:
    vectors = {"polygons": ("gpkg",) * polygons + ("geojson",) * geojson, "simplify": simplify, "coco": coco}
    return {"format": format, "overwrite": overwrite, "preview": preview, "table": table, **vectors}


def with_outputs(command: Command) -> Command:
    """Gives a job's command the options for its files. Its parameter `outputs` gets them as the job's arguments."""
    return _with_parameters("outputs", list(signature(_outputs).parameters.values()), _outputs)(command)


def _with_parameters(
    argument: str, added: list[Parameter], collect: Callable[..., Any]
) -> Callable[[Command], Command]:
    """In the command's signature, which Typer reads, `added` replace `argument`. That gets `collect` of them."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def run(**values: Any) -> None:
            collected = collect(**{each.name: values.pop(each.name) for each in added})
            command(**values, **{argument: collected})

        parameters = [each for each in signature(command).parameters.values() if each.name != argument] + added
        run.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
        run.__annotations__ = {each.name: each.annotation for each in parameters}
        return run

    return decorate


def flag_of(argument: str) -> str:
    return f"--{argument.replace('_', '-')}"


def _parsed(name: str, option: Option, text: Any) -> Any:
    try:
        return option.parse(text) if option.parse else text
    except ValueError as expected:
        raise ValueError(f"{flag_of(name)} takes {expected}, not {text!r}") from None


def _as_options(message: str) -> str:
    """Respell the Python arguments that an error suggests as the command's options."""
    message = _BARE_ARGUMENT.sub(lambda found: flag_of(found[0]), message)
    return _ARGUMENT.sub(
        lambda found: f"{flag_of(found[1])} {found[3].replace('None', 'none')}".removesuffix(" True").rstrip(),
        message,
    )


def one_line(text: str) -> str:
    """`text` with its control characters spelled out, so that a file name cannot drive the terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def complain(message: str) -> None:
    print(f"gpuseg: {one_line(_as_options(message))}", file=sys.stderr)
