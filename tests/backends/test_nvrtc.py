"""NVIDIA's compiler builds every kernel, and agrees with the launcher on its parameters. It needs no GPU."""

import ctypes
import io
import re

import pytest

from gpuseg.backends.cuda import modules
from gpuseg.backends.runtime import source

cupy = pytest.importorskip("cupy")

ARCHITECTURES = ["sm_75", "sm_90", "sm_120"]


def build(text, architecture):
    """The PTX and the assembler's report, with the options that `cupy.RawModule` adds to ours."""
    options = (
        *cupy._core.core.assemble_cupy_compiler_options(modules.OPTIONS),
        *("-ftz=true", "--device-as-default-execution-space", f"-arch={architecture}", "--ptxas-options=-v"),
    )
    program, log = cupy.cuda.compiler._NVRTCProgram(text, method="ptx"), io.StringIO()
    return program.compile(options, log)[0].decode(), log.getvalue()


def struct_names():
    """The structs whose layout the host relies on: those that kernels take, and those that they point at."""
    found, pending = set(), [p.type for kernel in source.signatures() for p in kernel.parameters]
    while pending:
        if (name := pending.pop()) not in found and name not in source.SCALARS:
            found.add(name)
            pending += [field.type for field in source.fields(name)]
    return sorted(found)


def layout_assertions():
    for name in struct_names():
        twin = source.c_type(name)
        yield f'static_assert(sizeof({name}) == {ctypes.sizeof(twin)}, "size of {name}");\n'
        for field in source.fields(name):
            offset = f"__INTADDR__(&(({name}*)0)->{field.name})"  # NVRTC has no offsetof
            yield f'static_assert({offset} == {getattr(twin, field.name).offset}, "{name}.{field.name}");\n'


def stack_bytes(report):
    """For each kernel, its stack frame and spills together: local memory, which is as slow as global."""
    pattern = r"properties for (\w+)\s[^\n]*?(\d+) bytes stack frame, (\d+) bytes spill stores, (\d+) bytes spill"
    return {name: sum(map(int, sizes)) for name, *sizes in re.findall(pattern, report)}


def parameter_sizes(ptx):
    return {
        name: [
            int(bits) // 8 * int(length or 1)
            for bits, length in re.findall(r"\.[bufs](\d+) [^,\[]*(?:\[(\d+)\])?", parameters)
        ]
        for name, parameters in re.findall(r"\.entry (\w+)\(([^)]*)\)", ptx)
    }


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_kernel_builds_as_the_launcher_expects(architecture):
    # One test holds all the checks, so that parallel test runs build each architecture once.
    built = [
        build(source.source_of(file, modules.TILE), architecture) for file in source.files() if source.kernels_in(file)
    ]
    ptx, report = map("".join, zip(*built, strict=True))
    kernels = source.signatures()
    assert "warning" not in report
    assert stack_bytes(report).keys() == {kernel.name for kernel in kernels}
    assert {name: size for name, size in stack_bytes(report).items() if size} == {}
    assert parameter_sizes(ptx) == {
        kernel.name: [ctypes.sizeof(source.declared_type(p)) for p in kernel.parameters] for kernel in kernels
    }
    limits = dict(re.findall(r"\.entry (\w+)\([^)]*\)\s*\.maxntid (\d+)", ptx))
    assert limits == {kernel.name: str(kernel.threads) for kernel in kernels}
    assert inexact_instructions(ptx) == set()
    # With more, a multiprocessor would hold only one block of a kernel that passes over the pixels.
    registers = dict(re.findall(r"properties for (\w+)\s.*?Used (\d+) registers", report, re.DOTALL))
    on_pixels = [kernel.name for kernel in kernels if kernel.parameters[0].type == "Batch"]
    if architecture == "sm_90":  # which the kernels are tuned for
        assert [name for name in on_pixels if int(registers[name]) > 128] == []
        assert max(int(registers[name]) for name in ("fine_gradients", "coarse_gradients", "boundary_strength")) <= 64


def test_the_launcher_lays_out_each_struct_as_the_compiler_does():
    without_kernels = re.sub(
        r"\n(ATOMIC_)?KERNEL\([^)]*\)", "\ntemplate <class> DEVICE", source.full_source(modules.TILE)
    )
    build(without_kernels + "".join(layout_assertions()), "sm_90")
    with pytest.raises(cupy.cuda.compiler.CompileException, match="size of Join"):
        build(without_kernels + 'static_assert(sizeof(Join) == 1, "size of Join");', "sm_90")


def inexact_instructions(ptx):
    """Those that round otherwise than a CPU does, or that leave the assembler free to fuse."""
    pattern = r"(?<=\s)(?:(?:fma|mad)\.[\w.]*|\w+\.(?:approx|full)[\w.]*|(?:add|sub|mul)\.(?:ftz\.)?)f(?:32|64)\b"
    return set(re.findall(pattern, ptx))


def test_the_checks_find_local_memory_and_inexact_maths():
    ptx, report = build(
        'extern "C" __global__ void faulty(float* x, int i, short j) {'
        "float table[99] = {}; table[i] = x[0]; x[1] = __fdividef(table[j], fmaf(x[2], x[3], x[4])); }",
        "sm_90",
    )
    assert stack_bytes(report)["faulty"] >= 396
    assert parameter_sizes(ptx) == {"faulty": [8, 4, 2]}
    assert inexact_instructions(ptx) == {"div.approx.ftz.f32", "fma.rn.ftz.f32"}
