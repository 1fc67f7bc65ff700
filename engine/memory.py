"""How the engine's own processes use memory. It needs no library, as the worker must start without them."""

import atexit
import ctypes
import gc
import platform

_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def collect_seldom() -> None:
    """Importing torch makes a million objects. Scanning them as they come, and again at exit, costs 0.4 s."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def return_memory() -> None:
    """glibc keeps what each thread has freed, and over a long job that adds up to hundreds of megabytes."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)
