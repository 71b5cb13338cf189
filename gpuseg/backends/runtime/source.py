"""The kernels' source text, and the signatures and structs that the launcher reads from it."""

import ctypes
import dataclasses
import enum
import functools
import graphlib
import importlib
import pkgutil
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuseg.backends import constants
from gpuseg.system.caching import cached

_INCLUDE = re.compile(r'#include "(.+)"')
_KERNEL = re.compile(r"(?<=\n)(?:ATOMIC_)?KERNEL\([\d, ]+\)(\s+void (\w+)\()")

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

    @cached
    def pointers(self) -> list[tuple[int, Declaration]]:
        return pointers_among(self.parameters)


def pointers_among(declarations: Sequence[Declaration]) -> list[tuple[int, Declaration]]:
    return [(index, declaration) for index, declaration in enumerate(declarations) if declaration.is_pointer]


def kernel_folder() -> Path:
    package = Path(__file__).parents[2]
    return package / "kernels" if (package / "kernels").is_dir() else package.parent / "kernels"


@functools.cache
def files() -> dict[str, str]:
    """Each kernel file's text by its name, after those that it includes."""
    paths = sorted(kernel_folder().glob("*/*.cu*"))
    texts = {f"{path.parent.name}/{path.name}": path.read_text(encoding="utf-8") for path in paths}
    order = graphlib.TopologicalSorter({name: _INCLUDE.findall(text) for name, text in texts.items()})
    return {name: texts[name] for name in order.static_order()}


@functools.cache
def _shared() -> dict[str, Any]:
    modules = pkgutil.iter_modules(constants.__path__, f"{constants.__name__}.")
    found = [vars(importlib.import_module(module.name)) for module in modules]
    return {name: value for names in found for name, value in names.items()}


def preamble() -> Iterator[str]:
    """The definitions of `gpuseg.backends.constants`, as lines of C++."""
    for name, value in _shared().items():
        if name.isupper() and isinstance(value, float):
            yield f"[[maybe_unused]] constexpr float {name} = {value!r}f;\n"
        elif name.isupper() and type(value) is int:
            yield f"[[maybe_unused]] constexpr {'int' if value < 2**31 else 'unsigned'} {name} = {value};\n"
        elif isinstance(value, enum.EnumType) and (members := dict[str, int](value.__members__)):
            yield f"enum {name} {{ {', '.join(f'{key} = {number:d}' for key, number in members.items())} }};\n"
        elif dataclasses.is_dataclass(value):
            yield f"struct {name} {{ float {', '.join(field.name for field in dataclasses.fields(value))}; }};\n"


def _joined(texts: dict[str, str]) -> str:
    """The files are concatenated, since CuPy's cache would not see a change in an included one."""
    numbered = (f'#line 1 "{name}"\n{_INCLUDE.sub("", text)}' for name, text in texts.items())
    return "".join([*preamble(), *numbered])


@functools.cache
def _code() -> str:
    return re.sub(r"//.*", "", _joined(files()))


def _with_tile(tile: tuple[int, int], text: str) -> str:
    return f"[[maybe_unused]] constexpr int TILE_HEIGHT = {tile[0]}, TILE_WIDTH = {tile[1]};\n{text}"


def full_source(tile: tuple[int, int]) -> str:
    """All the kernels as one text."""
    return _with_tile(tile, _joined(files()))


def source_of(file: str, tile: tuple[int, int]) -> str:
    """One file with all that it builds on. The other files' kernels become templates, which are never compiled."""
    needed = _with_includes(file)
    texts = {name: _KERNEL.sub(r"template <class> DEVICE\1", text) for name, text in files().items() if name in needed}
    return _with_tile(tile, _joined(texts | {file: files()[file]}))


def _with_includes(file: str) -> set[str]:
    return {file}.union(*map(_with_includes, _INCLUDE.findall(files()[file])))


@functools.cache
def kernels_in(file: str) -> list[str]:
    return [name for _, name in _KERNEL.findall(files()[file])]


def file_of(kernel: str) -> str:
    return next(file for file in files() if kernel in kernels_in(file))


def _declarations(text: str) -> list[Declaration]:
    """Reads "const int* name" or "float a[3], b[3]"."""
    type_name, rest = re.findall(r"(?:const\s+)?(\w+)(.*)", text.strip(), re.DOTALL)[0]
    return [
        Declaration(type_name, name, bool(star), int(_shared().get(length, length)) if length else None)
        for star, name, length in re.findall(r"(\*?)\s*(\w+)(?:\[(\w+)\])?", rest)
    ]


@functools.cache
def signature(name: str) -> Signature:
    atomic, threads, parameters = _kernel_heads()[name]
    return Signature(name, int(threads), bool(atomic), tuple(_declarations(p)[0] for p in parameters.split(",")))


@functools.cache
def _kernel_heads() -> dict[str, tuple[str, str, str]]:
    found = re.findall(r"\n(ATOMIC_)?KERNEL\((\d+)[^)]*\)\s+void (\w+)\(([^)]*)\)", _code())
    return {name: (atomic, threads, parameters) for atomic, threads, name, parameters in found}


def signatures() -> list[Signature]:
    return [signature(name) for name in _kernel_heads()]


@functools.cache
def fields(struct: str) -> tuple[Declaration, ...]:
    return tuple(field for line in _struct_bodies()[struct].split(";") for field in _declarations(line))


@functools.cache
def _struct_bodies() -> dict[str, str]:
    return dict(re.findall(r"\nstruct (?:alignas\(\d+\) )?(\w+) {([^{}]*);\s*};", _code()))


_types = dict(SCALARS)


@functools.cache
def c_type(name: str) -> Any:
    """The ctypes twin of a scalar or struct of the kernels."""
    if name not in _types:
        layout = [(f.name, declared_type(f) * f.length if f.length else declared_type(f)) for f in fields(name)]
        # Threads may get here together, and ctypes needs them all to use the same class.
        _types.setdefault(name, type(name, (ctypes.Structure,), {"_fields_": layout}))
    return _types[name]


def declared_type(declaration: Declaration) -> Any:
    return ctypes.c_void_p if declaration.is_pointer else c_type(declaration.type)
