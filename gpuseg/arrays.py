"""Moving between the caller's kind of array (NumPy, CuPy, PyTorch, JAX) and ours (NumPy or CuPy).

None of those libraries is imported here: if the caller has one's array, it is loaded already.
"""

import sys
from dataclasses import dataclass
from typing import Any

import numpy as np

_DLPACK_CUDA = (2, 13)  # device and managed memory


def _library_of(array: Any) -> str:
    for library, class_name in (("torch", "Tensor"), ("cupy", "ndarray"), ("jax", "Array")):
        if isinstance(array, getattr(sys.modules.get(library), class_name, ())):
            return library
    return "numpy"


def is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray) or _library_of(value) != "numpy"


def device_of(array: Any) -> int | None:
    """The number of the GPU that holds one of our arrays, or None on the host."""
    return None if isinstance(array, np.ndarray) else array.device.id


def _plain(array: Any, library: str) -> Any:
    """A tensor that DLPack can carry: without its gradient, and in a float type that NumPy has."""
    if library == "torch":
        array = array.detach()
        return array.float() if array.is_floating_point() and "bfloat" in str(array.dtype) else array
    return array.astype("float32") if str(array.dtype) == "bfloat16" else array


def to_numpy(array: Any) -> np.ndarray:
    """Any supported array as a NumPy array on the host."""
    library = _library_of(array)
    if library == "cupy":
        return array.get()
    if library == "torch":
        return _plain(array, library).cpu().numpy()
    return np.asarray(_plain(array, library) if library == "jax" else array)


def adopt(array: Any, on_device: bool) -> Any:
    """A view of the array as ours. With `on_device`, one on a GPU stays there, as a CuPy array."""
    library = _library_of(array)
    if on_device and library == "cupy":
        return array
    if on_device and library != "numpy":
        array = _plain(array, library)
        if array.__dlpack_device__()[0] in _DLPACK_CUDA:
            return sys.modules["cupy"].from_dlpack(array)
    array = to_numpy(array)
    if array.dtype == np.longdouble:
        return array.astype(np.float64)
    return (
        array if array.dtype.isnative and array.flags.aligned else array.astype(array.dtype.newbyteorder("="))
    )


def copy(value: Any) -> Any:
    """A copy of an array; anything else as it is."""
    if not is_array(value):
        return value
    return value.detach().clone() if _library_of(value) == "torch" else value.copy()


def stack(images: list[Any]) -> Any:
    return sys.modules[_library_of(images[0])].stack(images)


@dataclass(frozen=True)
class Origin:
    """The kind and the device of a caller's array, to give results back as."""

    library: str = "numpy"
    device: Any = None

    @classmethod
    def of(cls, array: Any) -> "Origin":
        library = _library_of(array)
        return cls() if library == "numpy" else cls(library, array.device)

    def restore(self, array: Any) -> Any:
        module = sys.modules[self.library]
        if self.library == "numpy":
            return to_numpy(array)
        if self.library == "cupy":
            with self.device:
                return module.asarray(array)
        if self.library == "torch":
            return module.from_dlpack(array).to(self.device)
        return module.device_put(
            array if isinstance(array, np.ndarray) else module.numpy.from_dlpack(array), self.device
        )


def look_up(table: np.ndarray, indices: Any) -> Any:
    """`table[indices]`, in the indices' kind of array and on their device."""
    if isinstance(indices, np.ndarray):
        return table.take(indices)
    return Origin.of(indices).restore(table)[indices]
