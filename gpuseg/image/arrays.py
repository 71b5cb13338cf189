"""Moving between the caller's kind of array (NumPy, CuPy, PyTorch, JAX, xarray, Dask) and ours (NumPy or CuPy).

None of those libraries is imported here: if the caller has one's array, it is loaded already.
"""

import contextlib
import numbers
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

_DLPACK_CUDA = (2, 13)  # device and managed memory
_DATA_ARRAY = ("xarray", "DataArray")
_LAZY_KINDS = (_DATA_ARRAY, ("dask.array", "Array"), ("zarr", "Array"), ("h5py", "Dataset"))
_NODATA_ATTRIBUTES = ("_FillValue", "missing_value", "nodata", "nodatavals")


def _library_of(array: Any) -> str:
    if isinstance(array, np.ndarray):
        return "numpy"
    for library, class_name in (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array")):
        if _is_from(array, library, class_name):
            return library
    return "numpy"


def _is_from(array: Any, module: str, class_name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(module), class_name, ()))


def is_lazy(value: Any) -> bool:
    """Whether it is an array whose values may not be in memory."""
    return not isinstance(value, np.ndarray) and any(_is_from(value, *kind) for kind in _LAZY_KINDS)


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or _library_of(value) != "numpy" or is_lazy(value)


def device_of(array: Any) -> int | None:
    """The number of the GPU that holds one of our arrays, or None on the host."""
    return None if isinstance(array, np.ndarray) else array.device.id


def on_device_of(array: Any) -> contextlib.AbstractContextManager[Any]:
    """CuPy computes on the current GPU, whichever holds the array, so this makes that one current."""
    return array.device if _library_of(array) == "cupy" else contextlib.nullcontext()


def _plain(array: Any, library: str) -> Any:
    """An array that NumPy and DLPack can take: with no gradient, and with float32 for bfloat16 and float8."""
    is_exotic = any(name in str(array.dtype) for name in ("bfloat", "float8"))
    if library == "torch":
        return array.detach().float() if is_exotic else array.detach()
    with on_device_of(array):
        return array.astype("float32") if is_exotic else array


def _is_sharded(array: Any, library: str) -> bool:
    return library == "jax" and len(array.devices()) > 1


def to_numpy(array: Any) -> np.ndarray:
    """Any supported array as a NumPy array on the host."""
    library = _library_of(array)
    if library == "numpy":
        return np.asarray(array)
    array = _plain(array, library)
    if library == "cupy":
        with array.device:
            return array.get()
    return array.numpy(force=True) if library == "torch" else np.asarray(array)


def loaded(array: Any) -> np.ndarray:
    """As `to_numpy`, but a masked array stays one, also if Dask computes it."""
    values = _computed(array)
    return values if isinstance(values, np.ndarray) else to_numpy(values)


def _computed(array: Any) -> Any:
    values = array.data if _is_from(array, *_DATA_ARRAY) else array
    return values.compute() if _is_from(values, "dask.array", "Array") else values


def entries(stack: Any, on_device: bool) -> Iterator[Any]:
    """The images of a stack. A lazy one is loaded a chunk at a time, and its images keep what marks missing data."""
    if not is_lazy(stack):
        yield from stack if isinstance(stack, np.ndarray) else adopt(stack, on_device)
        return
    step = int(np.max((stack.chunks or (1,))[0]))
    for start in range(0, stack.shape[0], max(step, 1)):
        chunk = stack[start : start + step]
        yield from chunk.compute() if hasattr(chunk, "compute") else chunk


def adopt(array: Any, on_device: bool) -> Any:
    """A view of the array as ours. With `on_device`, one on a GPU stays there, as a CuPy array."""
    if is_lazy(array) and isinstance(array := _computed(array), np.ndarray):
        return array  # with any mask, for `missing_values`; `readable` takes that off
    library = _library_of(array)
    if on_device and library == "cupy":
        return array if array.dtype.kind in "buif" else _plain(array, library)
    if on_device and library != "numpy" and not _is_sharded(array, library):
        array = _plain(array, library)
        if array.__dlpack_device__()[0] in _DLPACK_CUDA:
            return sys.modules["cupy"].from_dlpack(array)
    return to_numpy(array)


def nodata_of(array: Any) -> tuple[float, ...]:
    """The values that stand for no data in an xarray, Zarr or HDF5 array, by rioxarray's and netCDF's attributes."""
    attributes = getattr(array, "attrs", {})
    stated = [value for name in _NODATA_ATTRIBUTES for value in np.ravel(attributes.get(name, ()))]
    return tuple(dict.fromkeys(float(value) for value in stated if isinstance(value, numbers.Real)))


def is_dark_or_saturated(nodata: Any, dtype: np.dtype) -> bool:
    """Whether real pixels can have this nodata value in some bands, so that it only counts where all have it."""
    return dtype == np.uint8 or not np.any(nodata)


def missing_values(array: Any, adopted: Any, channel_axis: int | None = None) -> np.ndarray | None:
    """The values that the caller's array itself marks as missing, if it has such a mark."""
    marks = [np.ma.getmaskarray(each) for each in (array, adopted) if _is_from(each, "numpy.ma", "MaskedArray")]
    if is_lazy(array):
        values = to_numpy(adopted)
        for nodata in nodata_of(array):
            found = values == nodata
            if channel_axis is not None and is_dark_or_saturated(nodata, values.dtype):
                found &= found.all(axis=channel_axis, keepdims=True)
            marks.append(found)
        if _is_from(array, *_DATA_ARRAY) and values.dtype.kind == "f":  # xarray's own mark is NaN
            marks.append(~np.isfinite(values))
    if not marks:
        return None
    missing = np.logical_or.reduce(marks)
    if is_lazy(array) and channel_axis is not None:  # as in a file, a band with no data at all masks nothing
        dead = missing.all(axis=tuple(axis for axis in range(missing.ndim) if axis != channel_axis), keepdims=True)
        missing = missing if dead.all() else missing & ~dead
    return missing


def zero_where_missing(layer: Any) -> Any:
    """A mask, markers or the like, with 0 wherever the array itself says that it has no data."""
    if not (is_lazy(layer) or _is_from(layer, "numpy.ma", "MaskedArray")):
        return layer
    values = loaded(layer)
    missing = missing_values(layer, values)
    return values if missing is None else np.where(missing, False, np.asarray(values))


def readable(array: Any) -> Any:
    """One of our arrays, copied if the kernels cannot read its type or alignment."""
    if not isinstance(array, np.ndarray):
        return array
    array = np.asarray(array)
    if array.dtype == np.longdouble:
        return array.astype(np.float64)
    return array if array.dtype.isnative and array.flags.aligned else array.astype(array.dtype.newbyteorder("="))


def copy(value: Any) -> Any:
    """A copy of an array; anything else as it is."""
    if not is_array(value):
        return value
    if is_lazy(value) and not hasattr(value, "copy"):
        return to_numpy(value)
    with on_device_of(value):
        return value.detach().clone() if _library_of(value) == "torch" else value.copy()


def nonzero(array: Any) -> Any:
    with on_device_of(array):
        return array != 0


def is_all_true(mask: Any) -> bool:
    with on_device_of(mask):
        return bool(mask.all())


def take(array: Any, indices: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """On the host, the entries of one of our arrays at these flat indices into its first axes, which have `shape`."""
    if isinstance(array, np.ndarray) and array.flags.c_contiguous:  # this way is several times as fast
        return array.reshape(-1, *array.shape[len(shape) :]).take(indices, axis=0)
    with on_device_of(array):
        return to_numpy(array[tuple(map(Origin.of(array).restore, np.unravel_index(indices, shape)))])


def highest(labels: Any) -> int:
    with on_device_of(labels):
        return int(labels.max())


def stack(images: Iterator[Any], count: int) -> Any:
    """Our arrays as one, or None if there are none. The host copies each while later ones are computed."""
    first = next(images, None)
    if first is None:
        return None
    if not isinstance(first, np.ndarray):
        every = [first, *images]
        with first.device:
            return sys.modules["cupy"].concatenate(every).reshape(count, *first.shape)
    whole = np.empty((count, *first.shape), first.dtype)
    whole[0] = first
    for index, image in enumerate(images, 1):
        whole[index] = image
    return whole


@dataclass(frozen=True)
class Origin:
    """The kind and the device of a caller's array, to give results back as."""

    library: str = "numpy"
    device: Any = None
    #: For a `DataArray`: one with its dimensions and coordinates but no values, and the axis of any channels.
    outline: Any = field(default=None, compare=False)
    channel_axis: int = -1

    @classmethod
    def of(cls, array: Any, channel_axis: Any = "auto") -> "Origin":
        if _is_from(array, *_DATA_ARRAY):
            outline = array.copy(deep=False, data=np.broadcast_to(False, array.shape))
            axis = int(channel_axis) if isinstance(channel_axis, numbers.Integral) else -1
            return cls("xarray", None, outline, axis)
        library = _library_of(array)
        if _is_sharded(array, library):  # its sharding may name axes that the labels do not have
            return cls(library, min(array.devices(), key=lambda device: device.id))
        return cls() if library == "numpy" else cls(library, array.device)

    def restore(self, array: Any) -> Any:
        module = sys.modules[self.library]
        if self.library == "numpy":
            return to_numpy(array)
        if self.library == "xarray":
            return _with_coordinates(to_numpy(array), self.outline, self.channel_axis)
        if self.library == "cupy":
            with self.device:
                return module.asarray(array)
        with on_device_of(array):
            if self.library == "torch":
                return _in_pytorchs_memory(module.from_dlpack(array).to(self.device))
            if not isinstance(array, np.ndarray):
                array = module.numpy.from_dlpack(array.copy())  # XLA needs more alignment than a slice has
            return module.device_put(array, self.device)


def _with_coordinates(labels: np.ndarray, outline: Any, channel_axis: int) -> Any:
    dimensions = list(outline.dims)
    if labels.ndim < outline.ndim:
        del dimensions[channel_axis]
    coordinates = {name: each for name, each in outline.coords.items() if set(each.dims) <= set(dimensions)}
    result = type(outline)(labels, coordinates, dimensions, "labels")
    # It names the coordinate that holds the CRS.
    if mapping := outline.encoding.get("grid_mapping", outline.attrs.get("grid_mapping")):
        result.encoding["grid_mapping"] = mapping
    return result


def _in_pytorchs_memory(tensor: Any) -> Any:
    """A copy of a tensor on a GPU. CuPy would reuse its memory while PyTorch's streams still had reads of it queued."""
    if not tensor.is_cuda:
        return tensor
    own = tensor.clone()
    sys.modules["torch"].cuda.current_stream(tensor.device).synchronize()
    return own


def look_up(table: np.ndarray, indices: Any) -> Any:
    """`table[indices]`, in the indices' kind of array and on their device."""
    if isinstance(indices, np.ndarray):
        return table.take(indices)
    if _is_from(indices, *_DATA_ARRAY):
        return indices.copy(data=table.take(indices.values))
    with on_device_of(indices):
        return Origin.of(indices).restore(table)[indices]
