"""Loading compiled code. An installed gpuseg has it ready, and a checkout builds it when its source changes."""

import ctypes
import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

#: In a wheel, this holds NAME.BUILD.bin for each build of each piece of code.
FOLDER = Path(__file__).parents[1] / "built"
#: From the slowest to the fastest, each with its level in processor.cpp. Other processors have only the first.
BUILDS = {"baseline": 1, "avx2": 3, "avx512": 4}


class Code(NamedTuple):
    name: str
    #: What it is called in a message.
    title: str
    source: Callable[[], str]
    #: Whether it is worth a build for each kind of x86-64 processor.
    is_vectorised: bool = False

    def file_name(self, build: str) -> str:
        return f"{self.name}.{build}.bin"


class Loaded(NamedTuple):
    library: ctypes.CDLL
    build: str


PROBE = Code("processor", "the test of the processor", Path(__file__).with_name("processor.cpp").read_text)
MATCHER = Code("matcher", "the boundary matcher", (FOLDER.parent / "metrics" / "matching.cpp").read_text)


def load(code: Code) -> Loaded:
    """Raises `RuntimeError` with the cause."""
    if not FOLDER.is_dir():
        from gpuseg.system import compiler

        return Loaded(compiler.build(code.source(), code.title), f"built here by {compiler.compiler_name()}")
    try:
        build = _best_build() if code.is_vectorised else "baseline"
        return Loaded(ctypes.CDLL(str(FOLDER / code.file_name(build))), f"the {build} build")
    except OSError as error:
        raise RuntimeError(f"{code.title} cannot be loaded ({error}); install gpuseg again") from error


def _best_build() -> str:
    """`GPUSEG_CPU` may name a slower one."""
    probe = FOLDER / PROBE.file_name("baseline")
    level = ctypes.CDLL(str(probe)).processor_level() if probe.exists() else 1
    usable = [build for build, needed in BUILDS.items() if needed <= level]
    if (chosen := os.environ.get("GPUSEG_CPU") or usable[-1]) not in usable:
        raise RuntimeError(f"GPUSEG_CPU is {chosen!r}, and this processor runs only {' and '.join(usable)}")
    return chosen
