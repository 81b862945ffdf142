"""Descriptions of the texture in a lightness plane."""

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.photo.filters import blur, gradients
from mrfseg.resources import in_parallel

_DIRECTIONS = 6
_STRENGTH_STEPS = (0.4, 1, 2.5, 6)
N_TEXTONS = 1 + _DIRECTIONS * len(_STRENGTH_STEPS)

_WINDOWS = [step / 2 for step in range(1, 8)]
_ANGLES = np.arange(8) * np.pi / 8
_AXES = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], 1, dtype=np.float32)
_STEADY_POLARITY = 0.02


def textons(lightness: np.ndarray) -> np.ndarray:
    """A code for the direction and strength of each pixel's gradient: 0 where it is flat."""
    down, across = gradients(blur(lightness, 0.5))
    energy = down * down + across * across
    strength = sum((energy > step**2).view(np.uint8) for step in _STRENGTH_STEPS)
    turns = np.arctan2(down, across) * (_DIRECTIONS / np.pi) + (_DIRECTIONS + 0.5)
    direction = turns.astype(np.uint8) % _DIRECTIONS
    return (strength * np.uint8(_DIRECTIONS) - direction) * (strength > 0)


def texture_contrast(lightness: np.ndarray) -> np.ndarray:
    """Blobworld's contrast (Carson et al. 2002) of L* in 0..100, as 0..1.

    It is twice the root of the trace of the second-moment matrix, in a Gaussian window chosen for
    each pixel: the first, as the windows widen, at which smoothed polarity stops changing.
    """
    down, across = gradients(lightness / 100)
    # Polarity needs sums of |gradient . direction|, which are kept for a few fixed directions.
    along = [abs(cosine * down + sine * across) for cosine, sine in _AXES]
    layers = np.stack([down * down, down * across, across * across, down, across, *along])

    def in_window(sigma: float) -> tuple[np.ndarray, np.ndarray]:
        local, polarity = blur(layers, sigma), np.empty_like(down)
        _polarity(local, polarity)
        return local[0] + local[2], blur(polarity, 2 * sigma)

    # With no window at all, the one gradient agrees with itself.
    energy, last_polarity = layers[0] + layers[2], np.ones_like(down)
    undecided = np.ones(lightness.shape, bool)
    for local_energy, polarity in in_parallel(in_window, _WINDOWS):
        energy = np.where(undecided, local_energy, energy)
        undecided &= abs(polarity - last_polarity) > _STEADY_POLARITY
        last_polarity = polarity
    return np.minimum(2 * np.sqrt(energy), 1)


@kernel
def _polarity(layers: np.ndarray, polarities: np.ndarray) -> None:
    """How far the gradients along the dominant direction agree in sign, from 0 to 1."""
    layer, polarity, size = flat(layers), flat(polarities), polarities.size
    for pixel in range(size):
        down_down, down_across, across_across = (
            layer[pixel],
            layer[size + pixel],
            layer[2 * size + pixel],
        )
        down, across = layer[3 * size + pixel], layer[4 * size + pixel]
        strongest = signed = unsigned = np.float32(-1)
        for axis in range(len(_AXES)):
            cosine, sine = _AXES[axis, 0], _AXES[axis, 1]
            strength = (
                cosine * cosine * down_down
                + (cosine + cosine) * sine * down_across
                + sine * sine * across_across
            )
            wins = strength > strongest
            strongest = strength if wins else strongest
            signed = cosine * down + sine * across if wins else signed
            total = layer[(5 + axis) * size + pixel]
            unsigned = total if wins else unsigned
        polarity[pixel] = abs(signed) / (unsigned + np.float32(1e-9))


def local_deviation(lightness: np.ndarray, sigma: float) -> np.ndarray:
    """The standard deviation in a Gaussian window."""
    centred = lightness - lightness.mean()
    return np.sqrt(np.maximum(blur(centred**2, sigma) - blur(centred, sigma) ** 2, 0))
