"""How the engine's own processes use memory. It needs no library, as the worker must start without them."""

import atexit
import ctypes
import gc
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8


def tune_process() -> None:
    """Call it before any thread starts."""
    # Importing torch makes a million objects. Scanning them as they come, and again at exit, costs 0.4 s.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    if _GLIBC:
        # One heap that keeps what is freed. Fresh pages for each large tensor cost a tenth of a network's time.
        for setting, value in ((_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1)):
            _GLIBC.mallopt(setting, value)


def return_memory() -> None:
    """Give the system what has been freed, which over a long job adds up to hundreds of megabytes."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
