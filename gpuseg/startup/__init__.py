"""Choosing a backend. A GPU is checked and tuned at its first use."""

from gpuseg.startup.choice import NAMES, admit, report, resolve

__all__ = ["NAMES", "admit", "report", "resolve"]
