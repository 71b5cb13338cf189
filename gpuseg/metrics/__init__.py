"""Scores for segmentations: against ground truth, as in the BSDS500 benchmark, and without it."""

from gpuseg.metrics.files import read_truth
from gpuseg.metrics.partitions import Partitions
from gpuseg.metrics.regions import RegionScores, compare_regions, covering, pri, region_scores, vi
from gpuseg.metrics.thresholds import common_thresholds, ucm2_thresholds

__all__ = [
    "Partitions",
    "RegionScores",
    "common_thresholds",
    "compare_regions",
    "covering",
    "pri",
    "read_truth",
    "region_scores",
    "ucm2_thresholds",
    "vi",
]
