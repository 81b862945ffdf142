"""NumPy's .npy files, and raw pixels with a given shape and type."""

from math import prod
from pathlib import Path

import numpy as np
from numpy.lib import format as npy

from mrfseg.errors import InputError
from mrfseg.io import formats
from mrfseg.io.colours import Pixels
from mrfseg.io.geometry import Geometry
from mrfseg.io.stored import Part, Stored
from mrfseg.io.windows import Lazy, flat_file, slabs


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    if form.name == "raw":
        return _inspect_raw(path, request)
    with path.open("rb") as file:
        first_version = npy.read_magic(file) == (1, 0)
        read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
        shape, by_columns, dtype = read_header(file)
        order = range(len(shape))[:: -1 if by_columns else 1]
        values = flat_file(path, tuple(shape[axis] for axis in order), dtype, file.tell())
        complete = file.tell() + values.nbytes <= path.stat().st_size
    return _stored(values.transpose(order), Geometry(bare=True), complete)


def _stored(values: Lazy, geometry: Geometry, complete: bool = True) -> Stored:
    def decode(part: Part) -> Pixels:
        return Pixels(values[part.window])

    return Stored(
        values.shape, values.dtype, "Q" * values.ndim, decode, geometry, by_window=complete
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
    return _stored(flat_file(path, shape, dtype, offset), Geometry())


def write(path: Path, result: formats.Output) -> None:
    array = result.array
    with path.open("wb") as file:
        layout = {"descr": array.dtype.str, "fortran_order": False, "shape": array.shape}
        npy.write_array_header_1_0(file, layout)
        for window in slabs(array):
            # NumPy is quicker, as it reserves the room first, but keeps quiet if the end is lost.
            np.ascontiguousarray(array[window]).tofile(file)
            if path.stat().st_size < file.tell():
                raise OSError("it is shorter than its pixels, so the disk is probably full")
