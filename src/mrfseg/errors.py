"""The errors and warnings that users are meant to read."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from importlib import import_module
from types import ModuleType

_withheld: ContextVar[list[str] | None] = ContextVar("withheld", default=None)


class InputError(ValueError):
    """An input or option that cannot be used. The message names the cause and the remedy."""


class TooLargeError(InputError, MemoryError):
    """A job that would not fit in memory, refused before it starts."""


class MissingExtraError(ImportError):
    """An optional library is not installed."""


class SegmentationWarning(UserWarning):
    """The result stands, but is probably not what was hoped for."""


FAILURES = (InputError, MissingExtraError, OSError, MemoryError)
"""What an input can cause, as opposed to a fault in this program."""


def warn(message: str) -> None:
    """Give a `SegmentationWarning` that points at the user's own line of code."""
    if (withheld := _withheld.get()) is not None:
        withheld.append(message)
        return
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("mrfseg."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, SegmentationWarning, stacklevel=level)


@contextmanager
def withheld_warnings() -> Iterator[list[str]]:
    """Collect what `warn` is given in this thread. Python's own filters bind all threads."""
    messages: list[str] = []
    token = _withheld.set(messages)
    try:
        yield messages
    finally:
        _withheld.reset(token)


def require(module: str, extra: str) -> ModuleType:
    """Import an optional library, or say which extra installs it."""
    try:
        return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"this needs {module.partition('.')[0]}: in mrfseg's source folder, "
            f'run pip install ".[{extra}]" ({error})'
        ) from error


def require_tiles(lack: str | None) -> None:
    """Import the library that runs tiles. `lack` says why memory will not do, if that is so."""
    try:
        require("dask.array", "large")
    except MissingExtraError as error:
        if lack:
            raise TooLargeError(f"{lack}; to work by tiles, {error}") from error
        raise
