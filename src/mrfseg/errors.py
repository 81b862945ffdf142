"""The errors and warnings that users are meant to read."""

from importlib import import_module
from types import ModuleType


class InputError(ValueError):
    """An input or option that cannot be used. The message names the cause and the remedy."""


class TooLargeError(InputError, MemoryError):
    """A job that would not fit in memory, refused before it starts."""


class MissingExtraError(ImportError):
    """An optional library is not installed."""


class SegmentationWarning(UserWarning):
    """The result stands, but is probably not what was hoped for."""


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
