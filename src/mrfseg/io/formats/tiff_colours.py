"""What the values in a TIFF stand for: palette indices, inks, Lab and the like."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from tifffile import COMPRESSION, PHOTOMETRIC

from mrfseg.io.colours import Pixels, is_grey, is_label_table, through_palette

_JPEGS = (COMPRESSION.OJPEG, COMPRESSION.JPEG, COMPRESSION.ALT_JPEG, COMPRESSION.JPEG_LOSSY)
_TO_RGB = (*_JPEGS, COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.WEBP)
"""The codecs that turn YCbCr into RGB by themselves."""
_PILLOW_MODES = {PHOTOMETRIC.CIELAB: "LAB", PHOTOMETRIC.YCBCR: "YCbCr"}
_IMAGEJ_SIGNED = {"cf": 0, "c0": -32768, "c1": 1}
"""The calibration with which ImageJ stores signed 16-bit values, such as those of CT."""


class Colours(NamedTuple):
    convert: Callable[[np.ndarray], Pixels] = Pixels
    palette: np.ndarray | None = None
    """One that is left unapplied."""
    adds_rgb: bool = False


def of(file: Any, series: Any, painted: bool) -> Colours:
    page, kind = series.keyframe, series.dtype.kind
    meaning, samples = page.photometric, series.axes.find("S") - series.ndim
    if series.dtype == np.uint16 and _IMAGEJ_SIGNED.items() <= (file.imagej_metadata or {}).items():
        return Colours(lambda values: Pixels((values ^ 0x8000).view(np.int16)))
    # In a microscopist's file, the colour table and white-is-zero only say how to show values.
    from_microscope = file.is_imagej or file.is_ome
    measured = from_microscope or series.kind == "shaped"
    if meaning == PHOTOMETRIC.PALETTE:
        palette = _palette(page)
        if from_microscope or painted or is_label_table(palette):
            return Colours(palette=None if measured else palette)
        return Colours(partial(through_palette, palette=palette), adds_rgb=not is_grey(palette))
    if meaning == PHOTOMETRIC.MINISWHITE and kind in "bu" and not (measured or painted):
        white = series.dtype.type(2**page.bitspersample - 1)
        return Colours(lambda values: Pixels(values ^ white))
    colours = page.samplesperpixel - len(page.extrasamples)
    if meaning == PHOTOMETRIC.SEPARATED and colours == 4 and kind == "u":
        return Colours(partial(_from_inks, axis=samples))
    decoded_as_rgb = meaning == PHOTOMETRIC.YCBCR and page.compression in _TO_RGB
    if meaning in _PILLOW_MODES and colours == 3 and kind == "u" and not decoded_as_rgb:
        return Colours(partial(_through_pillow, axis=samples, mode=_PILLOW_MODES[meaning]))
    return Colours()


def _palette(page: Any) -> np.ndarray:
    table = page.colormap.T
    # The standard asks for 16 bits a colour, and some writers store 8.
    rgb = (table >> 8 if table.max() > 255 else table).astype(np.uint8)
    return np.column_stack([rgb, np.full(len(rgb), 255, np.uint8)])


def _from_inks(values: np.ndarray, axis: int) -> Pixels:
    full = np.iinfo(values.dtype).max
    inks, extra = np.split(values, [4], axis)
    light, black = np.split(1 - inks.astype(np.float32) / full, [3], axis)
    return Pixels(np.concatenate([np.rint(light * black * full).astype(values.dtype), extra], axis))


def _through_pillow(values: np.ndarray, axis: int, mode: str) -> Pixels:
    """As 8-bit RGB."""
    from PIL import Image

    pixels = (np.moveaxis(values, axis, -1) >> 8 * (values.itemsize - 1)).astype(np.uint8)
    colour = pixels[..., :3]
    image = Image.frombytes(mode, (colour.size // 3, 1), colour.tobytes())
    colour[...] = np.asarray(image.convert("RGB")).reshape(colour.shape)
    return Pixels(np.moveaxis(pixels, -1, axis))
