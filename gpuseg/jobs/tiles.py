"""Running an order that is too large to do whole. Its finished tiles outlast the run, until it is published."""

import hashlib
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gpuseg.jobs.file_work import FileWork
from gpuseg.jobs.records import Destination, Outcome
from gpuseg.jobs.work import Opened, Recipe, TooLarge

_FOLDER = "tiles"


def process_in_tiles(large: TooLarge, recipe: Recipe, destination: Destination, workers: Any) -> Outcome:
    cause = large.cause.partition(";")[0]
    if large.order.tile_size == 0:
        return large.order.failure(
            f"{cause}, and tiles might not match its outputs, made whole; delete them to redo it"
        )
    work = FileWork(large.order, recipe, destination)
    scratch = _scratch(destination, large.order.name)

    def segment(frame: int | None) -> None:
        try:
            product = recipe.in_tiles(large.order, frame, scratch / str(frame or 0), workers)
        except ValueError as error:
            raise ValueError(f"{cause}, but {error}") from None
        work.opened = Opened(None, product.labels.shape, 0, 0, large.frames)
        work.keep(work.store(frame, product))

    work.attempt(None, work.take_digest)
    for frame in range(large.frames) or [None]:
        work.attempt(frame, segment, frame)
    if workers.client is not None and workers.client.status != "running":
        raise ConnectionError  # no fault of this image's, so its tiles are kept
    work.sync()
    outcome = work.finish()
    shutil.rmtree(scratch, ignore_errors=True)
    return large.order.failure(outcome.cause) if isinstance(outcome, TooLarge) else outcome


def remove_tiles(destination: Destination, kept: Iterable[str]) -> None:
    """Of all images but those named. A later run may have finished whole what an earlier one began in tiles."""
    if (folder := _folder(destination)).is_dir():
        abandoned = set(folder.iterdir())
        for name in kept:
            abandoned.discard(_scratch(destination, name))
        for scratch in abandoned:
            shutil.rmtree(scratch, ignore_errors=True)
        if not any(folder.iterdir()):
            folder.rmdir()


def _scratch(destination: Destination, name: str) -> Path:
    return _folder(destination) / hashlib.sha256(os.fsencode(name)).hexdigest()[:16]


def _folder(destination: Destination) -> Path:
    """Each part of a job has its own, named like its staging folder."""
    return destination.staging.with_name(_FOLDER + "".join(destination.staging.name.partition(".")[1:]))
