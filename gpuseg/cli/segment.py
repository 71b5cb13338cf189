"""`gpuseg segment`."""

import logging
import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Annotated, Any

import typer

from gpuseg.cli import common
from gpuseg.cli.reporting import run_job
from gpuseg.image.raster import Raster
from gpuseg.methods.objects.method import ObjectOptions
from gpuseg.tree.cuts import Cut


def _spread(metavar: str, help: str) -> Any:
    return typer.Option(metavar=metavar, help=help, rich_help_panel="Spreading the work")


@common.with_options("reading", Raster)
@common.with_options("level", Cut)
@common.with_outputs
@common.with_options("hints", ObjectOptions)
def segment(
    output: common.OutputFolder,
    inputs: Annotated[
        list[str] | None,
        typer.Argument(metavar="INPUT", help="Image files, shards, folders to search, and URLs of shards."),
    ] = None,
    files_from: Annotated[
        str | None, typer.Option(metavar="LIST", help="A text file of more inputs, or - for standard input.")
    ] = None,
    method: common.Method = None,
    min_size: common.MinSize = None,
    shrink: common.Shrink = None,
    backend: common.Backend = None,
    save_hierarchy: common.SaveHierarchy = False,
    stack: Annotated[
        str | None,
        typer.Option(
            metavar="BANDS",
            help="Join files that each hold one band: B02,B03,B04 as their names have them, or all.",
            rich_help_panel=common.READING_PANEL,
        ),
    ] = None,
    tile_size: Annotated[
        int | None,
        typer.Option(metavar="PIXELS", help="Work in tiles of this side. By default, only if memory is short."),
    ] = None,
    member: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The ending or column of a shard's images.", rich_help_panel=common.READING_PANEL
        ),
    ] = None,
    root: Annotated[str | None, _spread("FOLDER", "Where the outputs' names start.")] = None,
    part: Annotated[str | None, _spread("I/N", "Do only this part, from 0. auto asks torchrun or SLURM.")] = None,
    workers: Annotated[int | None, _spread("N", "Worker processes. By default, one for each core.")] = None,
    device: Annotated[str | None, _spread("0,1", "The GPUs to use. By default, all.")] = None,
    scheduler: Annotated[str | None, _spread("ADDRESS", "Run on this Dask scheduler's workers.")] = None,
    *,
    outputs: dict[str, Any],
    level: dict[str, Any],
    hints: dict[str, Any],
    reading: dict[str, Any],
) -> None:
    """Segment images into label files. Run it again to finish an interrupted job."""
    from gpuseg.jobs import segment_files
    from gpuseg.jobs.manifest import name_for
    from gpuseg.jobs.shares import Share

    if not inputs and files_from is None:
        raise ValueError("name the images: files, folders or --files-from LIST")
    if len(inputs or ()) == 1 and inputs and (inputs[0].lower().endswith(".txt") or inputs[0] == "-"):
        raise ValueError(f"give a list of paths as --files-from {inputs[0]}")
    with _connected(scheduler) if scheduler else nullcontext() as client:
        job = partial(
            segment_files,
            inputs or (),
            output,
            files_from=files_from,
            method=method,
            min_size=min_size,
            shrink=shrink,
            backend=backend,
            save_hierarchy=save_hierarchy,
            stack=stack,
            tile_size=tile_size,
            member=member,
            root=root,
            part=part,
            workers=workers,
            device=None if device is None else _numbers(device),
            client=client,
            **outputs,
            **level,
            **hints,
            **reading,
        )
        run_job(job, output, name_for(Share.of(part)), is_upright=reading.get("orientation") != "stored")


def _numbers(text: str) -> list[int]:
    if not all(each.strip().isdecimal() for each in text.split(",")):
        raise ValueError(f"--device takes the GPUs' numbers, such as 0,1, not {text!r}")
    return list(map(int, text.split(",")))


@contextmanager
def _connected(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise ImportError("--scheduler needs Dask; install gpuseg with its extra, gpuseg[dask]") from None
    logging.disable(logging.ERROR)  # Dask, Tornado and asyncio log tracebacks of the errors that the client raises
    try:
        with Client(address) as client:
            if not client.nthreads():
                print("waiting for the scheduler's first worker", file=sys.stderr)
            yield client
    finally:
        logging.disable(logging.NOTSET)
