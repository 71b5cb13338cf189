"""A self-contained web page for moving through a hierarchy and picking objects from it."""

import base64
import hashlib
import json
import string
from collections.abc import Mapping, Sequence
from importlib.resources import files
from typing import Any

from gpuseg.explorer.contents import MAX_REGIONS, MAX_SIDE, page_data
from gpuseg.tree.hierarchy import Hierarchy

__all__ = ["MAX_REGIONS", "MAX_SIDE", "page"]

# They are joined into one script, in this order, and share their names.
_SCRIPTS = ("data", "view", "drawing", "tooltip", "files", "picking", "saving", "gestures", "keyboard", "controls")


def page(
    image: Any,
    tree: Hierarchy,
    *,
    title: str = "gpuseg",
    plane: int | None = None,
    calls: Mapping[str, Sequence[str]] | None = None,
) -> str:
    """The explorer for one image, as HTML that needs no server and no network.

    Parameters
    ----------
    image : array or Raster
        Nothing of its masked pixels reaches the page.
    tree : Hierarchy
        Its hierarchy. The page holds the cuts of up to 10,000 regions.
    title : str
        Shown as text, whatever it contains. Saved masks are named after it.
    plane : int, optional
        The slice of a volume to start at; by default the middle one. Sizes and means are those of the whole regions.
    calls : mapping, optional
        The ways to reproduce a cut: for each one's name, the texts between which the number of regions goes.

    Returns
    -------
    str
        ASCII only, so that it can be saved in any encoding.

    Examples
    --------
    >>> Path("cat.html").write_text(page(image, gpuseg.hierarchy(image), title="cat"))  # doctest: +SKIP
    """
    calls = calls or {"Python": ("labels = tree.cut(n_segments=", ")")}
    data = {"title": title, "calls": dict(calls), **page_data(image, tree, plane)}
    data["digest"] = hashlib.sha256(f"{data['line']}{data['sums']}".encode()).hexdigest()[:16]
    script = "\n".join(_source(f"scripts/{name}.js") for name in _SCRIPTS)
    return string.Template(_source("page.html")).substitute(
        style=_source("page.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),  # so no text can close the element
    )


def _source(name: str) -> str:
    return files(__name__).joinpath(name).read_text("ascii")
