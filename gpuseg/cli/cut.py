"""`gpuseg cut`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from gpuseg.cli import common
from gpuseg.cli.reporting import run_job


def cut(
    inputs: Annotated[
        list[Path],
        typer.Argument(metavar="INPUT", help=".gpuseg files, or the folder of a job that saved them."),
    ],
    output: common.OutputFolder,
    n_segments: common.NSegments = None,
    threshold: common.Threshold = None,
    format: common.Format = "tif",
    overwrite: common.Overwrite = False,
) -> None:
    """Cut saved hierarchies at another level of detail, without segmenting again."""
    from gpuseg.jobs import cut_files

    job = partial(cut_files, inputs, output, n_segments=n_segments, threshold=threshold)
    run_job(partial(job, format=format, overwrite=overwrite), output)
