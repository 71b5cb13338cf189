"""From what was measured to the named columns of a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuseg.backends import hulls
from gpuseg.backends.measures import Measures
from gpuseg.image import placement

Columns = dict[str, np.ndarray]

_IN_ASCII = {"µm": "um", "Å": "angstrom"}
_SAMPLED_ROWS = 65  # at which a map that is not true to scale is measured


@dataclass(frozen=True)
class Scale:
    """What a table needs to know of an image, apart from its pixels. `shape` is without the channels."""

    shape: tuple[int, ...]
    georeference: Any = ()
    spacing: Sequence[float] | None = None
    unit: str | None = None
    band_names: Sequence[str] | None = None
    band_scales: Sequence[tuple[float, float]] | None = None

    @classmethod
    def of(cls, image: Any, shape: tuple[int, ...]) -> "Scale":
        """That of a `Raster`, or of an opened file."""
        return cls(shape, image.georeference, image.spacing, image.unit, image.band_names, image.band_scales)

    @property
    def steps(self) -> np.ndarray:
        return np.array(placement.without_unknown(self.spacing or (1.0,) * len(self.shape)), np.float64)


def region_columns(measures: Measures, scale: Scale) -> Columns:
    """The columns that `RegionTable` describes."""
    axes, areas = np.s_[-len(scale.shape) :], measures.areas[:, None]
    centroids = measures.place_sums[:, axes] / areas
    gains, offsets = np.transpose(scale.band_scales or [(1, 0)])
    ends = measures.minima * gains + offsets, measures.maxima * gains + offsets
    values = {
        "mean": measures.sums / areas * gains + offsets,
        "std": np.sqrt(measures.squared_deviations / areas) * np.abs(gains),
        "min": np.where(gains < 0, *ends[::-1]),
        "max": np.where(gains < 0, *ends),
        "sum": measures.sums * gains + offsets * areas,
    }
    columns = {"label": _widened(measures.labels, measures), "area": measures.areas}
    columns |= _numbered("bbox", np.hstack([measures.lows[:, axes], measures.highs[:, axes]]))
    columns |= _numbered("centroid", centroids)
    for name, block in values.items():
        columns |= _numbered(f"intensity_{name}", block)
    columns |= _shapes(measures, scale) | _in_units(measures, centroids, scale)
    titles = band_titles(scale.band_names or ())
    return columns | {f"{name}_{title}": block[:, band] for name, block in values.items() for band, title in titles}


def edge_columns(measures: Measures) -> Columns:
    order = np.lexsort(measures.pairs.T[::-1])
    a, b = _widened(measures.pairs[order], measures).T
    return {"label_a": a, "label_b": b, "length": measures.lengths[order]}


def band_titles(names: Sequence[str]) -> list[tuple[int, str]]:
    """The number and the name of each band that has one, fit to end a column's name.

    Some spreadsheets start a new cell at a semicolon, and a GeoPackage tells no upper case from lower.
    """
    titles: dict[str, tuple[int, str]] = {}
    for band, name in enumerate(names):
        title = " ".join("".join(c if c.isprintable() and c != ";" else " " for c in name or "").split())
        while title.lower() in titles:
            title += f"-{band}"
        if title:
            titles[title.lower()] = band, title
    return list(titles.values())


def transform_of(georeference: Any) -> Any:
    """The affine transform from pixels to the map, or None."""
    return georeference.affine() if isinstance(georeference, placement.Georeference) else None


def _widened(labels: np.ndarray, measures: Measures) -> np.ndarray:
    return labels.astype(np.int64 if int(measures.labels.max(initial=0)) < 2**63 else np.uint64)


def _numbered(name: str, block: np.ndarray) -> Columns:
    return {f"{name}-{i}" if block.shape[1] > 1 else name: column for i, column in enumerate(block.T)}


def _covariances(measures: Measures, dimensions: int) -> np.ndarray:
    means = measures.offset_sums[:, -dimensions:] / measures.areas[:, None]
    covariances = measures.moments[:, -dimensions:, -dimensions:] / measures.areas[:, None, None]
    return covariances - means[:, :, None] * means[:, None, :]


def _diameters(sizes: np.ndarray, dimensions: int) -> np.ndarray:
    """Of the discs or the balls that have these areas or volumes."""
    return (2 * dimensions * sizes / math.pi) ** (1 / dimensions)


def _lengths(measures: Measures, steps: np.ndarray) -> Columns:
    """In the unit of `steps`. An outline's steps do not tell the axes apart, so it needs square pixels."""
    covariances = _covariances(measures, len(steps)) * np.outer(steps, steps)
    axes = np.sqrt(4 * (len(steps) + 2) * np.linalg.eigvalsh(covariances).clip(min=0))
    straight, diagonal = measures.outlines.T
    is_square = len(steps) == 2 and math.isclose(*steps, rel_tol=0.01)
    outline = {"perimeter": (straight + math.sqrt(2) * diagonal) / 2 * steps.mean()} if is_square else {}
    return outline | {"axis_major_length": axes[:, -1], "axis_minor_length": axes[:, 0]}


def _shapes(measures: Measures, scale: Scale) -> Columns:
    dimensions, steps = len(scale.shape), scale.steps / scale.steps.max()
    lows, highs = measures.lows[:, -dimensions:], measures.highs[:, -dimensions:]
    # As boxes and not points, pixels give even a line a width, and a rectangle the ratio of its sides.
    spreads = np.linalg.eigvalsh(
        (_covariances(measures, dimensions) + np.eye(dimensions) / 12) * np.outer(steps, steps)
    )
    columns = _lengths(measures, np.ones(dimensions)) | {"elongation": np.sqrt(spreads[:, -1] / spreads[:, 0])}
    if dimensions == 2:
        columns["solidity"] = measures.areas / hulls.convex_areas(measures.corners, (highs - lows)[:, 0])
    return columns | {
        "equivalent_diameter_area": _diameters(measures.areas, dimensions),
        "touches_frame": ((lows == 0) | (highs == scale.shape)).any(axis=1),
    }


def _in_units(measures: Measures, centroids: np.ndarray, scale: Scale) -> Columns:
    dimensions, unit = len(scale.shape), scale.unit or getattr(scale.spacing, "unit", None)
    if dimensions == 2 and (transform := transform_of(scale.georeference)):
        x, y = scale.georeference.mapped(centroids[:, ::-1] + 0.5).T
        ground, on_map = _ground_areas(centroids[:, 0], scale), abs(transform.determinant)
        name, power, size = ("scaled", "", on_map) if ground is None else ("m", "2", ground)
        places, steps = {"map_x": x, "map_y": y}, np.hypot(*np.reshape(transform[:6], (2, 3))[:, 1::-1])
        # A degree of longitude is shorter than one of latitude, so there only the area tells a length.
        in_degrees = (scale.georeference.crs or "").startswith("GEOG")
        lengths = (
            {}
            if in_degrees
            else {key: each * np.sqrt(size / on_map) for key, each in _lengths(measures, steps).items()}
        )
    else:
        if unit and scale.spacing and placement.metres(unit):
            symbol = placement.unit_symbol(unit)
            name, power = _IN_ASCII.get(symbol, symbol), str(dimensions)
        elif np.any(scale.steps != 1):
            name, power = "scaled", ""
        else:
            return {}
        size, lengths = scale.steps.prod(), _lengths(measures, scale.steps)
        places = _numbered(f"centroid_{name}", centroids * scale.steps)
        if scale.spacing and math.isnan(scale.spacing[0]):  # only what lies within a slice has a size
            return dict(list(places.items())[1:])
    lengths["equivalent_diameter"] = _diameters(measures.areas * size, dimensions)
    return (
        {f"area_{name}{power}": measures.areas * size}
        | places
        | {f"{key}_{name}": each for key, each in lengths.items()}
    )


def _ground_areas(rows: np.ndarray, scale: Scale) -> Any:
    """The square metres of a pixel in these rows, or None. In degrees and in Web Mercator they change with the row."""
    height, width = scale.shape

    def at(row: float) -> Any:
        speck = scale.georeference.moved(row + 0.5, width / 2, (1 / 32, 1 / 32))  # too small for the Earth's curve
        area = placement.pixel_area((0, 0), speck, None)
        return area and area * 32**2

    if (middle := at(height / 2)) == at(0):
        return middle
    sampled = np.linspace(0, height - 1, _SAMPLED_ROWS)
    return np.interp(rows, sampled, np.array(list(map(at, sampled)), np.float64))
