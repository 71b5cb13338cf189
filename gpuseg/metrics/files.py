"""Reading ground truth."""

from pathlib import Path

from scipy.io import loadmat

from gpuseg.metrics.partitions import Partitions


def read_truth(path: str | Path) -> Partitions:
    """Read a BSDS500 `.mat` file of human segmentations."""
    people = [person[0, 0] for person in loadmat(path)["groundTruth"].ravel()]
    return Partitions.from_labels([p["Segmentation"] for p in people], [p["Boundaries"] for p in people])
