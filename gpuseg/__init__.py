"""Hierarchical image segmentation with no training, on NVIDIA GPUs and CPUs."""

from gpuseg.raster import Raster
from gpuseg.tree import Hierarchy

__version__ = "0.1.0"

__all__ = ["Hierarchy", "Raster"]
