"""From stored pixel values to L*a*b*."""

from collections.abc import Sequence

import numpy as np

from mrfseg.compiled import flat, inlined, kernel

_SRGB_TO_XYZ = np.array(
    [[0.412453, 0.357580, 0.180423], [0.212671, 0.715160, 0.072169], [0.019334, 0.119193, 0.950227]]
)
_SRGB_TO_XYZ /= _SRGB_TO_XYZ.sum(1, keepdims=True)  # Relative to white.
# Both curves are read from tables, which is several times faster than powers and cube roots.
_STEPS = 4096
_LEVELS = np.arange(_STEPS + 2) / _STEPS
_LINEAR = np.where(_LEVELS > 0.04045, ((_LEVELS + 0.055) / 1.055) ** 2.4, _LEVELS / 12.92)
_CURVED = np.where(_LEVELS > 0.008856, np.cbrt(_LEVELS), 7.787 * _LEVELS + 16 / 116)
_CLIPPED_SHARE = 0.001
_MOST_SAMPLES = 50_000


def auto_contrast(planes: np.ndarray, mask: np.ndarray | None = None) -> np.ndarray:
    """Grey or RGB planes `(C, *grid)` of any dtype and range as float32 in 0..1, 0 where masked.

    Grey that is stored as RGB comes back as one plane.
    """
    if all(np.array_equal(planes[0], plane) for plane in planes[1:]):
        planes = planes[:1]
    picture = stretch(planes, *value_range(planes, mask))
    if mask is not None:
        np.copyto(picture, 0, where=~mask)
    return picture


def value_range(planes: np.ndarray, mask: np.ndarray | None = None) -> tuple[float, float]:
    """The values that stand for black and white. A few outliers lie beyond them."""
    values = planes.reshape(len(planes), -1) if mask is None else planes[:, mask]
    sample = np.sort(values[:, :: values.shape[1] // _MOST_SAMPLES | 1], axis=None)
    clipped = int(_CLIPPED_SHARE * len(sample))
    low, high = sample[clipped], sample[-1 - clipped]
    if low == high:
        low, high = values.min(), values.max()
    return float(low), float(high)


def stretch(planes: np.ndarray, low: float, high: float) -> np.ndarray:
    """Map `low` to 0 and `high` to 1, and clip."""
    unit = np.subtract(planes, low, dtype=np.float32, order="C")
    unit /= high - low or 1
    return unit.clip(0, 1, out=unit)


def false_colour(bands: Sequence[np.ndarray], mask: np.ndarray | None = None) -> np.ndarray:
    """Any number of bands as float32 RGB `(3, *grid)` in 0..1.

    Three bands are a colour picture. Otherwise each colour is the mean of a third of the bands,
    which, unlike principal components, means the same in the next image.
    """
    ranges = np.array([value_range(band[None], mask) for band in bands])
    if len(bands) == 3:
        ranges[:] = ranges.min(), ranges.max()
    thirds = map(np.unique, np.array_split(np.repeat(np.arange(len(bands)), 3), 3))
    picture = np.zeros((3, *bands[0].shape), np.float32)
    for plane, third in zip(picture, thirds, strict=True):
        for band in third:
            plane += stretch(bands[band], *ranges[band].tolist())
        plane /= len(third)
    return picture


def displayed(values: np.ndarray, planes: np.ndarray) -> np.ndarray:
    """Channel-first `values`, in the units of an image's `planes`, as channel-last 8-bit RGB.

    Of other than 1 or 3 bands, the last, middle and first show as red, green and blue.
    """
    if len(planes) not in (1, 3):
        shown = len(planes) - 1, len(planes) // 2, 0
        return np.stack([displayed(values[[at]], planes[[at]])[..., 0] for at in shown], -1)
    # A usual white is kept, so that an ordinary photograph looks like itself.
    low, high = (0, 255) if planes.dtype == np.uint8 else (planes.min(), planes.max())
    whites = [white for white in (1, 255, 65535) if low >= 0 and white / 4 <= high <= white]
    unit = stretch(values, 0, whites[0]) if whites else stretch(values, *value_range(planes))
    levels = np.broadcast_to((unit * 255 + 0.5).astype(np.uint8), (3, *values.shape[1:]))
    return np.stack(list(levels), -1)


def to_lab(rgb: np.ndarray) -> np.ndarray:
    """sRGB in 0..1, `(3, *grid)` or grey `(1, *grid)`, as L*a*b* `(3, *grid)` with L* in 0..100."""
    lab = np.empty((3, *rgb.shape[1:]), np.float32)
    _convert(np.require(rgb, np.float32, ["C", "W"]).reshape(len(rgb), -1), lab.reshape(3, -1))
    return lab


@inlined
def _look_up(table: np.ndarray, level: float) -> float:
    place = min(level, 1.0) * _STEPS if level > 0 else 0.0  # NaN reads as 0.
    step = np.uint32(place)
    return table[step] + (place - step) * (table[step + np.uint32(1)] - table[step])


@kernel
def _convert(rgb: np.ndarray, lab: np.ndarray) -> None:
    size = rgb.shape[1]
    band_step = size if len(rgb) == 3 else 0
    source, target, mix = flat(rgb), flat(lab), _SRGB_TO_XYZ
    for pixel in range(size):
        red = _look_up(_LINEAR, source[pixel])
        green = _look_up(_LINEAR, source[pixel + band_step])
        blue = _look_up(_LINEAR, source[pixel + 2 * band_step])
        # As differences from green, so that grey has no hue at all.
        red, blue = red - green, blue - green
        x = _look_up(_CURVED, green + mix[0, 0] * red + mix[0, 2] * blue)
        y = _look_up(_CURVED, green + mix[1, 0] * red + mix[1, 2] * blue)
        z = _look_up(_CURVED, green + mix[2, 0] * red + mix[2, 2] * blue)
        target[pixel] = 116 * y - 16
        target[size + pixel] = 500 * (x - y)
        target[2 * size + pixel] = 200 * (y - z)
