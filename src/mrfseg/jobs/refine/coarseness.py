"""Whether probabilities were made on a coarser grid than the image's, and how much coarser."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mrfseg.compiled import flat, kernel
from mrfseg.jobs.refine.sample import Rows, Sample
from mrfseg.jobs.refine.smoothing import Neighbourhood

_LAGS = np.array([1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48])
_POWER, _NOISE_MARGIN, _SHARP_PEAK = 2.65, 1.1, 2.6
_OVER_NOISE = 1.7
_STRIDES_PER_PEAK = 1.55  # As measured on cells that were enlarged by linear interpolation.
_TINY = 1e-6
_BESIDE, _AWAY = (2, 3, 4), (16, 24, 32)
_LEAST_STEPPED_STRIDE, _MOST_STEPPED_STRIDE = 6, 16


class Coarseness(NamedTuple):
    strides: tuple[float, ...]
    """The side of the probabilities' cells along each axis, in pixels."""
    stepped: bool
    """Whether they jump from cell to cell, as labels do, and so have yet to be interpolated."""


def estimated_coarseness(sample: Sample, neighbourhood: Neighbourhood) -> Coarseness | None:
    """How coarse a sample with boundaries is; None if the image has no finer detail to give."""
    rows, stride, stepped = sample.rows, blur_of(sample), False
    if stride:
        ranks = [_equalised(each.bands[:, ::3]) for each in rows]
        if stride < 2 * _blur_width(ranks, [each.labels[::3] for each in rows]):
            return None
    else:
        stride, stepped = min(_thickness(rows), _MOST_STEPPED_STRIDE), True
        if stride < _LEAST_STEPPED_STRIDE or not _misses_edges(sample):
            return None
    return Coarseness(tuple(max(stride / size, 1) for size in neighbourhood.sizes), stepped)


def blur_of(sample: Sample) -> float:
    """The stride that would make probabilities as smooth as these; 0 if they are sharp."""
    planes = [rows.planes for rows in sample.rows]
    # A softmax after the enlarging makes boundaries sharp again, but leaves the logits smooth.
    logits = [np.log(each + _TINY) for each in planes]
    logits = [each - each.mean(0) for each in logits]
    labels = [rows.labels for rows in sample.rows]
    return max(_blur_width(planes, labels), _blur_width(logits, labels))


def _equalised(bands: np.ndarray) -> np.ndarray:
    """A few of the bands by rank, so that one strong edge does not speak for the whole image."""
    ranks, bands = np.linspace(0, 1, 9), bands[:: len(bands) // 4 + 1]
    if not bands.size:
        return bands
    return np.array([np.interp(band, np.quantile(band.flat[::7], ranks), ranks) for band in bands])


def _blur_width(planes: Sequence[np.ndarray], labels: Sequence[np.ndarray]) -> float:
    """The stride that would make planes this smooth, on rows whose `labels` are -1 where masked.

    Over a distance h, the mean squared second difference grows as h cubed or faster within a blur's
    width, and as h or slower beyond it. White noise adds the same at every distance.
    """
    totals, triples = np.zeros((2, len(_LAGS)))
    for values, each in zip(planes, labels, strict=True):
        _add_second_differences(
            np.ascontiguousarray(values, np.float32),
            np.ascontiguousarray(each),
            _LAGS,
            totals,
            triples,
        )
    bends = totals / np.maximum(triples, 1)
    heights = np.maximum(bends - _NOISE_MARGIN * bends[0], 0) / _LAGS**_POWER
    if not (bends[heights.argmax()] > _OVER_NOISE * bends[0]):
        return 0
    weights = (heights / heights.max()) ** 8
    peak = np.exp(np.average(np.log(_LAGS), weights=weights))
    return _STRIDES_PER_PEAK * float(peak) if peak > _SHARP_PEAK else 0


@kernel
def _add_second_differences(
    planes: np.ndarray,
    labels: np.ndarray,
    lags: np.ndarray,
    totals: np.ndarray,
    triples: np.ndarray,
) -> None:
    length, value, label = labels.shape[1], flat(planes), flat(labels)
    for index in range(len(lags)):
        lag = lags[index]
        for row in range(len(labels)):
            # Long lags overlap so much that a few of them say all there is.
            for at in range(row * length + lag, (row + 1) * length - lag, lag // 2 | 1):
                if min(label[at - lag], label[at], label[at + lag]) >= 0:
                    total = np.float32(0)
                    for plane in range(len(planes)):
                        here = plane * labels.size + at
                        total += (value[here - lag] + value[here + lag] - 2 * value[here]) ** 2
                    totals[index] += total
                    triples[index] += 1


def _thickness(rows: Sequence[Rows]) -> int:
    """The distance within which few pairs of pixels have two boundaries between them."""
    unlike = np.sum([[np.count_nonzero(each.pairs(lag)[1]) for lag in _LAGS] for each in rows], 0)
    return int(_LAGS[np.logical_and.accumulate(unlike >= 0.75 * _LAGS * unlike[0])][-1])


def _misses_edges(sample: Sample) -> bool:
    """Whether the image has edges near the boundaries, but hardly more so right on them."""
    totals, counts = np.zeros((2, 3))
    for rows in sample.rows:
        (counted, unlike), steps = rows.pairs(1), np.sqrt(sample.image_steps(rows))
        row, place = np.nonzero(unlike)
        for index, distances in enumerate(((0,), _BESIDE, _AWAY)):
            places = place + np.r_[distances, np.negative(distances)][:, None]
            at = row, places.clip(0, steps.shape[1] - 1)
            used = counted[at] & (places == at[1])
            totals[index] += steps[at].sum(where=used)
            counts[index] += np.count_nonzero(used)
    on, beside, away = totals / np.maximum(counts, 1)
    return bool(beside > 1.1 * away and on - away < 2 * (beside - away))
