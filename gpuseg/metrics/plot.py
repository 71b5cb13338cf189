"""The precision-recall plot."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gpuseg.metrics.boundaries import BoundaryScores


def new_axes() -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError:
        raise ImportError("the precision-recall plot needs Matplotlib; run: pip install matplotlib") from None
    return Figure(figsize=(5.5, 5.5), dpi=130, layout="constrained").subplots()


def precision_recall_plot(curves: Mapping[str, BoundaryScores], ax: Any = None) -> Any:
    """Plot boundary precision against recall over lines of equal F, with a dot at each ODS threshold.

    Parameters
    ----------
    curves : mapping of name to BoundaryScores
    ax : matplotlib.axes.Axes, optional
        Where to draw; by default on a new figure, which pyplot does not know of.

    Returns
    -------
    matplotlib.figure.Figure
    """
    if ax is None:
        ax = new_axes()
    grid = np.linspace(0.01, 1, 100)
    f = 2 * grid * grid[:, None] / (grid + grid[:, None])
    lines = ax.contour(grid, grid, f, np.arange(1, 10) / 10, colors="0.75", linewidths=0.6)
    ax.clabel(lines, fmt="F = %.1f", fontsize=7, manual=[(0.93, 0.93 * v / (1.86 - v)) for v in lines.levels])
    handles, labels = [], []
    for name, scores in sorted(curves.items(), key=lambda item: -item[1].f.ods):
        # A threshold that leaves no boundary has no precision to draw.
        precision = np.where(scores.recall > 0, scores.precision, np.nan)
        handles += ax.plot(scores.recall, precision, "o-", markevery=[scores.f.index])
        labels.append(f"{name} (F = {scores.f.ods:.3f})")
    for text in ax.legend(handles, labels, loc="lower left").get_texts():
        text.set_parse_math(False)  # a folder's name may hold dollar signs
    ax.set(xlabel="recall", ylabel="precision", xlim=(0, 1), ylim=(0, 1), aspect="equal")
    return ax.figure
