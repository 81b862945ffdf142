"""Arrays on their way to a file: in their smallest type, and if lazy, computed just once."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.io.atomic import staging
from mrfseg.io.windows import SLAB_BYTES, Lazy, flat_file


@contextmanager
def spooled(array: Any, output: Path) -> Iterator[Any]:
    """Give a large Dask array as a `Lazy` in a file beside the output, and any other as it is.

    Writers ask for strips and tiles of their own, which would compute each chunk many times.
    """
    dask = sys.modules.get("dask.array")
    if not (dask and isinstance(array, dask.Array) and array.nbytes > SLAB_BYTES):
        yield array
        return
    with staging() as stage:
        spool, extremes = stage(output), []
        with spool.open("wb") as file:
            for row in range(array.numblocks[0]):
                slab = np.ascontiguousarray(array.blocks[row])
                file.write(slab.data)
                extremes += [slab.min(), slab.max()] if slab.size else []
        values = flat_file(spool, array.shape, array.dtype)
        dtype = narrowed(output, np.array(extremes)).dtype
        yield Lazy(array.shape, dtype, lambda window: values[window].astype(dtype, copy=False))
        spool.unlink()  # Nothing is left to publish.


def narrowed(path: Path, array: np.ndarray) -> np.ndarray:
    """Return floats as float32, and integers in the smallest type that holds them."""
    if array.dtype.kind == "f":
        return array.astype(np.float32, copy=False)
    if array.dtype.kind not in "biu":
        raise InputError(f"{path}: an array of {array.dtype} cannot be written as an image")
    if array.dtype in (bool, np.uint8):
        return array.astype(np.uint8, copy=False)
    low, high = int(array.min()) if array.dtype.kind == "i" else 0, int(array.max())
    for dtype in (np.uint8, np.uint16, np.int16, np.int32, np.uint32):
        if np.iinfo(dtype).min <= low and high <= np.iinfo(dtype).max:
            return array.astype(dtype, copy=False)
    raise InputError(f"{path}: values from {low} to {high} do not fit in 32 bits")
