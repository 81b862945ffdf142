"""Colour and texture histograms of groups of pixels, and the distances between them."""

import numpy as np

from mrfseg.compiled import flat, kernel

COLOUR_BINS = (6, 7, 8)
"""Along L*, a* and b*."""


def colour_coordinates(lab: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Each pixel's place among the colour bins, which are finest near the picture's mean hue."""
    places = np.empty_like(lab)
    places[0] = lab[0] * ((COLOUR_BINS[0] - 1) / 100)
    for band in (1, 2):
        hue = (lab[band] - lab[band][mask].mean()) / 8
        arcsinh = np.log(hue + np.sqrt(hue * hue + 1))  # NumPy's own is much slower.
        places[band] = 1.6 * arcsinh + (COLOUR_BINS[band] - 1) / 2
    for place, bins in zip(places, COLOUR_BINS, strict=True):
        place.clip(0, bins - 1.001, out=place)
    return places


@kernel
def colour_histograms(places: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """Each group's histogram. A pixel is shared among the eight bins around its place."""
    n_light, n_red, n_yellow = COLOUR_BINS
    histograms = np.zeros((count, n_light, n_red, n_yellow), np.float32)
    place, group, total = flat(places), flat(groups), flat(histograms)
    size = groups.size
    for pixel in range(size):
        if group[pixel] < 0:
            continue
        light, red, yellow = place[pixel], place[size + pixel], place[2 * size + pixel]
        corner = ((group[pixel] * n_light + int(light)) * n_red + int(red)) * n_yellow + int(yellow)
        light, red, yellow = light - int(light), red - int(red), yellow - int(yellow)
        for light_step, light_share in ((0, 1 - light), (n_red * n_yellow, light)):
            for red_step, red_share in ((0, 1 - red), (n_yellow, red)):
                total[corner + light_step + red_step] += light_share * red_share * (1 - yellow)
                total[corner + light_step + red_step + 1] += light_share * red_share * yellow
    return histograms


def code_histograms(codes: np.ndarray, n_codes: int, groups: np.ndarray, count: int) -> np.ndarray:
    """Count each code in each group, as `(count, n_codes)`. Group -1 is left out."""
    tally = np.bincount(((groups + 1) * n_codes + codes).ravel(), minlength=(count + 1) * n_codes)
    return tally[n_codes:].reshape(count, n_codes).astype(np.float32)


def hellinger(histograms: np.ndarray, areas: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each pair of rows in `ends`, a distance from 0 (alike) to 1 (no bin in common)."""
    shares = np.divide(histograms, areas[:, None], order="C")
    return np.sqrt(_squared_distances(np.sqrt(shares, out=shares), ends) / 2)


@kernel
def _squared_distances(rows: np.ndarray, ends: np.ndarray) -> np.ndarray:
    width = rows.shape[1]
    value = flat(rows)
    distances = np.empty(ends.shape[1], np.float32)
    for pair in range(ends.shape[1]):
        one, other = ends[0, pair] * width, ends[1, pair] * width
        total = np.int32(0)  # In fixed point, because a sum of floats may not be vectorised.
        for column in range(width):
            gap = value[one + column] - value[other + column]
            total = np.int32(total + np.int32(gap * gap * np.float32(1 << 28)))
        distances[pair] = total / (1 << 28)
    return distances
