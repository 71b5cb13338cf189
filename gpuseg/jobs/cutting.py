"""What `cut_files` does to one saved hierarchy."""

import contextlib
import functools
import math
import os
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuseg.image.placement import Place
from gpuseg.io.labels import read_placement
from gpuseg.io.names import HIERARCHY, LABELS
from gpuseg.jobs.ledger import origin_of
from gpuseg.jobs.products import Extras, Product
from gpuseg.jobs.records import Input, Order
from gpuseg.jobs.segmenting import opened_image
from gpuseg.jobs.settings import plain, spelled, those_set
from gpuseg.jobs.stamps import digest_of_pixels
from gpuseg.jobs.work import Engine, Opened
from gpuseg.system.budget import Budget
from gpuseg.tree.cuts import Cut
from gpuseg.tree.file import header

_BYTES_TO_CUT = 24  # for each pixel
_BYTES_TO_MEASURE = 60


@dataclass(frozen=True)
class _Saved:
    place: Place
    image: Any  #: the opened image, if an output needs it
    lacks_image: bool


@dataclass(frozen=True)
class Cutting:
    cut: Cut
    extras: Extras

    @property
    def settings(self) -> str:
        return f"cut {spelled(those_set(vars(self.cut) | {'simplify': self.extras.simplify})) or 'automatic'}"

    def engine(self, budget: Budget) -> Engine:
        return Engine("", budget.threads)

    def open(self, image: Input, engine: Engine, tile_size: int | None) -> Opened:
        facts = header(image.source)
        shape, pixels = tuple(facts["shape"]), math.prod(facts["shape"])
        saved = self._saved(image.source, facts)
        read = saved.image.nbytes if saved.image else 0
        needed = 3 * read + pixels * (_BYTES_TO_MEASURE if read else _BYTES_TO_CUT)
        return Opened(saved, shape, read + 8 * pixels, needed, too_large="it was made in tiles" * facts["tiled"])

    def load(self, image: Input, opened: Opened, frame: int | None) -> Product:
        return self._product(image.source, opened.source, Path(), None)

    def compute(self, loaded: list[Any], budget: Budget) -> list[Product | Exception]:
        return loaded

    def in_tiles(self, order: Order, frame: int | None, scratch: Path, workers: Any) -> Product:
        if not (facts := header(path := order.input.source))["tiled"]:
            raise ValueError("only a hierarchy that was made in tiles is cut in tiles")
        self.extras.check_tiled()
        return self._product(path, self._saved(path, facts), scratch, workers)._replace(tile_size=facts["tile_size"])

    def _product(self, path: str, saved: _Saved, scratch: Path, workers: Any) -> Product:
        from gpuseg.tiling.saved import SavedCut

        cut = SavedCut.of(path, self.cut, scratch, workers, saved.place)
        preview, table = functools.partial(cut.preview, saved.image), functools.cache(lambda: cut.table(saved.image))
        return Product(
            cut.labels, cut.count, cut.subject, saved.place, preview, table, is_provisional=saved.lacks_image
        )

    def _saved(self, path: str, facts: dict[str, Any]) -> _Saved:
        image = None
        try:
            if self.extras.preview or self.extras.table or self.extras.polygons:
                image = _image_of(path, facts)
        except (ValueError, OSError) as error:
            if self.extras.preview:
                raise
            warnings.warn(f"{path} gives no intensity columns: {error}", stacklevel=1)
            return _Saved(_place_of(path, facts), None, True)
        return _Saved(_place_of(path, facts), image, False)


def _image_of(path: str, facts: dict[str, Any]) -> Any:
    """The image that a hierarchy was made from, opened as it was then. Its job's ledger says where it is."""
    notes, name = facts["notes"], path.removesuffix(HIERARCHY)
    if "frame" in notes.get("reading", ()):
        name = re.sub(r"\.t\d{4,}$", "", name)
    source, digest = origin_of(name) or (name, "")
    bands = tuple(os.path.normpath(os.path.join(os.path.dirname(source), band)) for band in notes.get("bands", ()))
    image, digest = Input(source, bands), notes.get("digest", digest)
    for file in image.image_files:
        if not os.path.exists(file):
            raise ValueError(
                f"its image {file} is not there, or lies in a shard; if it has moved, run the first job again"
            )
    if digest and digest != digest_of_pixels(image.image_files):
        raise ValueError(f"{source} has changed since this hierarchy was made from it; segment it again")
    opened = opened_image(image, {name: plain(value) for name, value in notes.get("reading", {}).items()})
    if opened.shape != tuple(facts["shape"]):
        raise ValueError(f"{source} has the shape {opened.shape}, which is not this hierarchy's; segment it again")
    return opened


def _place_of(path: str, facts: dict[str, Any]) -> Place:
    """Files without notes, as those of release 0.1.0, take that of their label TIFF or else of their image."""
    from gpuseg.tiling.saved import place_in

    if place := place_in(facts):
        return place
    if os.path.exists(sibling := path.removesuffix(HIERARCHY) + LABELS["tif"]):
        return Place(*read_placement(Path(sibling)))
    with contextlib.suppress(ValueError, OSError):
        return Place.of(_image_of(path, facts))
    return Place()
