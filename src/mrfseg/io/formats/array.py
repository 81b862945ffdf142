"""NumPy's .npy files, and raw pixels with a given shape and type."""

from math import prod
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from mrfseg.errors import InputError
from mrfseg.io import formats
from mrfseg.io.colours import Pixels
from mrfseg.io.geometry import Geometry
from mrfseg.io.scan import Stored


def inspect(path: Path, request: formats.Request) -> Stored:
    if request.shape or request.dtype:
        return _inspect_raw(path, request)
    with path.open("rb") as file:
        first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
    return Stored(
        shape, dtype, "Q" * len(shape), lambda: Pixels(np.load(path)), Geometry(bare=True)
    )


def _inspect_raw(path: Path, request: formats.Request) -> Stored:
    shape, offset = request.shape, request.offset
    if not shape or request.dtype is None:
        raise InputError("a raw file needs both --shape and --dtype (shape=, dtype=)")
    try:
        dtype = np.dtype(request.dtype)
    except TypeError as error:
        raise InputError(
            f"{request.dtype!r} is not a type such as uint8, '>u2' or float32"
        ) from error
    if (needed := offset + prod(shape) * dtype.itemsize) != (size := path.stat().st_size):
        cause = "it is truncated" if size < needed else "it has a header to skip with --offset"
        raise InputError(
            f"it has {size} bytes, and shape {shape} of {dtype} needs {needed}: "
            f"those are wrong, or {cause}"
        )

    def decode() -> Pixels:
        return Pixels(np.fromfile(path, dtype, offset=offset).reshape(shape))

    return Stored(shape, dtype, "Q" * len(shape), decode)


def write(path: Path, result: formats.Result) -> None:
    with path.open("wb") as file:
        np.save(file, result.array)
