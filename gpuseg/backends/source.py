"""The kernels' source text, and the signatures and structs that the launcher reads from it."""

import ctypes
import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuseg.backends import constants
from gpuseg.limits import MAX_BANDS

# In the order that they build on each other. They are concatenated, since CuPy's cache ignores includes.
FILES = (
    *("portable.cuh", "maths.cuh", "stages.cuh", "colour.cuh", "batch.cuh", "filters.cuh"),
    *("arrays.cu", "ingest.cu", "colour.cu", "components.cu", "graph.cu", "groups.cu", "forest.cu"),
    *("cues.cu", "basins.cu", "regions.cu", "perceptual.cu"),
    *("natural.cu", "segments.cu", "medians.cu", "partners.cu"),
    *("pseg.cu", "contacts.cu", "goodness.cu", "tables.cu"),
)
SCAN_CHUNK = 4096
PIECE = 512  # times GOODNESS_STEPS, this must stay below 2^31

SCALARS: dict[str, Any] = {
    "u8": ctypes.c_uint8,
    "u16": ctypes.c_uint16,
    "int": ctypes.c_int32,
    "u32": ctypes.c_uint32,
    "i64": ctypes.c_int64,
    "u64": ctypes.c_uint64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}


@dataclass(frozen=True)
class Declaration:
    """A kernel's parameter or a struct's field."""

    type: str
    name: str
    is_pointer: bool
    length: int | None = None


@dataclass(frozen=True)
class Signature:
    name: str
    threads: int
    has_atomics: bool
    parameters: tuple[Declaration, ...]

    @functools.cached_property
    def pointers(self) -> list[tuple[int, Declaration]]:
        return [(index, parameter) for index, parameter in enumerate(self.parameters) if parameter.is_pointer]


def kernel_folder() -> Path:
    package = Path(__file__).parents[1]
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


@functools.cache
def _kernels() -> str:
    folder = kernel_folder()
    return "".join(f'#line 1 "{name}"\n{(folder / name).read_text(encoding="utf-8")}' for name in FILES)


@functools.cache
def _code() -> str:
    return re.sub(r"//.*", "", _kernels())


def _constants() -> dict[str, int]:
    return {
        "SCAN_CHUNK": SCAN_CHUNK,
        "PIECE": PIECE,
        "MAX_BANDS": MAX_BANDS,
        "SAMPLES": constants.SAMPLES,
        "GOODNESS_STEPS": constants.GOODNESS_STEPS,
        "STALL_RATIO": constants.STALL_RATIO,
        "FEW_NEIGHBOURS": constants.FEW_NEIGHBOURS,
        "HUB_NEIGHBOURS": constants.HUB_NEIGHBOURS,
        "SAMPLED_TERMS": constants.SAMPLED_TERMS,
        "FINE_RADIUS": constants.FINE[1],
        "COARSE_RADIUS": constants.COARSE[1],
        "MAX_RADIUS": constants.MAX_RADIUS,
        "TAPS": constants.MAX_RADIUS + 1,
    }


def full_source(tile: tuple[int, int]) -> str:
    """All the kernels as one text, after a preamble of constants."""
    values = {"TILE_HEIGHT": tile[0], "TILE_WIDTH": tile[1], **_constants()}
    return "".join(f"constexpr int {name} = {value};\n" for name, value in values.items()) + _kernels()


def _declarations(text: str) -> list[Declaration]:
    """Reads "const int* name" or "float a[3], b[3]"."""
    type_name, rest = re.findall(r"(?:const\s+)?(\w+)(.*)", text.strip(), re.DOTALL)[0]
    return [
        Declaration(type_name, name, bool(star), int(_constants().get(length, length)) if length else None)
        for star, name, length in re.findall(r"(\*?)\s*(\w+)(?:\[(\w+)\])?", rest)
    ]


@functools.cache
def signature(name: str) -> Signature:
    atomic, threads, parameters = _kernel_heads()[name]
    return Signature(name, int(threads), bool(atomic), tuple(_declarations(p)[0] for p in parameters.split(",")))


@functools.cache
def _kernel_heads() -> dict[str, tuple[str, str, str]]:
    found = re.findall(r"^(ATOMIC_)?KERNEL\((\d+)\)\s+void (\w+)\(([^)]*)\)", _code(), re.MULTILINE)
    return {name: (atomic, threads, parameters) for atomic, threads, name, parameters in found}


def signatures() -> list[Signature]:
    return [signature(name) for name in _kernel_heads()]


@functools.cache
def fields(struct: str) -> tuple[Declaration, ...]:
    body = re.findall(rf"^struct (?:alignas\(\d+\) )?{struct} {{(.*?);\s*}};", _code(), re.MULTILINE | re.DOTALL)[0]
    return tuple(field for line in body.split(";") for field in _declarations(line))


_types = dict(SCALARS)


def c_type(name: str) -> Any:
    """The ctypes twin of a scalar or struct of the kernels."""
    if name not in _types:
        layout = [(f.name, declared_type(f) * f.length if f.length else declared_type(f)) for f in fields(name)]
        # Threads may get here together, and ctypes needs them all to use the same class.
        _types.setdefault(name, type(name, (ctypes.Structure,), {"_fields_": layout}))
    return _types[name]


def declared_type(declaration: Declaration) -> Any:
    return ctypes.c_void_p if declaration.is_pointer else c_type(declaration.type)
