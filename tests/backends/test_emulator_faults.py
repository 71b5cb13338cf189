"""The emulator catches planted faults, and AddressSanitizer finds none in the real kernels."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from gpuseg import startup
from gpuseg.backends.cuda import modules
from gpuseg.backends.cuda.runtime import CudaRuntime
from gpuseg.backends.runtime import source
from tests import emulator
from tests.emulator import cupy, device, emulated

pytestmark = emulator.needs_gcc

# Each kernel leaves 1,024 in out[0] when four blocks run it, unless `faulty`.
PLANTED = """
KERNEL(256) void lost_update(int* out, int faulty) {
    if (faulty) *out += 1;
    else atomic_add(out, 1);
}

KERNEL(256) void missing_barrier(int* out, int faulty) {
    SHARED int ones[256];
    ones[threadIdx.x] = 1;
    if (!faulty) barrier();
    atomic_add(out, ones[255 - threadIdx.x]);
}

KERNEL(256) void unset_shared_memory(int* out, int faulty) {
    SHARED int count;
    if (!faulty) count = 0;
    barrier();
    atomic_add(&count, 1);
    barrier();
    if (is_first_thread()) atomic_add(out, count);
}

// Only blocks that run at once can come between this read and this write.
KERNEL(256) void race_between_blocks(int* out, int faulty) {
    const int before = read_fresh(out), count = block_sum(1);
    if (!is_first_thread()) return;
    if (faulty) *out = before + count;
    else atomic_add(out, count);
}

KERNEL(256) void divergent_barrier(int* out, int faulty) {
    if (!faulty || threadIdx.x < 32) barrier();
    atomic_add(out, 1);
}

KERNEL(256) void misaligned(int* out, int faulty) { atomic_add((int*)((u8*)out + faulty), 1); }

KERNEL(256) void global_overflow(int* out, int faulty) { atomic_add(out + faulty * 2, 1); }

KERNEL(256) void shared_overflow(int* out, int faulty) {
    SHARED int ones[256];
    ones[threadIdx.x + faulty] = 1;
    atomic_add(out, ones[threadIdx.x + faulty]);
}
"""


def planted(name):
    code = source.files()["base/portable.cuh"] + PLANTED
    return cupy.RawModule(code=code, options=modules.OPTIONS).get_function(name)


def run_planted(name, faulty):
    out = cupy.asarray(np.zeros(2, np.int32))
    planted(name)((4,), (256,), (out, np.int32(faulty)))
    return out.get()[0]


def outcomes(name, faulty):
    return {run_planted(name, faulty) for _ in range(8)}


@pytest.mark.parametrize("name", ["lost_update", "missing_barrier", "unset_shared_memory", "race_between_blocks"])
def test_a_planted_race_changes_the_result(name):
    assert outcomes(name, faulty=False) == {1024}
    assert outcomes(name, faulty=True) != {1024}


@pytest.mark.parametrize(("name", "message"), [("divergent_barrier", "never reach"), ("misaligned", "misaligned")])
def test_what_would_stop_a_gpu_raises(name, message):
    with pytest.raises(device.DeviceFault, match=message):
        run_planted(name, faulty=True)
    assert run_planted(name, faulty=False) == 1024


def test_an_argument_of_the_wrong_size_raises():
    with pytest.raises(device.DeviceFault, match="takes arguments"):
        planted("lost_update")((1,), (256,), (cupy.empty(1, np.int32), np.int64(0)))


def test_a_write_into_a_buffers_margin_raises():
    with pytest.raises(device.DeviceFault, match="wrote outside"), emulated():
        buffer = CudaRuntime(cupy, startup.resolve("cuda").card(None)).empty("int", 1)
        planted("global_overflow")((1,), (32,), (np.uint64(buffer.address), np.int32(1)))
        del buffer


def test_pinned_memory_that_is_dropped_too_soon_is_caught():
    pinned, target = np.frombuffer(cupy.cuda.alloc_pinned_memory(8), np.uint8), cupy.empty(8, np.uint8)
    pinned[:] = 1
    target.set(pinned)
    del pinned
    assert (target.get() != 1).all()


def under_sanitizer(statements):
    library = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    if not Path(library).is_absolute():
        pytest.skip("g++ has no AddressSanitizer here")
    # The sanitizer's own stacks cannot follow a switch of fibres.
    settings = {"LD_PRELOAD": library, "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0"}
    root = Path(__file__).parents[2]
    command = [sys.executable, "-c", statements]
    return subprocess.run(command, cwd=root, env=os.environ | settings, capture_output=True, text=True)


@pytest.mark.parametrize("name", ["global_overflow", "shared_overflow"])
def test_the_sanitizer_catches_a_planted_overflow(name):
    done = under_sanitizer(
        f"from {__name__} import run_planted\n"
        f"print(run_planted({name!r}, False), flush=True)\n"
        f"run_planted({name!r}, True)"
    )
    assert done.stdout == "1024\n"
    assert "heap-buffer-overflow" in done.stderr


def test_the_sanitizer_finds_nothing_in_any_case():
    done = under_sanitizer(
        "from tests import cases, emulator\n"
        "with emulator.emulated(seed=3):\n"
        "    for name in cases.batches():\n"
        "        cases.assert_tables_equal_reference(name, 'cuda')\n"
        "        for method in cases.ALL_METHODS:\n"
        "            cases.results(name, method, 'cuda')\n"
        "    cases.assert_edges_equal_reference('cuda')"
    )
    assert done.returncode == 0, done.stderr[:4000]
