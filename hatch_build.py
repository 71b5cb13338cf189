"""Puts the compiled code into a wheel. GPUSEG_TARGET may name one of TARGETS other than this machine."""

import os
import platform
import shutil
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

#: Zig's name for each system, and the tag of its wheel.
TARGETS = {
    "linux-x86_64": ("x86_64-linux-gnu.2.17", "manylinux_2_17_x86_64"),
    "linux-aarch64": ("aarch64-linux-gnu.2.17", "manylinux_2_17_aarch64"),
    "windows-x86_64": ("x86_64-windows-gnu", "win_amd64"),
    "macos-x86_64": ("x86_64-macos.11.0", "macosx_11_0_x86_64"),
    "macos-aarch64": ("aarch64-macos.11.0", "macosx_11_0_arm64"),
}
#: The options for each x86-64 build, as GCC and Clang spell them. Zig has underscores in its processors' names.
LEVELS = {
    "baseline": ["-march=x86-64"],
    "avx2": ["-march=x86-64-v3"],
    "avx512": ["-march=x86-64-v4", "-mprefer-vector-width=512"],
}


def this_machine() -> str:
    """One of TARGETS, unless it is another system, such as a Linux without glibc."""
    system = {"linux": "linux" if platform.libc_ver()[0] == "glibc" else "musl", "win32": "windows", "darwin": "macos"}
    processor = {"amd64": "x86_64", "arm64": "aarch64"}.get(platform.machine().lower(), platform.machine().lower())
    return f"{system.get(sys.platform)}-{processor}"


class CompiledCode(BuildHookInterface):
    def initialize(self, version: str, build_data: dict) -> None:
        if version == "editable":  # a checkout builds for itself whenever a kernel changes
            return
        sys.path.insert(0, self.root)
        from gpuseg.backends.cpu import KERNELS
        from gpuseg.system import compiler, native

        target = os.environ.get("GPUSEG_TARGET") or this_machine()
        command = list(compiler.ZIG) if target != this_machine() else compiler.compiler_command(prefer_zig=True)
        is_zig, is_x86 = command == list(compiler.ZIG), target.endswith("x86_64")
        if target != this_machine() or (is_zig and target in TARGETS):
            command, tag = [*command, "-target", TARGETS[target][0]], TARGETS[target][1]
        else:  # it may need this machine's own C library
            tag = sysconfig.get_platform().replace("-", "_").replace(".", "_")
        self._folder = Path(tempfile.mkdtemp())

        def build(code: native.Code, level: str) -> None:
            options = LEVELS[level] if is_x86 else ["-mcpu=baseline"] * is_zig
            spelled = [
                each.replace("x86-64-", "x86_64_").replace("x86-64", "x86_64") if is_zig else each for each in options
            ]
            compiler.compile_library([*command, *spelled], code.source(), self._folder / code.file_name(level))

        builds = [(KERNELS, level) for level in (LEVELS if is_x86 else ["baseline"])]
        builds += [(code, "baseline") for code in (native.MATCHER, *[native.PROBE] * is_x86)]
        with ThreadPoolExecutor(os.cpu_count()) as threads:
            list(threads.map(build, *zip(*builds, strict=True)))
        build_data["force_include"][str(self._folder)] = f"gpuseg/{native.FOLDER.name}"
        build_data.update(pure_python=False, tag=f"py3-none-{tag}")

    def finalize(self, *_: object) -> None:
        shutil.rmtree(getattr(self, "_folder", ""), ignore_errors=True)
