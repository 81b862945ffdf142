"""The colour table of labels, and the meaning of palettes and alpha bands."""

import colorsys
import re
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

# Okabe and Ito's colours, which stay apart under colour blindness.
_FIRST = ("000000", "0072b2", "e69f00", "009e73", "cc79a7", "56b4e9", "d55e00", "f0e442")
_GOLDEN_TURN = 0.381966
_OPAQUE_INTEGERS = {2**bits - 1 for bits in range(7, 65)}
_SAMPLE_PIXELS, _SUM_SLACK = 10_000, 0.1


class Pixels(NamedTuple):
    data: np.ndarray
    valid: np.ndarray | None = None
    """Shaped like `data`; the channel axis may have length 1, unless a band is wholly no-data."""


@cache
def _usual_colours() -> np.ndarray:
    rest = [
        colorsys.hsv_to_rgb(code * _GOLDEN_TURN % 1, 0.45 + code % 3 / 4, 1 - code % 4 / 8)
        for code in range(len(_FIRST), 256)
    ]
    table = np.vstack([[list(bytes.fromhex(rgb)) for rgb in _FIRST], np.multiply(rest, 255)])
    return table.astype(np.uint8)


def label_colours(own: Mapping[int, str] | None = None) -> np.ndarray:
    """Return uint8 RGB rows for labels 0 to 255. `own` gives some of them a "#rrggbb"."""
    table = _usual_colours().copy()
    for code in own or ():
        if 0 <= code < len(table):
            table[code] = label_colour(code, own)
    return table


def label_colour(code: int, own: Mapping[int, str] | None = None) -> list[int]:
    if own and code in own:
        return list(bytes.fromhex(own[code][1:]))
    return _usual_colours()[code and (code - 1) % 255 + 1].tolist()


def hex_colour(rgb: ArrayLike) -> str:
    """Return the "#rrggbb" of red, green and blue from 0 to 255."""
    return "#" + np.rint(rgb).astype(np.uint8).tobytes().hex()


def colours_among(names: Mapping[int, str]) -> dict[int, str]:
    """Return the entries that have the form "#rrggbb"."""
    return {code: name for code, name in names.items() if re.fullmatch("#[0-9a-fA-F]{6}", name)}


def palette_colours(palette: np.ndarray | None) -> dict[int, str]:
    """Return the "#rrggbb" of each index, unless the palette is grey."""
    rows = () if palette is None or is_grey(palette) else palette[:, :3]
    return {code: hex_colour(rgb) for code, rgb in enumerate(rows)}


def painted_colours(
    codes: np.ndarray, names: Mapping[int, str], shown: Mapping[int, str]
) -> dict[int, str]:
    """Return the colours in these codes' names, or else those of `shown` that are not our own."""
    if (named := colours_among(names)) or not shown:
        return named
    used = (code for code in np.unique(codes).tolist() if code and code in shown)
    return {code: shown[code] for code in used if label_colour(code, shown) != label_colour(code)}


def is_label_table(palette: np.ndarray) -> bool:
    """Tell whether a palette is that of our own labels, a few of which may have other colours."""
    usual = _usual_colours()[1 : len(palette)]
    return 2 * int(np.count_nonzero((palette[1:256, :3] == usual).all(1))) > len(usual)


def is_grey(colours: np.ndarray) -> bool:
    return all(np.array_equal(colours[..., 0], colours[..., band]) for band in (1, 2))


def through_palette(indices: np.ndarray, palette: np.ndarray) -> Pixels:
    """The colours that indices stand for, with a channel axis unless the palette is grey."""
    grey = is_grey(palette)
    data = np.take(palette[:, 0] if grey else palette[:, :3], indices, axis=0, mode="clip")
    if palette[:, 3].all():
        return Pixels(data)
    return Pixels(data, np.take(palette[:, 3] if grey else palette[:, 3:], indices, 0) > 0)


def without_alpha(data: np.ndarray, axis: int, known: bool | None = None) -> Pixels:
    """Turn the last band into a mask, if it is transparency. A window alone cannot tell."""
    if not (is_alpha(np.moveaxis(data, axis, -1)) if known is None else known):
        return Pixels(data)
    colour, alpha = np.split(data, [data.shape[axis] - 1], axis)
    return Pixels(colour, alpha > 0)


def is_alpha(pixels: np.ndarray) -> bool:
    """Tell whether the last band, along the last axis, is transparency.

    tifffile and GDAL flag the last of any four bands so, be it near infrared or a probability.
    Real alpha is mostly clear or opaque, and does not add up to a whole with the other bands.
    """
    band = pixels[..., -1]
    full = np.fmax.reduce(band, axis=None).item()
    # gdalwarp writes 255 in floats and 32-bit integers too, and 4095 in a file of 12 bits.
    if full not in (_OPAQUE_INTEGERS if band.dtype.kind in "iu" else (1, 255)):
        return False
    if 2 * np.count_nonzero(opaque := band == full) <= np.count_nonzero(band > 0):
        return False
    for group in (~opaque, opaque):
        places = np.flatnonzero(group)
        sample = np.unravel_index(places[:: len(places) // _SAMPLE_PIXELS + 1], band.shape)
        totals = pixels[sample].sum(-1, np.float64) / full
        if 2 * np.count_nonzero(np.abs(totals - 1) < _SUM_SLACK) <= np.count_nonzero(totals > 0):
            return True
    return False
