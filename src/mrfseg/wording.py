"""Counts and shapes as messages, tables and pages word them."""

from collections.abc import Iterable


def counted(count: int, noun: str) -> str:
    """Return "1 frame" or "1,200 frames"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def sides(lengths: Iterable[object]) -> str:
    """Return "480 x 640"."""
    return " x ".join(map(str, lengths))
