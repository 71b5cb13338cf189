"""Finding each image's mask, markers and other layers among files."""

import functools
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any

from gpuseg.io.formats import IMAGE_SUFFIXES
from gpuseg.io.names import LABELS
from gpuseg.io.search import absolute, is_folder, search


class LayerFiles:
    """For each layer, one file that serves all the images, or a folder with a file for each.

    In a folder of masks, `a/cat.jpg` finds `a/cat.png`, `a/cat.jpg.png`, `a/cat_mask.png` or
    `a/cat.jpg.labels.tif`, with any image ending.
    """

    def __init__(self, paths: Mapping[str, Any]) -> None:
        for layer, path in paths.items():
            if not isinstance(path, str | os.PathLike):
                raise TypeError(f"{layer} must be the path of a file or a folder here, not {type(path).__name__}")
            if not os.path.exists(path):
                raise FileNotFoundError(f"{os.fspath(path)}, given for the {layer}: no such file or folder")
        self.paths = {layer: absolute(path) for layer, path in paths.items()}
        self._folders = {layer: path for layer, path in self.paths.items() if is_folder(path)}
        self._mirror, self._images_in = functools.lru_cache(_mirror), functools.lru_cache(8)(_images_in)
        self._db = sqlite3.connect("")  # on disk, since a folder may hold millions
        self._db.execute("CREATE TABLE files (layer, stem, path, PRIMARY KEY (layer, stem, path)) WITHOUT ROWID")
        for layer, folder in self._folders.items():
            for path, _ in search(folder, (*IMAGE_SUFFIXES, *LABELS.values()), Counter()):
                for stem in {_stem(path), _untagged(path, layer)}:
                    self._db.execute("INSERT INTO files VALUES (?, ?, ?)", (layer, *map(os.fsencode, (stem, path))))

    def close(self) -> None:
        self._db.close()

    def of(self, image: str, root: str) -> dict[str, str]:
        """The files of the image at this absolute path, which lies below `root`. Raises `ValueError` if in doubt."""
        return self.paths | {layer: self._matched(layer, image, root) for layer in self._folders}

    def layer_at(self, path: str, searched: str) -> str | None:
        """The layer that a file is for, if a search for images in the folder `searched` met it."""
        for layer, place in self.paths.items():
            if path == place or path.startswith(os.path.join(place, "")):
                shares_the_folder = PurePath(searched).is_relative_to(place)
                if not shares_the_folder or _untagged(path, layer) != _stem(path):
                    return layer
        return None

    def _matched(self, layer: str, image: str, root: str) -> str:
        folder, name = self._mirror(self._folders[layer], root), os.path.relpath(image, root)
        twin = os.path.join(folder, name)
        for stem in (twin, _stem(twin)):
            rows = self._db.execute("SELECT path FROM files WHERE layer=? AND stem=?", (layer, os.fsencode(stem)))
            found = [path for (raw,) in rows if (path := os.fsdecode(raw)) != image]
            if len(found) > 1 and twin not in found:
                raise ValueError(f"both {found[0]} and {found[1]} could be its {layer}; keep one of them")
            if found:
                if folder == self._folders[layer] and (namesake := self._namesake(name, root, folder)):
                    raise ValueError(f"it has no {layer} of its own: {found[0]} is that of {namesake}")
                return twin if twin in found else found[0]
        raise ValueError(f"it has no {layer}: there is no image file named {_stem(twin)}.*")

    def _namesake(self, name: str, root: str, layers: str) -> str | None:
        """An image of the same name higher up, to which the top of the layers' folder corresponds."""
        for above in PurePath(root).parents:
            if PurePath(layers).is_relative_to(above):
                break
            if found := self._images_in(os.path.dirname(above / name)).get(_stem(os.path.basename(name))):
                return found
        return None


def _mirror(layers: str, root: str) -> str:
    """The folder below `layers` that corresponds to `root`. It is a subfolder where only some images are run."""
    parts = PurePath(root).parts
    return next(filter(os.path.isdir, (os.path.join(layers, *parts[start:]) for start in range(1, len(parts)))), layers)


def _images_in(folder: str) -> dict[str, str]:
    names = os.listdir(folder) if os.access(folder, os.R_OK) and os.path.isdir(folder) else []
    return {_stem(name): os.path.join(folder, name) for name in names if name.lower().endswith(IMAGE_SUFFIXES)}


def _stem(path: str) -> str:
    return re.sub(r"(\.labels|\.ome)?\.\w+$", "", path)


def _untagged(path: str, layer: str) -> str:
    return re.sub(rf"[._-]{layer.removesuffix('s')}s?$", "", _stem(path), flags=re.IGNORECASE)
