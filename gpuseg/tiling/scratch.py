"""The folder where an image's finished tiles and blocks are kept, so that a run that was killed can go on."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gpuseg.system.atomic import write_atomically
from gpuseg.tiling.records import Record

#: Of the files of joins. `min_size` may take the candidates, and then writes them all as joins.
KINDS = ("joins", "candidates")


@dataclass(frozen=True)
class Scratch:
    """A block is finished when its frontier is there, and that stays until a larger block's takes its place."""

    folder: Path
    #: Goes before the names of the joins' files, so that a later step can replace those and leave them for a rerun.
    edition: str = ""

    def frontier(self, tier: int, block: int) -> Path:
        return self.folder / f"frontier-{tier}-{block}"

    def tile(self, tile: int) -> Path:
        """The tile's own folder."""
        if not self.folder.is_dir():
            raise RuntimeError(f"a worker cannot see {self.folder}; share it at the same path everywhere")
        (path := self.folder / f"tile-{tile}").mkdir(exist_ok=True)
        return path

    def leaves(self, tile: int) -> Path:
        return self.tile(tile) / "leaves"

    def joins(self, tile: int, part: int | str, kind: str = "joins") -> Path:
        return self.tile(tile) / f"{self.edition}{kind}-{part}"

    def every(self, kind: str, tile: int) -> list[Record]:
        return [Record(path) for path in sorted(self.tile(tile).glob(f"{self.edition}{kind}-*"))]

    def identity(self) -> dict[str, Any]:
        """The image, the settings and the release that the work in the folder belongs to."""
        try:
            return json.loads((self.folder / "plan.json").read_text())
        except (FileNotFoundError, ValueError):
            return {}

    def start(self, identity: dict[str, Any]) -> None:
        """Drops any earlier work."""
        (self.folder / "plan.json").unlink(missing_ok=True)
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        write_atomically(self.folder / "plan.json", json.dumps(identity).encode())
