"""The method that labels objects and leaves the background 0."""

import importlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np

from gpuseg.backends.objects import HINTS
from gpuseg.backends.operations import Batch, Operations
from gpuseg.image import sizes, validation
from gpuseg.image.options import option, positive_number
from gpuseg.image.raster import Raster, changed
from gpuseg.methods.memory import perceptual_bytes
from gpuseg.methods.method import Group
from gpuseg.methods.objects import search
from gpuseg.methods.objects.model import TREES, Model, built_in, model_in, text_of
from gpuseg.methods.perceptual.plan import by_plan
from gpuseg.methods.selection import DEFAULT_SIGMA
from gpuseg.system.atomic import write_atomically

Appearance = Literal["bright", "dark", "outlined"]
#: For each appearance, the sign of the objects' contrast and the trees that may hold them.
_APPEARANCES = {
    None: (0, tuple(TREES)),
    "bright": (1, ("edges", "dark walls")),
    "dark": (-1, ("edges", "bright walls")),
    "outlined": (0, ("dark walls", "bright walls")),
}
_SIZE_PENALTY = 1.0  # the score that a node loses for each octave that it lies too far from a given diameter
_LARGEST_FILE = 2**22


class Report(NamedTuple):
    """How a fit went. Each F1 is a mean over the examples, and the fitted one is on examples that were left out."""

    f1: float
    built_in_f1: float
    n_images: int
    n_objects: int
    #: False if the examples did not help, so that the built-in weights were kept.
    is_fitted: bool

    def __str__(self) -> str:
        outcome = "" if self.is_fitted else "; the examples did not help, so the built-in model is kept"
        return (
            f"F1 {self.f1:.3f} cross-validated, against {self.built_in_f1:.3f} for the built-in model, on "
            f"{self.n_objects:,} objects in {self.n_images} image{'s' * (self.n_images != 1)}{outcome}"
        )


@dataclass(frozen=True)
class Objects:
    """Finds cells, nuclei, grains and particles. They are labelled 1..n, and the background 0.

    Each object is a node of a hierarchy, chosen on its own merits: its shape, its contrast, its border and how long it
    lasts in the tree. Two small networks score those. The built-in ones were fitted on synthetic images and openly
    licensed sets, and `fit` adapts them to your own.

    Parameters
    ----------
    diameter : float or str, optional
        That of a typical object, in pixels or with a unit, as in "12um". Nodes far from it are passed over.
    appearance : {"bright", "dark", "outlined"}, optional
        Against their surroundings. Outlined objects are parted by bright or dark walls.

    Attributes
    ----------
    report : Report or None
        After `fit`, its `f1` and the `built_in_f1`. Print it.

    Examples
    --------
    >>> import numpy as np, gpuseg
    >>> y, x = np.indices((64, 96))
    >>> image = 100.0 * (np.hypot(y - 32, x % 48 - 24) < 12) + np.random.default_rng(0).normal(0, 5, y.shape)
    >>> int(gpuseg.segment(image, method=gpuseg.Objects(diameter=24, appearance="bright")).max())
    2
    """

    name: ClassVar[str] = "objects"
    has_levels: ClassVar[bool] = False
    sigma: ClassVar[float] = DEFAULT_SIGMA
    takes: ClassVar[tuple[str, ...]] = ()
    subject: ClassVar[str] = ""

    diameter: float | str | None = None
    appearance: Appearance | None = None
    #: None stands for the built-in one.
    model: Model | None = field(default=None, kw_only=True)
    report: Report | None = field(default=None, kw_only=True, compare=False, repr=False)

    def __post_init__(self) -> None:
        if isinstance(self.diameter, str):
            sizes.in_metres("diameter", self.diameter, 1)
        elif self.diameter is not None:
            object.__setattr__(self, "diameter", positive_number("diameter", self.diameter))
        if not isinstance(self.appearance, str | None) or self.appearance not in _APPEARANCES:
            raise ValueError(f'appearance must be "bright", "dark", "outlined" or None, not {self.appearance!r}')

    @classmethod
    def fit(cls, images: Any, truths: Any, **options: Any) -> Self:
        """Adapts the built-in model to a few labelled images. It keeps that one if they do not help.

        Parameters
        ----------
        images : list of arrays, `Raster`s or paths
        truths : list of label images or paths
            A path may also hold polygons: QuPath's GeoJSON, a GeoPackage or a shapefile. Label every object in some
            part of the image, and leave the rest 0. Negative or masked labels mark pixels that are not known.
        zero : {"auto", "background", "unlabelled"}
            With "auto", 0 is background among the labelled objects and unknown far from them.
        diameter, appearance, backend, **options
            As for `Objects`, and those of `segment` that say how to read the images, which the model does not keep.

        Returns
        -------
        Objects
            With its `report`.
        """
        # Fitting reads files and chooses a backend, which lie above the methods.
        return importlib.import_module("gpuseg.fitting.adapting").fit(images, truths, **options)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the weights, the hints and the report as JSON."""
        notes = {
            "diameter": self.diameter,
            "appearance": self.appearance,
            "report": self.report and self.report._asdict(),
        }
        write_atomically(path, text_of(self.weights, notes).encode())

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Opens what `save` or `gpuseg fit` wrote."""
        with Path(path).open("rb") as file:
            text = file.read(_LARGEST_FILE)
        try:
            model, fields = model_in(text)
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)} {error}") from None
        try:
            report = fields.get("report") and Report(**fields["report"])
            own = None if model == built_in() else model
            return cls(fields.get("diameter"), fields.get("appearance"), model=own, report=report)
        except (TypeError, ValueError) as error:
            raise ValueError(f"{os.fspath(path)} is damaged ({error}); fit the model again") from None

    @property
    def weights(self) -> Model:
        return self.model or built_in()

    @property
    def trees(self) -> tuple[str, ...]:
        """Those that suit both the appearance and the model; failing any, the appearance."""
        suited = _APPEARANCES[self.appearance][1]
        return tuple(name for name in suited if self.model is None or name in self.model.trees) or suited

    def prepared(self, raster: Raster) -> Raster:
        """Every image is read as a scene, so that no guess about it has a say."""
        if raster.markers is not None:
            raise ValueError('objects takes no markers; use method="perceptual"')
        self.diameter_in(raster)
        return changed(raster, subject="scene")

    def diameter_in(self, raster: Raster) -> float | None:
        """In pixels along the image's finest axis."""
        is_physical = isinstance(self.diameter, str)
        return sizes.in_pixels(
            "diameter", self.diameter, 1, validation.pixel_size_of(raster, 1) if is_physical else None
        )

    def hints(self, rasters: Sequence[Raster], min_size: int) -> np.ndarray:
        hints = np.zeros(len(rasters), HINTS)
        hints["polarity"], hints["least_area"] = _APPEARANCES[self.appearance][0], min(min_size, 2**30)
        if self.diameter is not None:
            # A node's size is log2 of the root of its area, less 4. Rounding makes it the same on every processor.
            octaves = np.log2([0.886 * float(self.diameter_in(raster) or 1) for raster in rasters]) - 4
            hints["size"], hints["size_penalty"] = np.rint(octaves * 64) / 64, _SIZE_PENALTY
        return hints

    def groups(self, batch: Batch) -> Iterator[Group]:
        return (Group(images, own, self) for images, own, _ in by_plan(batch, None))

    def find(self, ops: Operations, batch: Batch, min_size: int) -> list[search.Finding]:
        leaves = None if batch.rasters[0].leaves is None else ops.given_leaves(batch)
        trees = search.grown(ops, batch, self.trees, leaves)
        return search.find(trees, self.weights, self.hints(batch.rasters, min_size))

    def bytes_needed(self, raster: Raster) -> int:
        return perceptual_bytes(raster) + 90 * validation.pixel_count(raster)


@dataclass(frozen=True)
class ObjectOptions:
    """The arguments of `segment` and of the commands that stand for an `Objects`."""

    diameter: float | str | None = option(
        "That of a typical object: pixels, or a length such as 12um.", metavar="SIZE", parse=sizes.pixels_or_text
    )
    appearance: Appearance | None = option("How the objects stand out.", Appearance)
    model: Any = option("A model that gpuseg fit wrote.", metavar="PATH")

    def applied_to(self, method: Any) -> Any:
        """Any of them chooses `objects`, unless another method is named."""
        hints = {name: value for name, value in vars(self).items() if value is not None}
        if not hints:
            return method
        if not (method in (None, Objects.name) or isinstance(method, Objects)):
            raise ValueError(f'{min(hints)}= goes with method="objects"; leave one of them out')
        if (model := hints.pop("model", None)) is not None:
            method = model if isinstance(model, Objects) else Objects.load(model)
        return replace(method if isinstance(method, Objects) else Objects(), **hints)
