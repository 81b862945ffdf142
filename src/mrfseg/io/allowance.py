"""A cap on this process's memory, on top of the machine's own limits."""

from collections.abc import Iterator
from contextlib import contextmanager

from mrfseg.errors import TooLargeError
from mrfseg.resources import available_memory, check_memory

_caps: list[int] = []


@contextmanager
def capped(limit: int | None) -> Iterator[None]:
    """In bytes. It holds for all threads, as they share the memory."""
    before = list(_caps)
    _caps.extend([limit] if limit else [])
    try:
        yield
    finally:
        _caps[:] = before


def cap() -> int | None:
    return min(_caps, default=None)


def free_memory() -> int:
    import psutil

    held = psutil.Process().memory_info().rss
    return max(min([available_memory(), *(limit - held for limit in _caps)]), 0)


def check_free(needed: int, job: str) -> None:
    check_memory(needed, job)
    if _caps and needed > (free := free_memory()):
        raise TooLargeError(
            f"{job} needs about {needed / 1e9:.2f} GB of memory, "
            f"and --memory leaves {free / 1e9:.2f} GB"
        )
