"""Leica's LIF, through liffile."""

from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mrfseg.errors import InputError, require
from mrfseg.io import formats
from mrfseg.io.formats.microscopes import Acquisition, chosen
from mrfseg.io.stored import Stored
from mrfseg.io.windows import Window, flat_file

liffile = require("liffile", "microscopy")


def inspect(path: Path, form: formats.Format, request: formats.Request) -> Stored:
    with liffile.LifFile(path) as file:
        images = [(number, each) for number, each in enumerate(file.images) if not each.is_flim]
        if not images:
            raise InputError("it holds no image")
        return chosen([_described(path.absolute(), *each) for each in images], request.series)


def _described(path: Path, number: int, image: Any) -> Acquisition:
    block, coordinates = image.memory_block, image.coords
    if block.offset + max(block.size, image.nbytes) > path.stat().st_size:
        raise InputError(f"the file is truncated: it ends before {image.name} does")
    # Colour is stored backwards, and rows may be padded. All else needs no second look at the XML.
    plain = block.size == image.nbytes and "S" not in image.sizes
    flat = flat_file(path, image.shape, image.dtype, block.offset)
    steps = {
        axis: abs(float(values[-1] - values[0])) / (len(values) - 1)
        for axis in "XYZT"
        if len(values := coordinates.get(axis, ())) > 1
    }
    names = np.asarray(coordinates.get("C", ()))
    return Acquisition(
        image.name,
        dict(image.sizes),
        image.dtype,
        flat.read if plain else partial(_through_library, path, number),
        {axis: step * 1e6 for axis, step in steps.items() if axis != "T"},
        steps.get("T"),
        tuple(names.tolist()) if names.dtype.kind in "OU" else (),
        {} if plain else dict(image.sizes),
    )


def _through_library(path: Path, number: int, window: Window) -> np.ndarray:
    with liffile.LifFile(path) as file:
        return file.images[number].asarray()[window]
