"""Two descriptions of the texture in a lightness plane."""

import numpy as np

from mrfseg.photo.filters import blur, gradients

_DIRECTIONS = 6
_STRENGTH_STEPS = (0.4, 1, 2.5, 6)
N_TEXTONS = 1 + _DIRECTIONS * len(_STRENGTH_STEPS)

_WINDOWS = [step / 2 for step in range(1, 8)]
_POLARITY_DIRECTIONS = 8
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
    moments = np.stack([down * down, down * across, across * across])
    # Polarity needs sums of |gradient . direction|, which are kept for a few fixed directions.
    angles = np.arange(_POLARITY_DIRECTIONS, dtype=np.float32) * (np.pi / _POLARITY_DIRECTIONS)
    along = np.cos(angles)[:, None, None] * down + np.sin(angles)[:, None, None] * across
    layers = np.concatenate([moments, [down, across], abs(along)])
    pixels = np.arange(lightness.size).reshape(lightness.shape)

    energy = moments[0] + moments[2]
    # With no window at all, the one gradient agrees with itself.
    last_polarity = np.ones_like(energy)
    undecided = np.ones(lightness.shape, bool)
    for sigma in _WINDOWS:
        local = blur(layers, sigma)
        dominant = np.arctan2(2 * local[1], local[0] - local[2]) / (2 * np.pi) + 1
        nearest = (dominant * _POLARITY_DIRECTIONS + 0.5).astype(np.uint8) % _POLARITY_DIRECTIONS
        signed = np.cos(angles).take(nearest) * local[3] + np.sin(angles).take(nearest) * local[4]
        unsigned = local[5:].take(nearest.astype(np.intp) * lightness.size + pixels)
        polarity = blur(abs(signed) / (unsigned + 1e-9), 2 * sigma)
        energy = np.where(undecided, local[0] + local[2], energy)
        undecided &= abs(polarity - last_polarity) > _STEADY_POLARITY
        last_polarity = polarity
    return np.minimum(2 * np.sqrt(energy), 1)
