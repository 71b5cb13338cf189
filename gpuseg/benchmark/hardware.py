"""Naming the machine that a figure was measured on."""

import platform
import re
from pathlib import Path

from gpuseg.backends.operations import Backend
from gpuseg.system.threads import thread_count
from gpuseg.version import VERSION


def hardware(backend: Backend) -> dict[str, str | int]:
    return {
        "gpuseg": VERSION,
        "backend": backend.name,
        "runs on": backend.detail,
        "processor": _processor_name(),
        "threads": thread_count(),
        "system": f"{platform.system()} {platform.machine()}, Python {platform.python_version()}",
    }


def _processor_name() -> str:
    """On Linux, `platform` tells only the architecture."""
    listing = Path("/proc/cpuinfo")
    named = re.search(r"^model name\s*: (.*)", listing.read_text(), re.MULTILINE) if listing.exists() else None
    return named[1] if named else platform.processor() or platform.machine()
