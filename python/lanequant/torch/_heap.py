"""Hands freed memory back to the system."""

import ctypes
import platform

_HAS_GLIBC = platform.libc_ver()[0] == "glibc"


def trim_heap() -> None:
    """glibc would keep gigabytes of freed activations, since weights' codes lie between them."""
    if _HAS_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)
