"""Checks the `cuda` backend on this machine's GPU, in under 10 minutes: python -m benchmarks.gpu_check [FOLDER]

It runs `gpuseg benchmark`, on the folder's photos if one is named, then the `gpu` tests and compute-sanitizer where
there is one. It needs no installation and no network, but does need gpuseg's dependencies, CuPy, pytest, Hypothesis
and a C++ compiler.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[1]
BUILD_SECONDS, BENCHMARK_SECONDS, CHECK_SECONDS = 180, 130, 280
# initcheck would object to the reads past a row's end, whose values the kernels discard.
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")

# It builds one backend's kernels for every method. On a GPU that includes the self-check and the tuning.
BUILD = """
import sys
from gpuseg import methods, startup
try:
    print({startup.resolve(sys.argv[1], method).detail for method in methods.BY_NAME}.pop())
except RuntimeError as error:
    raise SystemExit(error)
"""
# Without CuPy's pool each buffer is an allocation of its own, whose ends the sanitizer knows.
UNDER_SANITIZER = """
import cupy
from tests import cases
cupy.cuda.set_allocator(None)
for name in ("photos", "masks", "volumes"):
    for method in cases.METHODS:
        cases.assert_equals_reference(name, method, "cuda")
    cases.assert_tables_equal_reference(name, "cuda")
"""


@dataclass(frozen=True)
class Outcome:
    step: str
    verdict: str  # "passed", "FAILED" or "not run"
    seconds: float
    output: str

    @property
    def last_line(self) -> str:
        return self.output.strip().rpartition("\n")[2].strip("= ")


def run(step: str, command: list[str], limit: float, is_shown: bool = False) -> Outcome:
    """A step that is shown prints as it goes, so that a time-out loses none of its figures."""
    began = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = psutil.Popen(command, cwd=ROOT, stdout=None if is_shown else log, stderr=subprocess.STDOUT)
        try:
            failed, note = process.wait(limit), ""
        except psutil.TimeoutExpired:
            for each in (*process.children(recursive=True), process):
                each.kill()
            failed, note = True, f"\nstopped after {limit:g} seconds"
        log.seek(0)
        return Outcome(step, "FAILED" if failed else "passed", time.monotonic() - began, log.read() + note)


def run_tests() -> Outcome:
    files = ["tests/backends/test_gpu.py", "tests/api/test_tensors.py"]
    options = ["-q", "-m", "gpu", "--tb=short", "--maxfail=10", "-p", "no:cacheprovider"]
    outcome = run("gpu tests", [sys.executable, "-m", "pytest", *options, *files], CHECK_SECONDS)
    if not re.search(r"\d+ passed", outcome.output):  # pytest is content to skip them all
        return Outcome(outcome.step, "FAILED", outcome.seconds, outcome.output)
    return outcome


def run_sanitizer(tool: str) -> Outcome:
    program = shutil.which("compute-sanitizer")
    if not program:
        return Outcome(tool, "not run", 0, "compute-sanitizer is not on the PATH")
    options = ["--tool", tool, "--error-exitcode", "1", "--report-api-errors", "no", "--print-limit", "10"]
    outcome = run(tool, [program, *options, sys.executable, "-c", UNDER_SANITIZER], CHECK_SECONDS)
    if "Device not supported" in outcome.output:  # as in some sandboxes
        return Outcome(tool, "not run", outcome.seconds, "compute-sanitizer does not support this device")
    return outcome


def build(backend: str) -> Outcome:
    return run(f"{backend} build", [sys.executable, "-c", BUILD, backend], BUILD_SECONDS)


def check(folder: list[str]) -> list[Outcome]:
    with ThreadPoolExecutor(1 + len(SANITIZER_TOOLS)) as threads:
        builds = list(threads.map(build, ("cuda", "cpu")))
        if any(each.verdict != "passed" for each in builds):
            return builds
        print(f"Checking {builds[0].last_line}; this takes some minutes.\n", flush=True)
        # It goes first, and alone, since the other steps would slow it.
        command = [sys.executable, "-m", "gpuseg", "benchmark", "--backend", "cuda", *map(os.path.abspath, folder)]
        benchmark = run("benchmark", command, BENCHMARK_SECONDS, is_shown=True)
        running = [threads.submit(run_tests), *(threads.submit(run_sanitizer, t) for t in SANITIZER_TOOLS)]
    return [*builds, benchmark, *(each.result() for each in running)]


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("GPUSEG_CACHE_DIR", cache)
        outcomes = check(sys.argv[1:2])
    for outcome in outcomes:
        if outcome.verdict == "FAILED":
            print(f"\n--- {outcome.step}\n{outcome.output.strip()}")
    print(f"\n{'step':<12}{'result':<9}{'seconds':>7}")
    for outcome in outcomes:
        print(f"{outcome.step:<12}{outcome.verdict:<9}{outcome.seconds:>7.0f}  {outcome.last_line[:80]}")
    sys.exit(any(outcome.verdict == "FAILED" for outcome in outcomes))


if __name__ == "__main__":
    main()
