"""Descriptions of the texture in a lightness plane."""

import numpy as np

from mrfseg.compiled import Pointer, flat, inlined, kernel
from mrfseg.features.filters import blur, gradients, second_moments
from mrfseg.resources import in_parallel


def _unit_vectors(count: int) -> np.ndarray:
    angles = np.arange(count) * np.pi / count
    return np.stack([np.cos(angles), np.sin(angles)], 1, dtype=np.float32)


_TEXTON_AXES, _POLARITY_AXES = _unit_vectors(6), _unit_vectors(8)
_ENERGY_STEPS = np.square([0.4, 1, 2.5, 6], dtype=np.float32)
N_TEXTONS = 1 + len(_TEXTON_AXES) * len(_ENERGY_STEPS)

_WINDOWS = [step / 2 for step in range(1, 8)]
_STEADY_POLARITY = 0.02


def textons(lightness: np.ndarray) -> np.ndarray:
    """A code for the direction and strength of each pixel's gradient: 0 where it is flat."""
    codes = np.empty(lightness.shape, np.uint8)
    _encode(second_moments(blur(lightness[None], 0.5)), codes)
    return codes


@kernel
def _encode(moments: np.ndarray, codes: np.ndarray) -> None:
    moment, code, size = flat(moments), flat(codes), codes.size
    for pixel in range(size):
        energy = moment[pixel] + moment[2 * size + pixel]
        strength = 0
        for step in range(len(_ENERGY_STEPS)):
            strength += energy > _ENERGY_STEPS[step]
        direction = _dominant(moment, pixel, size, _TEXTON_AXES)
        code[pixel] = strength * len(_TEXTON_AXES) - direction if strength else 0


def texture_contrast(lightness: np.ndarray) -> np.ndarray:
    """Blobworld's contrast (Carson et al. 2002) of L* in 0..100, as 0..1.

    It is twice the root of the trace of the second-moment matrix, in a Gaussian window chosen for
    each pixel: the first, as the windows widen, at which smoothed polarity stops changing.
    """
    down, across = gradients(lightness / 100)
    # Polarity needs sums of |gradient . direction|, which are kept for a few fixed directions.
    along = [abs(cosine * down + sine * across) for cosine, sine in _POLARITY_AXES]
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
        axis = _dominant(layer, pixel, size, _POLARITY_AXES)
        down, across = _POLARITY_AXES[axis, 0], _POLARITY_AXES[axis, 1]
        signed = down * layer[3 * size + pixel] + across * layer[4 * size + pixel]
        polarity[pixel] = abs(signed) / (layer[(5 + axis) * size + pixel] + np.float32(1e-9))


@inlined
def _dominant(moment: Pointer, pixel: int, size: int, axes: np.ndarray) -> np.int32:
    """The axis along which a pixel's `second_moments` hold most."""
    best, most = np.int32(0), np.float32(-1)
    for axis in range(len(axes)):
        down, across = axes[axis, 0], axes[axis, 1]
        along = (
            down * down * moment[pixel]
            + (down + down) * across * moment[size + pixel]
            + across * across * moment[2 * size + pixel]
        )
        best, most = (np.int32(axis), along) if along > most else (best, most)
    return best


def local_deviation(lightness: np.ndarray, sigma: float) -> np.ndarray:
    """The standard deviation in a Gaussian window."""
    centred = lightness - lightness.mean()
    return np.sqrt(np.maximum(blur(centred**2, sigma) - blur(centred, sigma) ** 2, 0))
