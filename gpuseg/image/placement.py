"""Where an image lies on the map, and how large its pixels are."""

import dataclasses
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

_METRES = {"km": 1e3, "m": 1.0, "cm": 1e-2, "mm": 1e-3, "µm": 1e-6, "nm": 1e-9, "Å": 1e-10, "pm": 1e-12, "in": 0.0254}
_NAMES = {
    "km": ("kilometer", "kilometre"),
    "m": ("meter", "metre"),
    "cm": ("centimeter", "centimetre"),
    "mm": ("millimeter", "millimetre"),
    "µm": ("um", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"),
    "nm": ("nanometer", "nanometre"),
    "Å": ("å", "\\u00c5", "angstrom"),
    "pm": ("picometer", "picometre"),
    "in": ("inch", "inche"),
}
_SYMBOLS = {name: symbol for symbol, names in _NAMES.items() for name in names}
CRS_ITEM = "GPUSEG_CRS"  # where a label file keeps a coordinate system that GeoTIFF cannot express
_SCALE_TOLERANCE = 0.01  # UTM and national grids are truer than this; Web Mercator is not


def unit_symbol(unit: str) -> str:
    """One spelling for each unit of length that is known, and any other as it is."""
    return _SYMBOLS.get(unit.lower().removesuffix("s"), unit)


def metres(unit: str | None) -> float | None:
    """The length of a unit such as "µm", "um" or "microns", or None if it is unknown."""
    return _METRES.get(unit_symbol(unit or ""))


def in_one_unit(steps: dict[str, float], units: dict[str, Any]) -> tuple[dict[str, float], str | None]:
    """Steps along Z, Y and X, each in its own unit, in that of X. Only a unit of length is named."""
    if units.get("X") and not units.get("Z"):  # a number with no unit beside real sizes only fills the place
        steps = {axis: step for axis, step in steps.items() if axis != "Z"}
    lengths: dict[str, Any] = {axis: metres(str(units[axis])) for axis in steps}
    if "X" in steps and all(lengths.values()):
        return {axis: step * (lengths[axis] / lengths["X"]) for axis, step in steps.items()}, unit_symbol(units["X"])
    return steps if len({units[axis] for axis in steps}) == 1 else {}, None


class Spacing(tuple[float, ...]):
    """A pixel's size along each axis: a tuple that also knows its `unit`, so that label files keep it.

    The distance between slices is NaN if it is unknown. `origin` is the first pixel's place, unless that is 0.
    """

    unit: str | None
    origin: tuple[float, ...] | None

    def __new__(cls, steps: Iterable[float], unit: str | None = None, origin: Sequence[float] | None = None) -> Self:
        # One and the same NaN equals itself within tuples.
        spacing = super().__new__(cls, (math.nan if math.isnan(step) else float(step) for step in steps))
        spacing.unit = unit_symbol(unit) if unit else None
        spacing.origin = tuple(map(float, origin)) if origin and any(origin) else None
        return spacing


def without_unknown(spacing: Sequence[float]) -> tuple[float, ...]:
    """Slices at an unknown distance are segmented as if they lay a pixel's width apart."""
    return tuple(spacing[-1] if math.isnan(step) else step for step in spacing)


@dataclass(frozen=True)
class Georeference:
    """An image's place on the map, as GDAL describes it. It is false if there is none.

    Attributes
    ----------
    crs : str or None
        The coordinate system of the transform or the control points, as WKT.
    transform : tuple or None
        `(a, b, c, d, e, f)`: the corner of a pixel is at `x = a * column + b * row + c, y = d * column + e * row + f`.
    gcps : tuple
        Ground control points, each `(row, column, x, y, z)`.
    rpcs : tuple
        The names and values of a raw scene's rational polynomial model.

    Examples
    --------
    >>> Georeference(transform=(10, 0, 500, 0, -10, 900)).moved(2, 3).transform
    (10, 0, 530, 0, -10, 880)
    """

    crs: str | None = field(default=None, repr=False)
    transform: tuple[float, ...] | None = None
    gcps: tuple[tuple[float, ...], ...] = field(default=(), repr=False)
    rpcs: tuple[tuple[str, str], ...] = field(default=(), repr=False)

    def __bool__(self) -> bool:
        return bool(self.crs or self.transform or self.gcps or self.rpcs)

    @classmethod
    def of(cls, dataset: Any) -> Self:
        """That of an open rasterio dataset."""
        transform = None if dataset.transform.is_identity else tuple(dataset.transform)[:6]
        points, crs = dataset.gcps
        if transform or not points:  # a GeoTIFF holds one or the other
            points, crs = [], dataset.crs
        gcps = tuple((point.row, point.col, point.x, point.y, point.z or 0.0) for point in points)
        rpcs = tuple(sorted(dataset.tags(ns="RPC").items()))
        return cls(crs.to_wkt(version="WKT2_2019") if crs else dataset.tags().get(CRS_ITEM), transform, gcps, rpcs)

    def profile(self) -> dict[str, Any]:
        """The arguments with which `rasterio.open` places a new file here."""
        from rasterio import Affine, control, crs

        return {
            "crs": crs.CRS.from_wkt(self.crs) if self.crs else crs.CRS(),
            "transform": self.transform and Affine(*self.transform),
            "gcps": [control.GroundControlPoint(*point) for point in self.gcps] or None,
            "rpcs": dict(self.rpcs) or None,
        }

    def affine(self) -> Any:
        """The transform as rasterio's `Affine`, or the best fit to the control points, or None."""
        if not self.transform and len(self.gcps) < 3:
            return None
        from rasterio.transform import from_gcps

        profile = self.profile()
        return profile["transform"] or from_gcps(profile["gcps"])

    def mapped(self, points: np.ndarray, back: bool = False) -> np.ndarray:
        """(n, 2) points from (column, row) to the map, or `back`, as GDAL takes them. Equal points stay equal."""
        if self.transform:
            across, down, corner = np.reshape((~self.affine() if back else self.transform)[:6], (2, 3)).T
            return points[:, :1] * across + points[:, 1:] * down + corner
        from rasterio.transform import GCPTransformer

        with GCPTransformer(self.profile()["gcps"]) as curved:
            if not len(points):
                return points
            found = curved.rowcol(*points.T, op=float)[::-1] if back else curved.xy(*points.T[::-1], offset="ul")
        return np.column_stack(found)

    def moved(self, row: float, column: float, scale: Sequence[float] = (1, 1)) -> Self:
        """That of an image whose corner is at this row and column, and whose pixels are `scale` times as large."""
        down, across = scale
        if (row, column, down, across) == (0, 0, 1, 1):
            return self
        transform, rpcs = self.transform, dict(self.rpcs)
        if transform:
            a, b, c, d, e, f = transform
            transform = (a * across, b * down, c + a * column + b * row, d * across, e * down, f + d * column + e * row)
        gcps = tuple(((y - row) / down, (x - column) / across, *ground) for y, x, *ground in self.gcps)
        for axis, start, step in (("LINE", row, down), ("SAMP", column, across)) if rpcs else ():
            offset, span = (float(rpcs[f"{axis}_{name}"].split()[0]) for name in ("OFF", "SCALE"))
            # The model counts from the centre of the first pixel.
            rpcs |= {f"{axis}_OFF": repr((offset + 0.5 - start) / step - 0.5), f"{axis}_SCALE": repr(span / step)}
        return dataclasses.replace(self, transform=transform, gcps=gcps, rpcs=tuple(rpcs.items()))

    def to_json(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        gcps, rpcs = (tuple(map(tuple, fields[name])) for name in ("gcps", "rpcs"))
        return cls(fields["crs"], fields["transform"] and tuple(fields["transform"]), gcps, rpcs)


@dataclass(frozen=True)
class Place:
    """Where an image lies on the map, and how large its pixels are."""

    georeference: Any = ()
    spacing: Spacing | None = None
    #: A pixel's size in those of its pyramid's first level, and its time point. Slide viewers count in these.
    downsample: tuple[float, ...] = (1.0, 1.0)
    frame: int = 0

    @classmethod
    def of(cls, image: Any, frame: int | None = None) -> Self:
        """That of a `Raster` or of an opened file."""
        spacing = image.spacing and Spacing(image.spacing, image.unit, getattr(image.spacing, "origin", None))
        return cls(image.georeference, spacing or None, image.downsample, frame or 0)

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        georeference = Georeference.from_json(fields["georeference"]) if fields["georeference"] else ()
        spacing = Spacing(fields["spacing"], fields["unit"], fields.get("origin")) if fields["spacing"] else None
        return cls(georeference, spacing, tuple(fields.get("downsample", (1.0, 1.0))), fields.get("frame", 0))

    def to_json(self) -> dict[str, Any]:
        georeference = self.georeference.to_json() if self.georeference else None
        sizes = {name: self.spacing and getattr(self.spacing, name) for name in ("unit", "origin")}
        return vars(self) | {"georeference": georeference} | sizes

    def pixel_area(self, shape: Sequence[int]) -> float | None:
        return pixel_area(shape, self.georeference, self.spacing)


def pixel_area(
    shape: Sequence[int], georeference: Any, spacing: Sequence[float] | None, unit: str | None = None
) -> float | None:
    """The area of one pixel in square metres, on the map or under the microscope, or None if it is unknown.

    Where the map's own units are not true to the ground, as with degrees or Web Mercator, it is measured at the
    centre of an image of this spatial `shape`.

    Examples
    --------
    >>> pixel_area((4, 4), (), (2, 3), "m")
    6.0
    """
    if georeference and georeference.crs and (transform := georeference.affine()):
        return _area_on_the_ground(georeference.profile()["crs"], transform, shape[-2] / 2, shape[-1] / 2)
    length = metres(unit or getattr(spacing, "unit", None))
    return spacing[-2] * spacing[-1] * length**2 if spacing and length else None


def _area_on_the_ground(crs: Any, transform: Any, row: float, column: float) -> float | None:
    from rasterio import transform as transforms
    from rasterio import warp

    stated = None if crs.is_geographic else abs(transform.determinant) * crs.units_factor[1] ** 2
    xs, ys = transforms.xy(transform, [row, row, row + 1], [column, column + 1, column], offset="ul")
    try:
        corner, right, below = np.transpose(warp.transform(crs, "EPSG:4978", xs, ys, [0, 0, 0]))  # from Earth's centre
    except Exception:  # a local grid or another planet; rasterio's classes for GDAL's errors are private
        return stated
    true = float(np.linalg.norm(np.cross(right - corner, below - corner)))
    if not np.isfinite(true) or (stated and abs(true - stated) <= _SCALE_TOLERANCE * stated):
        return stated
    return true
