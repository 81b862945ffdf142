"""MRC and CCP4 maps, through mrcfile."""

import struct
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.colours import Pixels
from mrfseg.io.geometry import Geometry, known_steps
from mrfseg.io.stored import Part, Stored
from mrfseg.io.units import ANGSTROM
from mrfseg.io.windows import flat_file

mrcfile = require("mrcfile", "microscopy")
# Instruments bend the standard in harmless ways. What matters is checked below.
warnings.filterwarnings("ignore", category=RuntimeWarning, module="mrcfile")

_IMOD_STAMP, _IMOD_STAMP_AT = 1146047817, 152


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    with mrcfile.open(path, permissive=True, header_only=True) as file:
        header, sizes, plain = file.header, file.voxel_size, type(file) is mrcfile.mrcfile.MrcFile
    shape, dtype = mrcfile.utils.data_shape_from_header(header), _dtype(header)
    values = flat_file(path, shape, dtype, start := header.nbytes + int(header.nsymbt))
    if plain and start + values.nbytes > path.stat().st_size:
        raise InputError("the file is truncated: it is shorter than its header says")

    def decode(part: Part) -> Pixels:
        return Pixels(values[part.window] if plain else mrcfile.read(path).view(dtype))

    order = [int(header.maps), int(header.mapr), int(header.mapc)]
    axes = "".join("XYZ"[n - 1] for n in order) if sorted(order) == [1, 2, 3] else "ZYX"
    steps = known_steps((axis, sizes[axis.lower()][()]) for axis in "XYZ")
    origin = {a: float(at) for a in steps if (at := header.origin[a.lower()])}
    geometry = Geometry(steps=steps, unit=ANGSTROM if steps else None, origin=origin)
    return Stored(shape, dtype, f"T{axes}"[-len(shape) :], decode, geometry, by_window=plain)


def _dtype(header: Any) -> np.dtype:
    """IMOD's bytes are unsigned unless it flags them, which mrcfile does not know."""
    dtype = mrcfile.utils.data_dtype_from_header(header)
    stamp, flags = struct.unpack_from("<ii", header.tobytes(), _IMOD_STAMP_AT)
    unsigned = dtype == np.int8 and stamp == _IMOD_STAMP and not flags & 1
    return np.dtype(np.uint8) if unsigned else dtype
