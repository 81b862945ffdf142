"""Problems for the solver benchmark: integer costs, so that every solver sees the same."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import ndimage, sparse, spatial

from mrfseg.grid import Offset, neighbour_offsets, pair_slices

UNITS_PER_NAT = 100


class Problem(NamedTuple):
    costs: np.ndarray
    weights: int | dict[Offset, np.ndarray] | sparse.csr_array
    connectivity: int = 1
    pair_costs: np.ndarray | None = None

    def weights_by_offset(self) -> dict[Offset, np.ndarray]:
        if isinstance(self.weights, dict):
            return self.weights
        shape = self.costs.shape[:-1]
        return {
            offset: np.full(shape - np.abs(offset), self.weights, np.int32)
            for offset in neighbour_offsets(len(shape), self.connectivity)
        }


def blobs(shape: tuple[int, ...], k: int, width: float, rng: np.random.Generator) -> np.ndarray:
    """Smooth random regions, labelled from 0."""
    fields = [
        np.fft.irfftn(
            ndimage.fourier_gaussian(np.fft.rfftn(rng.normal(size=shape)), width, shape[-1]),
            shape,
            range(len(shape)),
        )
        for _ in range(k)
    ]
    return np.argmax(fields, axis=0)


def noisy(
    shape: tuple[int, ...],
    k: int,
    rng: np.random.Generator,
    sigma: float = 0.8,
    beta: float = 1.0,
    connectivity: int = 1,
) -> Problem:
    """Classes one unit apart under white noise."""
    image = blobs(shape, k, max(shape) ** 0.5 / 2, rng) + rng.normal(0, sigma, shape)
    costs = (image[..., None] - np.arange(k)) ** 2 / (2 * sigma**2) * UNITS_PER_NAT
    return Problem(np.rint(costs).astype(np.int32), round(beta * UNITS_PER_NAT), connectivity)


def photograph(path: Path, smoothing: float, rng: np.random.Generator, k: int = 10) -> Problem:
    """Squared L*a*b* distances to k-means centres, with contrast weights."""
    from skimage import color, io
    from sklearn.cluster import KMeans

    lab = color.rgb2lab(io.imread(path))
    sample = rng.choice(lab.reshape(-1, 3), 5000)
    centres = KMeans(k, n_init=1, random_state=0).fit(sample).cluster_centers_
    costs = ((lab[..., None, :] - centres) ** 2).sum(axis=-1)
    contrasts = [np.abs(np.diff(lab[..., 0], axis=axis)) for axis in (0, 1)]
    sigma = np.mean([contrast.mean() for contrast in contrasts])
    weights = [np.rint(smoothing * np.exp(-c / sigma)).astype(np.int32) for c in contrasts]
    return Problem(np.rint(costs).astype(np.int32), {(1, 0): weights[0], (0, 1): weights[1]})


def near_ties(side: int, rng: np.random.Generator) -> Problem:
    return Problem(rng.integers(1000, 1004, (side, side, 3), dtype=np.int32), 5)


def spiral(side: int, rng: np.random.Generator) -> Problem:
    """Strong ties only along a thin spiral, so that flow must travel its whole length."""
    y, x = np.indices((side, side)) - side / 2
    arm = (np.hypot(y, x) / 6 - np.arctan2(y, x) / (2 * np.pi)) % 1 < 0.5
    weights = {
        (1, 0): np.where(arm[1:] == arm[:-1], 2000, 0).astype(np.int32),
        (0, 1): np.where(arm[:, 1:] == arm[:, :-1], 2000, 0).astype(np.int32),
    }
    return Problem(rng.integers(0, 100, (side, side, 3), dtype=np.int32), weights)


def truncated(k: int, power: int, most: int) -> np.ndarray:
    """The difference between two labels to this power, up to `most`."""
    return np.minimum(np.abs(np.arange(k)[:, None] - np.arange(k)) ** power, most).astype(np.int32)


def stereo(folder: Path, name: str, table: np.ndarray, weight: int, power: int) -> Problem:
    """Colour differences to this power at each disparity. Flat pairs weigh double."""
    left, right = (
        np.asarray(Image.open(folder / f"{name}_{side}.png").convert("RGB"), np.int32)
        for side in ("left", "right")
    )
    columns = np.maximum(np.arange(left.shape[1])[:, None] - np.arange(len(table)), 0)
    costs = np.minimum(np.abs(left[:, :, None] - right[:, columns]).sum(axis=-1), 60) ** power
    flat = [np.abs(np.diff(left, axis=axis)).max(axis=-1) <= 8 for axis in (0, 1)]
    weights = [(weight * (1 + each)).astype(np.int32) for each in flat]
    return Problem(costs.astype(np.int32), {(1, 0): weights[0], (0, 1): weights[1]}, 1, table)


def restoration(image: np.ndarray, known: np.ndarray, table: np.ndarray, weight: int) -> Problem:
    """One label for each grey level. Pixels that are not known cost nothing."""
    costs = (image[..., None] - np.arange(len(table))) ** 2 * known[..., None]
    return Problem(np.rint(costs).astype(np.int32), weight, 1, table)


def penguin(folder: Path) -> Problem:
    """As in the Middlebury study."""
    image, mask = (
        np.asarray(Image.open(folder / f"penguin_{name}.png").convert("L"), np.int32)
        for name in ("input", "mask")
    )
    known = (mask > 0) == (np.mean(mask > 0) > 0.5)
    return restoration(image, known, truncated(256, 2, 200), 25)


def ramps(side: int, table: np.ndarray, weight: int, rng: np.random.Generator) -> Problem:
    """Sloping patches under noise, to be restored."""
    k, patches = len(table), blobs((side, side), 5, side / 12, rng)
    slopes = np.tensordot(rng.uniform(-0.2, 0.2, (5, 2)), np.indices((side, side)) / side, 1)
    clean = k * np.choose(patches, slopes + np.linspace(0.2, 0.8, 5)[:, None, None])
    return restoration(rng.normal(clean, k / 12), patches >= 0, table, weight)


def scattered(n: int, k: int, rng: np.random.Generator, ndim: int = 2) -> Problem:
    """Noisy classes at random points: a triangle mesh in 2-D, the six nearest points in 3-D."""
    points = rng.random((n, ndim))
    if ndim == 2:
        starts, others = spatial.Delaunay(points).vertex_neighbor_vertices
    else:
        others = spatial.KDTree(points).query(points, 7)[1][:, 1:].ravel()
        starts = np.arange(n + 1) * 6
    near = sparse.csr_array((np.ones(len(others), np.int32), others, starts), (n, n))
    pairs = sparse.triu(near + near.T, format="csr")
    pairs.data = rng.integers(20, 100, pairs.nnz, np.int32)
    side = round(n ** (1 / ndim))
    classes = blobs((side,) * ndim, k, side**0.5 / 2, rng)[tuple((points.T * side).astype(int))]
    costs = (rng.normal(classes, 0.8)[:, None] - np.arange(k)) ** 2 / 1.28 * UNITS_PER_NAT
    return Problem(np.rint(costs).astype(np.int32), pairs)


def seeded(image: np.ndarray, seeds: np.ndarray, connectivity: int = 1) -> Problem:
    """GrabCut's contrast weights on channels-last `image`, and no costs but at seeds 1 and 2."""
    steps = {}
    for offset in neighbour_offsets(seeds.ndim, connectivity):
        first, second = pair_slices(seeds.shape, offset)
        steps[offset] = ((image[first].astype(float) - image[second]) ** 2).sum(axis=-1)
    scale = 2 * np.mean([step.mean() for step in steps.values()])
    weights = {
        offset: 1 + (1000 / np.linalg.norm(offset) * np.exp(-step / scale)).astype(np.int32)
        for offset, step in steps.items()
    }
    return Problem(np.stack([seeds == 1, seeds == 2], axis=-1) * np.int32(10**6), weights)


def scribbled(photo: Path, connectivity: int = 1) -> Problem:
    seeds = np.asarray(Image.open(photo.parents[1] / "scribbles" / f"{photo.stem}.png"))
    return seeded(np.asarray(Image.open(photo).convert("RGB")), seeds, connectivity)


def seeded_volume(volume: np.ndarray, inside: np.ndarray) -> Problem:
    """The core of an object is seeded against the faces of the volume."""
    seeds = np.pad(np.zeros(np.subtract(volume.shape, 2), int), 1, constant_values=2)
    depth = ndimage.distance_transform_edt(inside & (seeds == 0))
    seeds[depth > depth.max() / 2] = 1
    return seeded(volume[..., None], seeds)


def noisy_ball(side: int, rng: np.random.Generator) -> Problem:
    inside = np.linalg.norm(np.indices((side,) * 3) - side / 2, axis=0) < side / 3
    return seeded_volume(rng.normal(inside, 0.3), inside)


def liver(folder: Path) -> Problem:
    """In the window in which soft tissue is viewed."""
    import nibabel

    scan, organs = (nibabel.load(folder / f"{n}.nii.gz").get_fdata() for n in ("ct", "ct_labels"))
    return seeded_volume(np.clip(scan, -200, 300), organs == 5)
