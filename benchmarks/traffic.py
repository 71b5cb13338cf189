"""What a batch asks of a GPU, counted in the emulator: python -m benchmarks.traffic [--kernels]

It prints Markdown. Nothing here is a time measured on a GPU; docs/gpu.md says how to read the counts.
"""

import argparse
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
from skimage import data, transform

import gpuseg
from gpuseg.backends import compiled
from tests.emulator import cupy, emulated

SHAPE = (321, 481)
BATCH = 256
N_SEGMENTS = {"hmnn": 20}  # the others take their automatic cut
BANDWIDTH = 3e12  # bytes a second; an H100's


def photos() -> np.ndarray:
    """One smooth and one textured photo, at the size of BSDS's."""
    resized = [transform.resize(photo, SHAPE, preserve_range=True) for photo in (data.coffee(), data.chelsea())]
    return np.round(resized).astype(np.uint8)


def current_stage() -> str:
    """The backend operation that the method has called."""
    stage, frame = "results", sys._getframe()
    while frame.f_back:
        if frame.f_globals["__name__"].startswith(compiled.__name__):
            stage = frame.f_code.co_qualname.removesuffix(".__init__")
        frame = frame.f_back
    return stage


def count(method: str, images: np.ndarray, by_kernel: bool) -> dict[str, Counter[str]]:
    """The counts of each stage, or of each kernel, for images that are on the device already."""
    rows: defaultdict[str, Counter[str]] = defaultdict(Counter)

    def on_launch(kernel: str) -> Callable[[Any], None]:
        row = rows[kernel if by_kernel else current_stage()]
        row["launches"] += by_kernel

        def add(traffic: Any) -> None:
            row.update({name: getattr(traffic, name) for name in ("requested", "moved", "atomics", "longest")})
            row["hottest"] = max(row["hottest"], traffic.hottest)

        return add

    with emulated() as machine:
        on_device = cupy.asarray(images)
        machine.on_traffic = on_launch
        if not by_kernel:
            machine.on_event = lambda name, amount: rows[current_stage()].update({name: amount})
        gpuseg.segment_batch(on_device, method=method, n_segments=N_SEGMENTS.get(method), backend="cuda")
        return {name: row.copy() for name, row in rows.items()}  # before the emulator's own last wait


def total_of(rows: dict[str, Counter[str]]) -> Counter[str]:
    total = sum(rows.values(), Counter())
    total["hottest"] = max(row["hottest"] for row in rows.values())
    return total


def table(title: str, rows: dict[str, Counter[str]], pixels: int) -> str:
    ms_per_byte = 1e3 / BANDWIDTH * BATCH * SHAPE[0] * SHAPE[1] / pixels
    columns: dict[str, Callable[[Counter[str]], str]] = {
        "launches": lambda row: f"{row['launches']}",
        "syncs": lambda row: f"{row['syncs']}",
        "allocations": lambda row: f"{row['allocations']}",
        "atomics/px": lambda row: f"{row['atomics'] / pixels:.2f}",
        "on one address": lambda row: f"{row['hottest']:,}",
        "by one thread": lambda row: f"{row['longest']:,}",
        "asked, B/px": lambda row: f"{row['requested'] / pixels:,.0f}",
        "moved, B/px": lambda row: f"{row['moved'] / pixels:,.0f}",
        "floor, ms": lambda row: f"{row['moved'] * ms_per_byte:.1f}",
    }
    lines = [[title, *columns], ["---", *["--:"] * len(columns)]]
    lines += [[name, *(cell(row) for cell in columns.values())] for name, row in rows.items()]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--methods", nargs="+", default=["perceptual", "hmnn", "pseg"])
    parser.add_argument("--kernels", action="store_true", help="a row for each kernel instead of each stage")
    options, images = parser.parse_args(), photos()
    for method in options.methods:
        rows = count(method, images, options.kernels)
        named = {f"`{name}`": row for name, row in rows.items()} | {"**all**": total_of(rows)}
        print(table(f"**{method}**", named, images[..., 0].size), flush=True)


if __name__ == "__main__":
    main()
