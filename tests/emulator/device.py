"""Builds CUDA source for the emulator, and runs its kernels."""

import ctypes
import functools
import os
import re
import threading
from pathlib import Path
from unittest import mock

from gpuseg.system import compiler

HERE = Path(__file__).parent
FLAGS = (
    *("-std=c++17", "-O1", "-shared", "-fPIC", "-fvisibility=hidden", "-fno-exceptions", "-w"),
    *("-fno-strict-aliasing", "-fno-math-errno", "-march=native", "-ffp-contract=off"),
)
# Leaving out the default libraries sends ThreadSanitizer's calls to the scheduler's hooks.
TRACED = ("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-nodefaultlibs")
SANITIZED = (
    "-fsanitize=address,alignment,float-cast-overflow,shift-exponent",
    "-fno-sanitize-recover=all",
    "-g1",
)


_building = threading.Lock()


class DeviceFault(RuntimeError):
    """What would have hung or stopped a GPU."""


@functools.cache
def _scheduler():
    built = compiler.build((HERE / "scheduler.cpp").read_text(), "the emulator")
    launch = ctypes.CDLL(built._name, ctypes.RTLD_GLOBAL).emulator_launch
    pointer, unsigned = ctypes.c_void_p, ctypes.c_uint
    launch.argtypes = [pointer, pointer, unsigned, unsigned, ctypes.c_uint64]
    launch.restype = ctypes.c_char_p
    return launch


def _block_variables(declaration):
    type_name, declarators = declaration.groups()
    found = re.findall(r"(\w+)((?:\[[^\]]*\])*)", declarators)
    return " ".join(f"BLOCK_VARIABLE({name}, {extents}, {type_name})" for name, extents in found)


def Module(code):
    with _building:  # the backend loads its modules on several threads
        return _Module(code)


@functools.cache
class _Module:
    """Where AddressSanitizer is preloaded the kernels are built for it; elsewhere they are traced."""

    def __init__(self, code):
        self.launch = _scheduler()
        self.bounds = {name: int(threads) for threads, name in re.findall(r"KERNEL\((\d+)[^)]*\)\s+void (\w+)", code)}
        code = re.sub(r"(?<!define )\bSHARED (\w+(?:<[^>]*>)?) ([^;\n]*);", _block_variables, code)
        code = (HERE / "builtins.h").read_text() + code + "".join(f"\nENTRY({name})" for name in self.bounds)
        checks = SANITIZED if "asan" in os.environ.get("LD_PRELOAD", "") else TRACED
        with mock.patch.object(compiler, "FLAGS", FLAGS + checks), mock.patch.dict(os.environ, CXX="g++"):
            os.environ.pop("LD_PRELOAD", None)  # the compiler would run under the sanitizer too
            self.library = compiler.build(code, "the emulated kernels")


class Kernel:
    def __init__(self, module, name):
        self.name, self._module = name, module
        self._entry, sizes = module.library[f"run_{name}"], module.library[f"sizes_{name}"]
        sizes.restype = ctypes.POINTER(ctypes.c_size_t)
        self._sizes = list(iter(iter(sizes()).__next__, 0))

    def check(self, blocks, threads, arguments):
        if not 0 < blocks < 2**31 or threads % 32 or not 0 < threads <= self._module.bounds[self.name]:
            raise DeviceFault(f"{self.name} cannot run as {blocks} blocks of {threads} threads")
        if (sizes := list(map(len, arguments))) != self._sizes:
            raise DeviceFault(f"{self.name} takes arguments of {self._sizes} bytes, not {sizes}")

    def run(self, blocks, threads, arguments, seed):
        addresses = (ctypes.c_char_p * len(arguments))(*arguments)
        if fault := self._module.launch(self._entry, addresses, blocks, threads, seed):
            raise DeviceFault(f"{self.name}: {fault.decode()}")
