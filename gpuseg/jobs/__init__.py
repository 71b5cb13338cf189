"""Resumable jobs over many files, on one machine or a Dask cluster."""

from gpuseg.jobs.commands import cut_files, segment_files
from gpuseg.jobs.manifest import read_manifest
from gpuseg.jobs.records import Outcome, Summary

__all__ = ["Outcome", "Summary", "cut_files", "read_manifest", "segment_files"]
