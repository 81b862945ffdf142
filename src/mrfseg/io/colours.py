"""The colour table of labels, and the meaning of palettes and alpha bands."""

import colorsys
from functools import cache
from typing import NamedTuple

import numpy as np

# Okabe and Ito's colours, which stay apart under colour blindness.
_FIRST = ("000000", "0072b2", "e69f00", "009e73", "cc79a7", "56b4e9", "d55e00", "f0e442")
_GOLDEN_TURN = 0.381966


class Pixels(NamedTuple):
    data: np.ndarray
    valid: np.ndarray | None = None
    """Shaped like `data`, but with length 1 on the channel axis."""


@cache
def label_colours() -> np.ndarray:
    """RGB rows for labels 0 to 255, uint8. Label 0 is black."""
    rest = [
        colorsys.hsv_to_rgb(code * _GOLDEN_TURN % 1, 0.45 + code % 3 / 4, 1 - code % 4 / 8)
        for code in range(len(_FIRST), 256)
    ]
    table = np.vstack([[list(bytes.fromhex(rgb)) for rgb in _FIRST], np.multiply(rest, 255)])
    return table.astype(np.uint8)


def label_colour(code: int) -> list[int]:
    return label_colours()[code and (code - 1) % 255 + 1].tolist()


def is_label_table(palette: np.ndarray) -> bool:
    return len(palette) > 1 and np.array_equal(palette[:, :3], label_colours()[: len(palette)])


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
    colour, alpha = np.split(data, [data.shape[axis] - 1], axis)
    return (
        Pixels(colour, alpha > 0) if (is_alpha(alpha) if known is None else known) else Pixels(data)
    )


def is_alpha(band: np.ndarray) -> bool:
    """Real alpha is mostly clear or opaque.

    tifffile and GDAL both flag the last of any four bands as alpha, near infrared included.
    """
    opaque = np.count_nonzero(band == (np.iinfo(band.dtype).max if band.dtype.kind in "iu" else 1))
    return bool(2 * opaque > np.count_nonzero(band > 0))
