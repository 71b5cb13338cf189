"""What a TIFF's header says: which pages are the image, their axes, spacing and place on the map."""

import math
from dataclasses import dataclass
from typing import Any, BinaryIO
from xml.etree import ElementTree

import imagecodecs
import numpy as np
import tifffile

from gpuseg.io.errors import Refused
from gpuseg.io.pixels import check_header, upright

GDAL_NODATA = 42113
# Pixel scale, tie points, transformation, the three GeoKey tags, and a raw scene's RPC model.
_GEO_TAGS = (33550, 33922, 34264, 34735, 34736, 34737, 50844)
_FAX = (tifffile.COMPRESSION.CCITTRLE, tifffile.COMPRESSION.CCITTFAX3, tifffile.COMPRESSION.CCITTFAX4)
_METRES = {"m": 1.0, "cm": 1e-2, "mm": 1e-3, "nm": 1e-9, "Å": 1e-10, "pm": 1e-12}
_METRES |= dict.fromkeys(["µm", "μm", "um", "\\u00B5m", "micron", "microns"], 1e-6)


def open_tiff(file: BinaryIO) -> Any:
    # Each file stands alone, also where its OME metadata points at others.
    return tifffile.TiffFile(file, _multifile=False)


@dataclass(frozen=True)
class Layout:
    """The image in a TIFF: one series of pages, or several alike that were appended one by one."""

    tiff: Any
    parts: list[Any]
    axes: str
    shape: tuple[int, ...]

    @classmethod
    def of(cls, tiff: Any) -> "Layout":
        parts = [series for series in tiff.series if not _is_aside(series)]
        if not parts:
            raise Refused("it holds no full-size image")
        first = parts[0]
        alike = all((part.shape, part.dtype) == (first.shape, first.dtype) for part in parts)
        if len(parts) > 1 and (first.kind == "ome" or not alike):
            raise Refused(f"it holds {len(parts)} separate images; save each in a file of its own")
        lengths = zip("I" + first.axes, (len(parts), *first.shape), strict=True)
        axes, shape = zip(*((axis, n) for axis, n in lengths if n != 1 or axis in "YX"), strict=True)
        return cls(tiff, parts, "".join(axes), shape)

    @property
    def page(self) -> Any:
        return self.parts[0].keyframe

    @property
    def orientation(self) -> int:
        return int(self.page.tags.valueof("Orientation", 1))

    def load(self, channel_axes: list[int]) -> np.ndarray:
        """The samples as stored, once the header has passed the limits."""
        bands = math.prod(self.shape[axis] for axis in channel_axes)
        spatial = [length for axis, length in enumerate(self.shape) if axis not in channel_axes]
        check_header(spatial, bands, self.parts[0].dtype.itemsize)
        for page in (page for part in self.parts for page in part):
            if page is None:
                raise EOFError("some of its pages are missing")
            self._check_whole(page)
        if self._needs_libtiff():
            self.tiff.filehandle.seek(0)
            contents = self.tiff.filehandle.read()
            arrays = [self._decode_with_libtiff(contents, page.index) for part in self.parts for page in part]
        else:
            arrays = [part.asarray() for part in self.parts]
        return (np.stack(arrays) if len(arrays) > 1 else arrays[0]).reshape(self.shape)

    def _check_whole(self, page: Any) -> None:
        ends = (start + count for start, count in zip(page.dataoffsets, page.databytecounts, strict=True))
        if max(ends) > self.tiff.filehandle.size:
            raise EOFError("its pixels run past the end of the file")

    def _needs_libtiff(self) -> bool:
        """tifffile makes RGB of YCbCr only in an interleaved JPEG, and decodes some faxes wrongly."""
        page = self.page
        if page.photometric == tifffile.PHOTOMETRIC.YCBCR:
            return page.compression != tifffile.COMPRESSION.JPEG or not self.axes.endswith("S")
        return page.compression in _FAX

    def _decode_with_libtiff(self, contents: bytes, index: int) -> np.ndarray:
        if self.page.compression in _FAX:
            return imagecodecs.tiff_decode(contents, index=index)
        rgb = imagecodecs.tiff_decode(contents, index=index, asrgb=True)[..., :3]
        rgb = upright(rgb, (self.orientation - 1) % 4 + 1)  # libtiff mirrors but never transposes: undo that
        return rgb if self.axes.endswith("S") else np.moveaxis(rgb, -1, 0)

    def internal_mask(self) -> np.ndarray | None:
        """The validity mask that GDAL keeps in a page of its own."""
        size = (self.page.imagelength, self.page.imagewidth)
        for series in self.tiff.series:
            if series.keyframe.is_mask and series.shape == size:
                self._check_whole(series.keyframe)
                return series.asarray() > 0
        return None

    def georeference(self) -> tuple[Any, ...]:
        tags = (self.page.tags[code] for code in _GEO_TAGS if code in self.page.tags)
        return tuple((tag.code, int(tag.dtype), tag.count, self._value(tag), True) for tag in tags)

    def _value(self, tag: Any) -> Any:
        if tag.dtype == tifffile.DATATYPE.ASCII:  # as bytes: GeoKeys point into this text by offset
            self.tiff.filehandle.seek(tag.valueoffset)
            return self.tiff.filehandle.read(tag.count)
        return tuple(np.ravel(tag.value).tolist())

    def spacing(self) -> tuple[float, ...] | None:
        """The voxel size along Z, Y and X in X's unit, where OME or ImageJ metadata gives it."""
        if "Z" not in self.axes and not (self.tiff.is_imagej and "I" in self.axes):
            return None
        if self.tiff.is_ome:
            stated = ElementTree.fromstring(self.tiff.ome_metadata).findall(".//{*}Pixels")[0].attrib
            steps = [float(stated.get(f"PhysicalSize{axis}", 0)) for axis in "ZYX"]
            units = [stated.get(f"PhysicalSize{axis}Unit", "µm") for axis in "ZYX"]
        elif {"spacing", "unit"} & (stated := self.tiff.imagej_metadata or {}).keys():
            across, down = self.page.resolution
            # ImageJ leaves out a spacing of 1, and the unit of an axis that shares X's.
            steps = [abs(float(stated.get("spacing", 1))), down and 1 / down, across and 1 / across]
            units = [stated.get(key, stated.get("unit", "")) for key in ("zunit", "yunit", "unit")]
        else:
            return None
        if len(set(units)) > 1:
            if not _METRES.keys() >= set(units):
                return None
            steps = [step * _METRES[unit] / _METRES[units[-1]] for step, unit in zip(steps, units, strict=True)]
        return tuple(steps) if all(0 < step < math.inf for step in steps) else None


def _is_aside(series: Any) -> bool:
    """Overviews, masks and a slide's thumbnail or label accompany the image."""
    page = series.keyframe
    return page.is_reduced or page.is_mask or page.is_subifd or series.name in ("Thumbnail", "Label", "Macro")
