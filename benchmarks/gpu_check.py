"""Checks the `cuda` backend on this machine's GPU, in under 8 minutes: python -m benchmarks.gpu_check

It runs the `gpu` tests, compute-sanitizer where there is one, and the throughput benchmark. It needs no
installation and no network, but does need CuPy, SciPy, scikit-image, pytest, Hypothesis and a C++ compiler.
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
START_SECONDS, CHECK_SECONDS, BENCHMARK_SECONDS = 60, 250, 160
# initcheck would object to the reads past a row's end, whose values the kernels discard.
SANITIZER_TOOLS = ("memcheck", "racecheck", "synccheck")

START = """
from gpuseg import backends
try:
    print([backends.resolve(name).detail for name in ("cuda", "cpu")][0])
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


def run(step: str, command: list[str], limit: float) -> Outcome:
    began = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = psutil.Popen(command, cwd=ROOT, stdout=log, stderr=subprocess.STDOUT)
        try:
            failed, note = process.wait(limit), ""
        except psutil.TimeoutExpired:
            for each in (*process.children(recursive=True), process):
                each.kill()
            failed, note = True, f"\nstopped after {limit:g} seconds"
        log.seek(0)
        return Outcome(step, "FAILED" if failed else "passed", time.monotonic() - began, log.read() + note)


def run_tests() -> Outcome:
    files = ["tests/test_gpu.py", "tests/test_tensors.py"]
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


def check() -> list[Outcome]:
    start = run("start", [sys.executable, "-c", START], START_SECONDS)  # which fills both kernel caches
    if start.verdict != "passed":
        sys.exit(f"This check needs an NVIDIA GPU and a C++ compiler, and {start.output.strip()}")
    print(f"Checking {start.last_line}; this takes some minutes.", flush=True)
    with ThreadPoolExecutor(1 + len(SANITIZER_TOOLS)) as threads:
        running = [threads.submit(run_tests), *(threads.submit(run_sanitizer, t) for t in SANITIZER_TOOLS)]
    benchmark = [sys.executable, "-m", "benchmarks.throughput", "--backends", "cuda"]
    return [start, *(each.result() for each in running), run("throughput", benchmark, BENCHMARK_SECONDS)]


def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        os.environ.setdefault("GPUSEG_CACHE_DIR", cache)
        outcomes = check()
    for outcome in outcomes:
        if outcome.verdict == "FAILED" or outcome.step == "throughput":
            print(f"\n--- {outcome.step}\n{outcome.output.strip()}")
    print(f"\n{'step':<12}{'result':<9}{'seconds':>7}")
    for outcome in outcomes:
        detail = "" if (outcome.step, outcome.verdict) == ("throughput", "passed") else outcome.last_line[:80]
        print(f"{outcome.step:<12}{outcome.verdict:<9}{outcome.seconds:>7.0f}  {detail}")
    sys.exit(any(outcome.verdict == "FAILED" for outcome in outcomes))


if __name__ == "__main__":
    main()
