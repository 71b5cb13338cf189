"""Telling from a file's status whether it was touched."""

import ctypes
import os
import sys

_SHARED_WITH_ALL, _OPEN_EXISTING, _BASIC_INFO = 7, 3, 0


def stamp(path: str, status: os.stat_result) -> str:
    """The time of the last change catches a copy that keeps the size and the date."""
    return f"{status.st_size} {status.st_mtime_ns} {_change_time(path, status)}"


def _change_time(path: str, status: os.stat_result) -> int:
    if sys.platform != "win32":
        return status.st_ctime_ns
    # Windows keeps that time too, but Python gives the time of creation in its place.
    system, facts = ctypes.windll.kernel32, (ctypes.c_int64 * 5)()
    handle = ctypes.c_void_p(system.CreateFileW(path, 0, _SHARED_WITH_ALL, None, _OPEN_EXISTING, 0, None))
    system.GetFileInformationByHandleEx(handle, _BASIC_INFO, facts, ctypes.sizeof(facts))
    system.CloseHandle(handle)
    return facts[3]
