"""A photo's last merges, under a fitted cost."""

import numpy as np

from gpuseg.backends.compiled.forest import Forest
from gpuseg.backends.compiled.restart import FirstPass, SecondPass
from gpuseg.backends.runtime.launcher import struct


class TopGraph(SecondPass):
    def __init__(self, first: FirstPass, forest: Forest, applied: np.ndarray, network: np.ndarray) -> None:
        super().__init__(first, forest, applied)
        runtime = forest.runtime
        self._top = struct(
            "Top",
            network=runtime.upload("float", network),
            scales=runtime.empty("PhotoScale", forest.images),
            hindsight=runtime.empty("Hindsight", self.graph.capacity),
            rims=runtime.empty("Rim", self._count),
        )
        cut = forest.struct, self._applied, self._owners
        scratch = runtime.empty("Link", self._count), runtime.filled("Rim", self._count)
        runtime.launch("look_back", forest.images, self.graph.struct, self.regions, self._top, *cut, *scratch)

    def is_large(self) -> bool:
        return False

    def finish(self) -> Forest:
        graph = self.graph
        graph.runtime.launch("merge_top", graph.images, graph.struct, self.regions, self.weights, self._top)
        return self._spliced()
