"""`gpuseg info`."""

import platform

from gpuseg.image import limits
from gpuseg.version import VERSION


def info() -> None:
    """Show the backends that work here, and why the others don't."""
    from gpuseg import startup

    print(f"gpuseg {VERSION}, Python {platform.python_version()}, {platform.machine()}\n")
    for name, (works, detail) in startup.report().items():
        print(f"{name:<7}{'works' if works else 'unavailable':<13}{' '.join(detail.split())}")
    print(f"\nLimits: {limits.MAX_PIXELS:,} pixels and {limits.MAX_BANDS:,} bands an image")
    print(f"Default backend: {startup.resolve(None).name}")
