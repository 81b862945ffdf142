"""The pixels of a picture that `cutout` and `regions` can use."""

from dataclasses import replace

import numpy as np

from mrfseg.errors import InputError
from mrfseg.jobs.inputs import Scene

_OPAQUE_VALUES = (1, 255, 65535)


def visible_part(scene: Scene, from_file: bool) -> Scene:
    """The scene without its alpha band, and masked where it is transparent or beyond float32.

    Reading a file has already made its transparency the mask, so there every band is data.
    """
    bands, inside = scene.bands, scene.mask
    if inside.ndim == 2 and not from_file and len(bands) in (2, 4) and _is_alpha(bands[-1][inside]):
        bands, inside = bands[:-1], inside & (bands[-1] > 0)
    if bands[0].dtype.kind == "f" and bands[0].itemsize > 4:
        for band in bands:
            inside = inside & (np.abs(band) <= np.finfo(np.float32).max)
    if not inside.any():
        raise InputError("every pixel is masked, transparent or not a number")
    return replace(scene, bands=bands, mask=inside)


def _is_alpha(values: np.ndarray) -> bool:
    """Alpha is constant, or opaque wherever it is not transparent, for the most part.

    Any other band, such as near infrared, is data.
    """
    peak = values.max(initial=0)
    at_peak = np.count_nonzero(values == peak)
    mostly_opaque = peak in _OPAQUE_VALUES and 2 * at_peak > np.count_nonzero(values)
    return bool(mostly_opaque or at_peak == len(values))
