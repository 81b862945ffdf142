"""Nikon's ND2, through nd2."""

from functools import partial
from pathlib import Path
from threading import Lock

import numpy as np

from mrfseg.errors import require
from mrfseg.io import formats
from mrfseg.io.formats.microscopes import Acquisition, chosen
from mrfseg.io.geometry import arrange
from mrfseg.io.stored import Stored
from mrfseg.io.windows import Window, extent
from mrfseg.resources import in_parallel

nd2 = require("nd2", "microscopy")


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    with nd2.ND2File(path) as file:
        sizes, channels = dict(file.sizes), getattr(file.metadata, "channels", None) or ()
        # An uncalibrated file gives 1 as its pixel size.
        known = channels[0].volume.axesCalibrated if channels else (False,) * 3
        steps = zip("XYZ", file.voxel_size(), known, strict=True)
        periods = [each.parameters.periodMs for each in file.experiment if each.type == "TimeLoop"]
        image = Acquisition(
            "image",
            sizes,
            file.dtype,
            partial(_read, path.absolute(), sizes, file.dtype),
            {axis: step for axis, step, calibrated in steps if calibrated},
            periods[0] / 1000 if periods else None,
            tuple(each.channel.name for each in channels),
        )
    return chosen([image], request.series)


def _read(path: Path, sizes: dict[str, int], dtype: np.dtype, window: Window) -> np.ndarray:
    loops = [length for axis, length in sizes.items() if axis not in "CYXS"]
    frames = np.arange(np.prod(loops, dtype=int)).reshape(loops)[window[: len(loops)]]
    # Channels are interleaved in the file, and copying is quickest if they stay so.
    lengths, lock = dict(zip(sizes, extent(window), strict=True)), Lock()
    stored = "".join(sorted(sizes, key="YXCS".find))
    values = arrange(np.empty([lengths[axis] for axis in stored], dtype), stored, "".join(sizes))
    with nd2.ND2File(path) as file:

        def fill(place: tuple[int, ...]) -> None:
            with lock:  # Most frames are views of the mapped file, and the copy is the work.
                frame = file.read_frame(frames[place])
            values[place] = frame[window[len(loops) :]]

        in_parallel(fill, list(np.ndindex(frames.shape)))
    return values
