"""The CPU build."""

import importlib
import pkgutil
import re
import subprocess

import pytest

from gpuseg.backends import constants, cpu
from gpuseg.backends.runtime import source
from gpuseg.system import compiler
from tests import systems


def cpu_statements(text):
    """The text with its lines in place, but with no comments, macros or GPU's forms."""
    skipped = r"#if defined\(__CUDACC__\)(?s:.*?)#else|#define(?:.*\\\n)*.*|//.*"
    return re.sub(skipped, lambda found: "\n" * found[0].count("\n"), text)


@systems.compiling
def test_every_loop_marked_for_it_vectorises(tmp_path):
    command = [*compiler.compiler_command(), compiler.native_flag()]
    macros = subprocess.run(
        [*command, *compiler.FLAGS, "-dM", "-E", "-x", "c++", "-"], input="", capture_output=True, text=True
    ).stdout
    if "__clang__" in macros or "__AVX2__" not in macros:
        pytest.skip("reads GCC's report for AVX2 or later")
    arguments = [*compiler.FLAGS, "-fopt-info-vec-loop-optimized", "-x", "c++", "-", "-o", tmp_path / "kernels.so"]
    report = subprocess.run(
        [*command, *arguments], input=source.full_source(cpu.TILE), capture_output=True, text=True, check=True
    ).stderr
    vectorised = set(
        re.findall(r"(\S+:\d+):\d+: optimized: (?:loop vectorized|.* 0 loops and \d library call)", report)
    )
    marked = {
        f"{name}:{number}"
        for name, text in source.files().items()
        for number, line in enumerate(cpu_statements(text).splitlines(), 1)
        if re.search(r"VECTORISE FOR_|FOR_PIXELS|FOR_CELLS", line)
    }
    assert len(marked) > 40
    assert marked - vectorised == set()


@pytest.mark.parametrize("name", source.files())
@systems.compiling
def test_each_kernel_file_includes_all_that_it_builds_on(name):
    code = source.source_of(name, (32, 64))
    command = [*compiler.compiler_command(), "-std=c++17", "-fsyntax-only", "-x", "c++", "-"]
    assert subprocess.run(command, input=code, capture_output=True, text=True).stderr == ""


@systems.compiling
def test_the_cache_is_keyed_on_the_source_and_used_again(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("GPUSEG_CACHE_DIR", str(tmp_path))
    answers = [compiler.build(f'extern "C" int answer() {{ return {n}; }}', "a test").answer() for n in (1, 2, 1)]
    assert answers == [1, 2, 1]
    assert capsys.readouterr().err.count("compiling a test") == len(list(tmp_path.glob("*.so"))) == 2


@systems.compiling
def test_a_failed_build_gives_the_compilers_words_and_leaves_no_library(tmp_path, monkeypatch):
    monkeypatch.setenv("GPUSEG_CACHE_DIR", str(tmp_path))
    with pytest.raises(RuntimeError, match="no_such_type"):
        compiler.build("no_such_type x;", "a test")
    assert not list(tmp_path.rglob("*.so"))


def test_no_two_modules_give_the_kernels_one_name():
    values = {}
    for module in pkgutil.iter_modules(constants.__path__, f"{constants.__name__}."):
        for name, value in vars(importlib.import_module(module.name)).items():
            assert not name[0].isupper() or values.setdefault(name, value) is value, name
