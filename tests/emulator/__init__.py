"""A GPU in software, for the real `cuda` backend to run on. docs/gpu.md says what it can and cannot show."""

import contextlib
import shutil
import sys

import pytest

from gpuseg import startup
from gpuseg.backends.cuda.runtime import CudaRuntime
from gpuseg.backends.runtime import launcher
from gpuseg.startup import admission
from tests.emulator import cupy

needs_gcc = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="the emulator needs Linux and g++"
)


@contextlib.contextmanager
def emulated(is_admitted=True, **settings):
    """Within it `backend="cuda"` runs on a new `cupy.Machine` with these settings, which it yields.

    The card is spared its self-check and its tuning, unless `is_admitted` is false.
    """
    allocate = CudaRuntime._allocate

    def allocate_guarded(self, nbytes):
        address, owner = allocate(self, nbytes)
        owner._allocation.margin = launcher.MARGIN - 3  # fills round up to whole words
        return address, owner

    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "cupy", cupy)
        patch.setattr(cupy, "machine", cupy.Machine(**settings))
        patch.setattr(CudaRuntime, "_allocate", allocate_guarded)
        patch.setattr(startup.choice, "_opened", {})
        if is_admitted:
            patch.setattr(admission, "admit", lambda *_: None)
            startup.resolve("cuda")
        cupy.machine.counts.clear()
        yield cupy.machine
        cupy.get_current_stream().synchronize()  # checks the margins of the last buffers
