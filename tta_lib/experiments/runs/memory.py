"""The memory that a run takes, in a kernel that outlives it."""

import ctypes
import gc
import platform
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil


@contextmanager
def watched_memory() -> Iterator[dict[str, int]]:
    """After the block: the process's highest resident size, sampled, and how much of it the block added."""
    gc.collect()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)  # or this run would reuse, unseen, what earlier ones freed
    process, done = psutil.Process(), threading.Event()
    start = peak = process.memory_info().rss

    def watch() -> None:
        nonlocal peak
        while not done.wait(0.1):
            peak = max(peak, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    measured: dict[str, int] = {}
    try:
        yield measured
    finally:
        done.set()
    peak = max(peak, process.memory_info().rss)
    measured.update(peak_mib=peak >> 20, added_mib=(peak - start) >> 20)
