"""FreeSurfer's .mgz and .mgh, through nibabel."""

from pathlib import Path

import numpy as np
from nibabel.arrayproxy import ArrayProxy
from nibabel.freesurfer import mghformat

from mrfseg.io import formats
from mrfseg.io.colours import Pixels
from mrfseg.io.formats.nifti import unzipped
from mrfseg.io.geometry import Geometry, known_steps
from mrfseg.io.stored import Part, Stored


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    # nibabel's own loader would unzip all the voxels, to reach a footer that we do not need.
    with unzipped(path) as stream:
        header = mghformat.MGHHeader(stream.read(mghformat.header_dtype.itemsize))
    shape, dtype = tuple(map(int, header.get_data_shape())), header.get_data_dtype()

    def decode(_: Part) -> Pixels:
        with unzipped(path) as stream:
            layout = (shape, dtype, mghformat.DATA_OFFSET)
            data = np.asarray(ArrayProxy(stream, layout, mmap=False))
            stream.read()  # Reaching the end verifies the checksum.
        return Pixels(data)

    steps = known_steps(zip("XYZ", header["delta"], strict=True))
    geometry = Geometry(steps=steps, unit="mm", affine=header.get_affine().astype(float))
    return Stored(shape, dtype, "XYZT"[: len(shape)], decode, geometry)
