"""Two-class test images with a known truth: 1 is the object and 2 the background."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage, special

SIZE = 241
Disc = tuple[float, float, float]
"""Row, column and radius."""
DISCS: tuple[Disc, ...] = ((75, 75, 62), (172, 172, 51))


class Setting(NamedTuple):
    """The object's noise, then the background's, in the order of Flesia et al."""

    means: tuple[float, float]
    deviations: tuple[float, float]

    def __str__(self) -> str:
        return " / ".join(f"{mean},{sd}" for mean, sd in zip(*self, strict=True))


BIMODAL = tuple(Setting((60, 100), sds) for sds in [(5, 25), (10, 20), (15, 15), (20, 10), (25, 5)])
UNIMODAL = tuple(
    Setting((0, 60), sds) for sds in [(65, 15), (55, 30), (45, 45), (35, 60), (25, 75)]
)
SETTINGS = BIMODAL + UNIMODAL
LOGO_SETTING = Setting((60, 40), (15, 15))


def two_circles(discs: tuple[Disc, ...] = DISCS) -> np.ndarray:
    """The 241x241 truth. With the default discs, 65.19% of it is background."""
    rows, columns = np.ogrid[:SIZE, :SIZE]
    truth = np.full((SIZE, SIZE), 2, np.uint8)
    for row, column, radius in discs:
        truth[np.hypot(rows - row, columns - column) < radius] = 1
    return truth


def random_discs(rng: int | np.random.Generator) -> tuple[Disc, ...]:
    """The same two discs elsewhere: inside the image and apart."""
    rng = np.random.default_rng(rng)
    radii = np.array([radius for *_, radius in DISCS])
    while True:
        centres = rng.uniform(radii[:, None], SIZE - 1 - radii[:, None], (2, 2))
        if np.linalg.norm(centres[0] - centres[1]) > radii.sum():
            return tuple(map(tuple, np.column_stack([centres, radii]).tolist()))


def logo() -> np.ndarray:
    """A 241x241 truth with strokes 3 to 20 pixels wide: a framed lattice above the letters MRF."""
    rows, columns = np.ogrid[:SIZE, :SIZE]
    corners = [(row, column) for row in (40, 80, 120) for column in (50, 97, 144, 191)]
    strokes = [((row, 50), (row, 191), 5) for row in (40, 80, 120)]
    strokes += [((40, column), (120, column), 5) for column in (50, 97, 144, 191)]
    strokes += [(corner, (corner[0], corner[1] + 1), 20) for corner in corners]
    outlines = [
        ([(10, 10), (10, 230), (230, 230), (230, 10), (10, 10)], 3),
        ([(210, 36), (155, 36), (190, 62), (155, 88), (210, 88)], 13),
        ([(210, 112), (155, 112), (155, 140), (168, 149), (182, 140), (182, 118), (210, 149)], 13),
        ([(210, 173), (182, 173), (182, 198), (182, 173), (155, 173), (155, 207)], 13),
    ]
    for points, width in outlines:
        strokes += [(points[index], points[index + 1], width) for index in range(len(points) - 1)]
    truth = np.full((SIZE, SIZE), 2, np.uint8)
    pixels = rows + 1j * columns
    for start, end, width in strokes:
        offsets, direction = pixels - complex(*start), complex(*end) - complex(*start)
        along = (offsets / direction).real.clip(0, 1)
        truth[abs(offsets - along * direction) <= width / 2] = 1
    return truth


def noisy(truth: np.ndarray, setting: Setting, rng: int | np.random.Generator = 0) -> np.ndarray:
    """Fill each class with white Gaussian noise."""
    means, deviations = (np.take(values, truth - 1) for values in setting)
    return np.random.default_rng(rng).normal(means, deviations)


def smooth_field(shape: tuple[int, ...], sigma: float, rng: np.random.Generator) -> np.ndarray:
    """White noise blurred by `sigma` pixels, with mean 0 and deviation 1."""
    field = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), sigma, mode="wrap")
    return (field - field.mean()) / field.std()


def with_clustered_errors(
    truth: np.ndarray, rate: float, blur: float, rng: np.random.Generator
) -> np.ndarray:
    """Swap the classes in patches. Each pixel is wrong with probability `rate`."""
    impulse = np.zeros(truth.shape)
    impulse.flat[0] = 1
    deviation = np.linalg.norm(ndimage.gaussian_filter(impulse, blur, mode="wrap"))
    field = ndimage.gaussian_filter(rng.normal(size=truth.shape), blur, mode="wrap")
    return np.where(field < special.ndtri(rate) * deviation, 3 - truth, truth)


def expected_kappa(truth: np.ndarray, rate: float) -> float:
    """The kappa that `with_clustered_errors` has in the long run."""
    share = float(np.mean(truth == 1))
    labelled_share = share * (1 - rate) + (1 - share) * rate
    return 1 - rate / (share * (1 - labelled_share) + (1 - share) * labelled_share)
