"""Marks for the tests that need more than every system has."""

import os
import sys

import pytest

from gpuseg.system import compiler


def _has_compiler():
    try:
        return bool(compiler.compiler_command())
    except RuntimeError:
        return False


posix = pytest.mark.skipif(os.name != "posix", reason="needs links, signals or file names that Windows lacks")
linux = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
compiling = pytest.mark.skipif(not _has_compiler(), reason="needs a C++ compiler")
