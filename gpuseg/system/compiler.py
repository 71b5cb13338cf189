"""Builds C++ into a shared library with the system's compiler, once, in the user's cache folder."""

import ctypes
import hashlib
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from gpuseg.system.cache import cache_folder, taking_turns

# Without fused multiply-add every processor rounds alike.
FLAGS = (
    *("-std=c++17", "-O3", "-shared", "-fPIC", "-fno-strict-aliasing"),
    *("-fno-math-errno", "-fno-trapping-math", "-ffp-contract=off"),
    "-fno-exceptions",  # with them, GCC 12 fears that float(int(x)) may throw, and does not vectorise its loop
    "-mcpu=native" if platform.machine() in ("arm64", "aarch64", "ppc64le") else "-march=native",
)


def compiler_command() -> list[str]:
    for candidate in [os.environ["CXX"]] if os.environ.get("CXX") else ["g++", "clang++", "c++"]:
        name, *options = shlex.split(candidate)
        if path := shutil.which(name):
            return [path, *options]
    raise RuntimeError("no C++ compiler was found; install g++ or clang++, or name one in CXX")


def _processor() -> str:
    """What `-march=native` depends on, since machines of a cluster may share one home folder."""
    try:
        with open("/proc/cpuinfo") as info:
            return str(re.findall(r"^(?:model name|flags|Features|CPU part).*", info.read(8192), re.MULTILINE)[:2])
    except OSError:
        return platform.machine() + platform.processor()


def build(source: str, what: str) -> ctypes.CDLL:
    """The library built from `source`; `what` names it in the notice. Raises `RuntimeError` with the cause."""
    command = [*compiler_command(), *FLAGS]
    binary = os.stat(command[0])
    identity = repr((source, command, binary.st_size, binary.st_mtime_ns, _processor()))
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
    with tempfile.TemporaryDirectory(dir=stem.parent) as scratch:
        built = Path(scratch) / f"{stem.name}.so"
        done = subprocess.run([*command, "-x", "c++", "-", "-o", built], input=source.encode(), capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{command[0]} failed: {done.stderr.decode(errors='replace').strip()[:2000]}")
        return built.replace(_named_by_contents(stem, built.read_bytes()))
