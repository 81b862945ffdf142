"""Objects to cut out, derived from BSDS500's segmentations, with generated strokes and boxes."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage
from scipy.io import loadmat


def bsds_objects(data: Path, split: str) -> Iterator[tuple]:
    """The name, picture, strokes, box and truth of each photograph that shows one clear object."""
    rng, taken = np.random.default_rng(0), {p.stem for p in (data / "grabcut/images").iterdir()}
    for path in sorted(data.glob(f"bsds/**/images/{split}/*.jpg")):
        cells = loadmat(path.parents[2] / "groundTruth" / split / f"{path.stem}.mat")["groundTruth"]
        inside = _agreed_object([cell[0, 0]["Segmentation"] for cell in cells[0]])
        if inside is None or path.stem in taken:
            continue
        truth = np.uint8(255) * inside
        truth[ndimage.binary_dilation(inside) & ~ndimage.binary_erosion(inside)] = 128
        strokes = _drawn(inside, rng.integers(1, 3), 220, rng) + 2 * _drawn(~inside, 3, 170, rng)
        rows, columns = np.nonzero(inside)
        tight = np.array([columns.min(), rows.min(), columns.max(), rows.max()])
        box = (tight + rng.integers(5, 22, 4) * [-1, -1, 1, 1]).clip(0, inside.shape[::-1] * 2)
        yield path.stem, np.array(Image.open(path)), strokes, tuple(box.tolist()), truth


def _agreed_object(segmentations: list[np.ndarray]) -> np.ndarray | None:
    """The largest group of regions off the frame, if most of the segmentations have the same."""
    found = []
    for regions in segmentations:
        frame = np.concatenate([regions[0], regions[-1], regions[:, 0], regions[:, -1]])
        groups, _ = ndimage.label(np.bincount(frame, minlength=regions.max() + 1)[regions] < 12)
        largest = groups == 1 + np.bincount(groups.ravel(), minlength=2)[1:].argmax()
        found += [largest] if 0.04 < largest.mean() < 0.5 else []
    alike = ([b for b in found if (a & b).sum() > 0.8 * (a | b).sum()] for a in found)
    most = max(alike, key=len, default=[])
    return np.mean(most, 0) > 0.5 if len(most) >= max(3, 0.55 * len(segmentations)) else None


def _drawn(region: np.ndarray, count: int, length: int, rng: np.random.Generator) -> np.ndarray:
    """Straight strokes, five pixels wide, well inside a region and apart from each other."""
    depth = ndimage.distance_transform_edt(np.pad(region, 1))[1:-1, 1:-1]
    roomy, painted = depth > min(7, 0.35 * depth.max()), np.zeros(region.shape, bool)
    along = np.arange(-length // 2, length // 2)
    for number in range(count):
        apart = ndimage.distance_transform_edt(~painted) if number else 1
        chances = np.square(roomy * np.minimum(depth, 25) * apart).ravel()
        centre = np.unravel_index(rng.choice(chances.size, p=chances / chances.sum()), depth.shape)
        tries = []
        for angle in rng.uniform(0, np.pi, 8):
            line = np.rint(centre + np.outer(along, [np.sin(angle), np.cos(angle)])).astype(int)
            line = line.clip(0, np.subtract(region.shape, 1))
            runs = ndimage.label(roomy[*line.T])[0]
            tries.append(line[runs == runs[along == 0]])
        painted[*max(tries, key=len).T] = True
    return np.uint8(ndimage.binary_dilation(painted, iterations=2) & region)
