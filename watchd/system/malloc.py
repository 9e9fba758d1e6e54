"""Having the C library give freed memory back, in a process that may run for months."""

import ctypes

_LIBRARY = ctypes.CDLL(None)
_M_MMAP_THRESHOLD, _M_ARENA_MAX = -3, -8
_OWN_MAPPING_BYTES = 512 << 10  # Above a read's chunk, which would be mapped anew each time.


def keep_small() -> None:
    """By default glibc gives each thread a heap, which keeps the large buffers that it frees."""
    if mallopt := getattr(_LIBRARY, "mallopt", None):
        mallopt(_M_ARENA_MAX, 1)
        mallopt(_M_MMAP_THRESHOLD, _OWN_MAPPING_BYTES)


def give_back() -> None:
    """By itself glibc gives back only the top of its heap, and not the free pages below it."""
    if trim := getattr(_LIBRARY, "malloc_trim", None):
        trim(0)
