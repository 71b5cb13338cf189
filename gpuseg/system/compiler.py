"""The one builder of C++: for this processor, into the user's cache folder, or for a wheel."""

import ctypes
import hashlib
import importlib.util
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from gpuseg.system.cache import cache_folder, taking_turns

# Without fused multiply-add every processor rounds alike.
FLAGS = (
    *("-std=c++17", "-O3", "-shared", "-fPIC", "-fno-strict-aliasing"),
    *("-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"),
    "-fno-exceptions",  # with them, GCC 12 fears that float(int(x)) may throw, and does not vectorise its loop
)
ZIG = (sys.executable, "-m", "ziglang", "c++")
_ZIG_FLAGS = (
    # Zig would first build a C++ library that nothing here uses, and would add debugging data.
    *("-nostdlib++", "-s", "-w"),
    # Clang's `flatten` inlines only a kernel's own calls. The large lambdas below those must be inlined too.
    *("-mllvm", "-inline-threshold=100000"),
)


def compiler_command(prefer_zig: bool = False) -> list[str]:
    """`CXX`, or else the system's compiler or Zig's, which pip installs and which builds for any system."""
    has_zig = not os.environ.get("CXX") and importlib.util.find_spec("ziglang")
    for candidate in [os.environ["CXX"]] if os.environ.get("CXX") else ["g++", "clang++", "c++"]:
        name, *options = shlex.split(candidate, posix=os.name != "nt")
        if (path := shutil.which(name)) and not (prefer_zig and has_zig):
            return [path, *options]
    if has_zig:
        return list(ZIG)
    raise RuntimeError("no C++ compiler was found; run pip install ziglang, install g++, or name a compiler in CXX")


def compiler_name() -> str:
    return "Zig" if (command := compiler_command()) == list(ZIG) else command[0]


def native_flag() -> str:
    return "-mcpu=native" if platform.machine().lower() in ("arm64", "aarch64", "ppc64le") else "-march=native"


def compile_library(command: Sequence[str], source: str, library: Path) -> None:
    """`command` has the compiler and the target's options. Raises `RuntimeError` with the compiler's words."""
    with tempfile.TemporaryDirectory(dir=library.parent) as scratch:
        # A linker may take the kind of library from its name, and leave other files beside it.
        code, built = (
            Path(scratch, "code.cpp"),
            Path(scratch, "library.dll" if "windows" in " ".join(command) else "library.so"),
        )
        code.write_text(source, encoding="utf-8")
        of_zig = _ZIG_FLAGS if "ziglang" in command else ()
        done = subprocess.run([*command, *FLAGS, *of_zig, code, "-o", built], capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed: {done.stderr.decode(errors='replace').strip()[:2000]}")
        built.replace(library)


def _processor() -> str:
    """What `-march=native` depends on, since machines of a cluster may share one home folder."""
    try:
        with open("/proc/cpuinfo") as info:
            return str(re.findall(r"^(?:model name|flags|Features|CPU part).*", info.read(8192), re.MULTILINE)[:2])
    except OSError:
        return platform.machine() + platform.processor()


def build(source: str, what: str) -> ctypes.CDLL:
    """The library built from `source`; `what` names it in the notice. Raises `RuntimeError` with the cause."""
    command = [*compiler_command(), native_flag()]
    binary = os.stat(command[0])
    identity = repr((source, command, FLAGS, binary.st_size, binary.st_mtime_ns, _processor()))
    folder = cache_folder()
    stem = folder / _digest(identity.encode())
    try:
        if not (library := _intact(stem)):
            folder.mkdir(parents=True, exist_ok=True)
            with taking_turns(stem.with_suffix(".lock")):
                library = _intact(stem) or _compile(command, source, what, stem)
        return ctypes.CDLL(str(library))
    except OSError as error:
        raise RuntimeError(
            f"cannot use the build cache ({error}); name a writable folder in GPUSEG_CACHE_DIR"
        ) from error


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:24]


def _named_by_contents(stem: Path, library: bytes) -> Path:
    return stem.with_name(f"{stem.name}-{_digest(library)}.so")


def _intact(stem: Path) -> Path | None:
    """A library that still matches its name. Loading a damaged one would kill the process."""
    libraries = stem.parent.glob(f"{stem.name}-*.so")
    return next((path for path in libraries if path == _named_by_contents(stem, path.read_bytes())), None)


def _compile(command: list[str], source: str, what: str, stem: Path) -> Path:
    print(f"gpuseg: compiling {what} for this processor; this happens once and takes some seconds", file=sys.stderr)
    compile_library(command, source, built := stem.with_name(f"{stem.name}.{os.urandom(8).hex()}.new"))
    return built.replace(_named_by_contents(stem, built.read_bytes()))
