"""`gpuseg benchmark`."""

import functools
import json
import sys
from pathlib import Path
from typing import Annotated

import typer

from gpuseg.cli import common

PHOTOS = 20


def benchmark(
    folder: Annotated[
        Path | None, typer.Argument(metavar="[FOLDER]", help="Photos to time. By default, scikit-image's.")
    ] = None,
    backend: common.Backend = None,
    method: common.Method = None,
    as_json: Annotated[
        bool, typer.Option("--json", help="Print one JSON object at the end. The rows then go to standard error.")
    ] = False,
) -> None:
    """Check a backend against the reference, and time it beside scikit-image. It takes about a minute."""
    from gpuseg import startup
    from gpuseg.benchmark import measures
    from gpuseg.benchmark.hardware import hardware
    from gpuseg.benchmark.photos import load_photos, of_one_shape

    show = functools.partial(print, file=sys.stderr if as_json else sys.stdout, flush=True)
    method = method or "perceptual"
    photos, chosen = of_one_shape(load_photos(folder, PHOTOS)), startup.resolve(backend, method)
    height, width = photos[0].shape[:2]
    facts = hardware(chosen) | {"method": method, "photos": f"{len(photos)} of {height} x {width} pixels"}
    for name, value in facts.items():
        show(f"{name:<11}{value}")
    measures.check(chosen, photos, method)
    show(f"{'check':<11}the labels equal the reference's\n")
    show(f"{'':<36}{'images/s':>10}{'megapixels/s':>14}{'x felzenszwalb':>16}")
    rows = []
    for row in measures.rows(chosen, photos, method):
        rows.append(row._asdict())
        show("{:<36}{:>10,.1f}{:>14,.1f}{:>16,.1f}".format(*row))
    if as_json:
        named = {name.replace(" ", "_"): value for name, value in facts.items()}
        print(json.dumps(named | {"equals_reference": True, "rows": rows}, indent=2))
