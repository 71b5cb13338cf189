"""Resumable jobs over many files, on one machine or a Dask cluster."""

from gpuseg.jobs.commands import cut_files, segment_files
from gpuseg.jobs.records import Outcome, Summary

__all__ = ["Outcome", "Summary", "cut_files", "segment_files"]
