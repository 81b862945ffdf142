"""The choice between a job in memory and the same job by tiles."""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

from mrfseg.errors import MissingExtraError, TooLargeError, require
from mrfseg.tiled.source import stays_unread

Call = ParamSpec("Call")
Result = TypeVar("Result")


def at_any_size(
    in_memory: Callable[Call, Result], by_tiles: Callable[..., Any]
) -> Callable[Call, Result]:
    """`by_tiles` takes lazy arrays and large ones: the words of any refusal, then all keywords."""
    signature = inspect.signature(in_memory)

    @wraps(in_memory)
    def call(*args: Call.args, **keywords: Call.kwargs) -> Result:
        bound, refusal = signature.bind(*args, **keywords), None
        if not stays_unread(bound.args[0]):
            try:
                return in_memory(*args, **keywords)
            except TooLargeError as error:
                refusal = str(error)
        require_dask(refusal)
        bound.apply_defaults()
        return by_tiles(refusal, **bound.arguments)

    call.__module__ = "mrfseg"
    return call


def require_dask(refusal: str | None) -> None:
    try:
        require("dask.array", "large")
    except MissingExtraError as error:
        if refusal:
            raise TooLargeError(f"{refusal}; to work by tiles, {error}") from error
        raise
