"""How every benchmark takes and labels its times."""

import platform
import time
from collections.abc import Callable
from importlib.metadata import version
from typing import TypeVar

from mrfseg.resources import thread_count

Value = TypeVar("Value")


def fastest(call: Callable[[], Value], runs: int = 2) -> tuple[float, Value]:
    """The shortest of some runs, in seconds, which leaves out compilation; and the result."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        value = call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), value


def describe_machine(*peers: str) -> str:
    versions = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", *peers))
    return (
        f"{platform.system()} {platform.machine()}, {thread_count()} threads, "
        f"Python {platform.python_version()}, {versions}"
    )
