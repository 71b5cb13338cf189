"""The self-check: each method segments a few generated images, whose results' digests ship with the package."""

import hashlib
import json
from pathlib import Path

import numpy as np

from gpuseg.backends.operations import Backend
from gpuseg.image.raster import Raster
from gpuseg.image.validation import describe
from gpuseg.methods import BY_NAME as METHODS
from gpuseg.methods import Objects
from gpuseg.methods.objects import search
from gpuseg.startup.samples import noise, patchwork
from gpuseg.system.budget import Budget

#: tests/startup/test_admission.py checks them against the reference, and prints the new ones when labels change.
DIGESTS_FILE = Path(__file__).with_name("digests.json")


def passes(backend: Backend, method: str) -> bool:
    return digest(backend, method) == json.loads(DIGESTS_FILE.read_bytes())[method]


def digest(backend: Backend, method_name: str) -> str:
    """Of the leaves, the altitudes, the automatic cut and a middle cut of each image; or of its nodes and objects."""
    method, ops, hashed = METHODS[method_name], backend.ops, hashlib.sha256()
    for raster in _images():
        with backend.load([raster], Budget()) as loaded:
            ((_, batch, builder),) = method.groups(loaded)
            if isinstance(builder, Objects):
                for nodes in search.grown(ops, batch, builder.trees).values():
                    (finding,) = search.find({"": nodes}, builder.weights, builder.hints(batch.rasters, 0))
                    for table in (
                        nodes.inputs()[1] + 0,
                        finding.objects["score"],
                        *ops.chosen_objects([nodes]).paint(),
                    ):
                        hashed.update(table.tobytes())
                continue
            forest = builder.build(ops, batch, None, 0)
            cuts = builder.automatic_merges(ops, batch, forest), forest.merge_counts // 2
            for (table,) in (forest.leaves.paint(), builder.altitudes(forest), *map(forest.paint, cuts)):
                hashed.update(table.tobytes())
    return hashed.hexdigest()[:16]


def _images() -> list[Raster]:
    """The photo spans several tiles, and has enough edges for rounds of many blocks."""
    return [
        describe(patchwork((72, 136), 3), subject="photo"),
        describe(patchwork((24, 40), 2).astype(np.uint16) * 9, colorspace="bands", mask=noise((24, 40), 1) > 20),
        describe(patchwork((4, 12, 16), 1)[..., 0].astype(np.float32), channel_axis=None),
    ]
