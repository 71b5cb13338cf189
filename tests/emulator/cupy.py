"""A strict stand-in for the part of CuPy that gpuseg uses, with two emulated devices.

Arrays are opaque, and new memory is poisoned. A stream does its work only when the host waits for it, the
latest that CUDA allows, so reading a result too early or dropping pinned memory too soon spoils it.
"""

import functools
import operator
import re
import threading
import weakref
from collections import Counter, deque
from types import SimpleNamespace

import numpy as np

from gpuseg.backends.cuda import modules
from tests.emulator import device

__version__ = "14.2.0, emulated"
SMALL_COPY = 2**16  # CUDA may wait for the stream before it copies more than this from pageable memory


class Machine:
    """What a test sets and what it counts. `machine` is the one in use."""

    def __init__(self, seed=0, capacity=2**36, source=None):
        self.source = source  # that the device runs in place of gpuseg's kernels
        self.random = np.random.default_rng(seed)
        self.capacity, self.driver = capacity, 13000
        self.used = self.peak = self.pool_limit = 0
        self.counts = Counter()
        self.faults, self.pooling_streams = [], set()
        self.default_streams = [Stream(device_id=number) for number in range(2)]

    def count(self, name, amount=1):
        self.counts[name] += amount


_lock = threading.RLock()


class _OfThread(threading.local):
    def __init__(self):
        self.devices, self.streams = [0], []


_thread = _OfThread()


class Device:
    def __init__(self, device=None):
        self.id = _thread.devices[-1] if device is None else operator.index(device)

    def __enter__(self):
        _thread.devices.append(self.id)
        return self

    def __exit__(self, *_):
        _thread.devices.pop()

    def __eq__(self, other):
        return self.id == other.id

    @property
    def mem_info(self):
        return machine.capacity - machine.used, machine.capacity


class Stream:
    def __init__(self, non_blocking=False, device_id=None):
        self.device_id, self.work, self.is_busy = Device(device_id).id, deque(), False

    def queue(self, action):
        self.work.append(action)
        self.is_busy = True

    def __enter__(self):
        _thread.streams.append(self)
        return self

    def __exit__(self, *_):
        _thread.streams.pop()

    def synchronize(self):
        with _lock:
            if self.is_busy:
                machine.count("syncs")
            self.is_busy = False
            while self.work:
                self.work.popleft()()
            if machine.faults:
                raise device.DeviceFault(machine.faults.pop())


def get_current_stream():
    number = Device().id
    return next((s for s in _thread.streams[::-1] if s.device_id == number), machine.default_streams[number])


class OutOfMemoryError(MemoryError):
    pass


class _Allocation:
    """As in CuPy's pool, freed memory is safe only for the work already queued on the stream that took it."""

    def __init__(self, nbytes):
        with _lock:
            if machine.used + nbytes > (machine.pool_limit or machine.capacity):
                machine.count("refused allocations")
                raise OutOfMemoryError(f"Out of memory allocating {nbytes:,} bytes")
            machine.count("allocations")
            machine.used += nbytes
            machine.peak = max(machine.peak, machine.used)
            self.poison = (0x7F, 0xFF, 0xA5)[machine.random.integers(3)]
        self.machine, self.stream, self.margin = machine, get_current_stream(), 0
        machine.pooling_streams.add(self.stream)
        self.bytes = np.full(nbytes, self.poison, np.uint8)

    def __del__(self):
        if not hasattr(self, "bytes"):
            return
        owner, memory, margin, poison = self.machine, self.bytes, self.margin, self.poison
        owner.used -= memory.size

        def release():
            if margin and (np.r_[memory[:margin], memory[-margin:]] != poison).any():
                owner.faults.append(f"a kernel wrote outside a buffer of {memory.size - 2 * margin} bytes")
            memory[:] = poison

        self.stream.work.append(release)


class ndarray:
    __array_ufunc__ = None

    def __init__(self, values, allocation):
        self._values, self._allocation = values, allocation
        self.device = Device(allocation.stream.device_id)

    def __getattr__(self, name):
        if name not in ("shape", "dtype", "strides", "ndim", "size", "nbytes"):
            raise AttributeError(f"the stand-in for CuPy has no ndarray.{name}")
        return getattr(self._values, name)

    @property
    def data(self):
        return SimpleNamespace(ptr=self._values.ctypes.data)

    def __array__(self, *_, **__):
        raise TypeError("Implicit conversion to a NumPy array is not allowed")

    def _view(self, values):
        assert np.may_share_memory(values, self._values) or not values.size, "CuPy would copy here"
        return ndarray(values, self._allocation)

    def __len__(self):
        return len(self._values)

    def __iter__(self):
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index):
        if isinstance(index, ndarray):
            return _compute(np.take, index.shape, self.dtype, self, index)
        if isinstance(index, tuple) and isinstance(index[0], ndarray):
            shape = index[0].shape + self.shape[len(index) :]
            return _compute(lambda values, *places: values[places], shape, self.dtype, self, *index)
        return self._view(self._values[index])

    def __setitem__(self, index, other):
        target, values = self._values[index], other._values
        get_current_stream().queue(lambda: np.copyto(target, values))

    def reshape(self, *shape):
        return self._view(self._values.reshape(*shape))

    def transpose(self, *axes):
        return self._view(self._values.transpose(*axes))

    def view(self, dtype):
        return self._view(self._values.view(dtype))

    def copy(self):
        return _compute(np.copy, self.shape, self.dtype, self)

    def max(self):
        return _compute(np.max, (), self.dtype, self)

    def all(self):
        return _compute(np.all, (), np.dtype(bool), self).get()

    def __gt__(self, other):
        return _compute(operator.gt, self.shape, bool, self, other)

    def __ne__(self, other):
        return _compute(operator.ne, self.shape, bool, self, other)

    def __and__(self, other):
        return _compute(operator.and_, self.shape, bool, self, other)

    def __int__(self):
        return int(self.get())

    def sort(self):
        assert self.ndim == 1 and self._values.flags.c_contiguous and self.device == Device()
        machine.count("launches")
        empty(self.size, self.dtype)  # Thrust takes its scratch from the pool
        get_current_stream().queue(self._values.sort)

    def set(self, array):
        assert (array.dtype, array.shape) == (self.dtype, self.shape) and self._values.flags.c_contiguous
        machine.count("uploads")
        machine.count("bytes uploaded", array.nbytes)
        target, source = self._values, _pinned_twin(array)
        if source is None:
            source = array.copy()
            if array.nbytes > SMALL_COPY:
                get_current_stream().synchronize()
        get_current_stream().queue(lambda: np.copyto(target, source))

    def get(self, out=None):
        assert self.device == Device(), "the copy would not wait for the array's own device"
        machine.count("bytes downloaded", self.nbytes)
        out = np.empty(self.shape, self.dtype) if out is None else out
        assert (out.dtype, out.shape) == (self.dtype, self.shape)
        get_current_stream().queue(lambda: np.copyto(out, self._values))
        get_current_stream().synchronize()
        return out


def _compute(function, shape, dtype, *operands):
    """One of CuPy's own kernels."""
    if any(isinstance(x, np.ndarray) or (isinstance(x, ndarray) and x.device != Device()) for x in operands):
        raise ValueError("an operand is not on the current device")
    machine.count("launches")
    result = empty(shape, dtype)
    target, values = result._values, [x._values if isinstance(x, ndarray) else x for x in operands]
    get_current_stream().queue(lambda: np.copyto(target, function(*values)))
    return result


def empty(shape, dtype):
    allocation = _Allocation(int(np.prod(shape)) * np.dtype(dtype).itemsize)
    return ndarray(allocation.bytes.view(dtype).reshape(shape), allocation)


def asarray(array):
    if isinstance(array, ndarray):
        if array.device == Device():
            return array
        with array.device:
            array = array.get()
    result = empty(array.shape, array.dtype)
    machine.count("bytes uploaded", array.nbytes)
    target, source = result._values, array.copy()
    get_current_stream().queue(lambda: np.copyto(target, source))
    return result


def concatenate(arrays):
    shape = (sum(map(len, arrays)), *arrays[0].shape[1:])
    return _compute(lambda *each: np.concatenate(each), shape, arrays[0].dtype, *arrays)


_pinned = {}


def _alloc_pinned_memory(nbytes):
    """Once the caller drops it, the pool may give it to another thread, whatever copies are still queued."""
    memory = np.full(nbytes, 0xA5, np.uint8)
    lent, address = np.frombuffer(memoryview(memory), np.uint8), memory.ctypes.data
    _pinned[address] = memory
    weakref.finalize(lent, lambda: _pinned.pop(address).fill(0xA5))
    return memoryview(lent)


def _pinned_twin(array):
    """The same memory if it is pinned, as an array that does not keep the caller's alive."""
    for address, memory in list(_pinned.items()):
        if 0 <= (start := array.ctypes.data - address) < memory.size:
            return np.ndarray(array.shape, array.dtype, memory, start)
    return None


_all_kernels = functools.cache(modules.all_kernels)


class RawModule:
    def __init__(self, *, code, options):
        assert "--fmad=false" in options, "the emulator does not fuse multiply-adds"
        self._code = code

    def get_function(self, name):
        assert re.search(rf"KERNEL\([^)]*\)\s+void {name}\(", self._code), "the module lacks this kernel"
        # One build of all the kernels serves all of gpuseg's modules, which spares the tests dozens of builds.
        code = (machine.source or _all_kernels()) if f" {name}(" in _all_kernels() else self._code
        kernel = device.Kernel(device.Module(code), name)

        def launch(grid, block, arguments):
            (blocks,), (threads,), packed = grid, block, [_bytes_of(value) for value in arguments]
            kernel.check(blocks, threads, packed)
            machine.count("launches")
            seed = int(machine.random.integers(2**63))
            get_current_stream().queue(lambda: kernel.run(blocks, threads, packed, seed))

        return launch


def _bytes_of(argument):
    if isinstance(argument, ndarray):
        return np.uint64(argument.data.ptr).tobytes()
    if not isinstance(argument, np.generic | np.ndarray) or argument.size != 1:
        raise TypeError(f"CuPy would widen or refuse the argument {argument!r}")
    return argument.tobytes()


def get_default_memory_pool():
    return SimpleNamespace(
        total_bytes=lambda: machine.used,
        used_bytes=lambda: machine.used,
        get_limit=lambda: machine.pool_limit,
        free_all_blocks=lambda: None,
    )


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    get_current_stream=get_current_stream,
    alloc_pinned_memory=_alloc_pinned_memory,
    runtime=SimpleNamespace(
        getDeviceProperties=lambda number: {"name": b"Emulator"},
        driverGetVersion=lambda: machine.driver,
        getDeviceCount=lambda: 2,
    ),
    nvrtc=SimpleNamespace(getVersion=lambda: (13, 0)),
)
machine = Machine()
