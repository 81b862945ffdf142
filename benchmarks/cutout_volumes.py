"""`mrfseg.cutout` on volumes, beside scikit-image's watershed from the same strokes.

The constants were chosen on the cases marked "design", and on generated lesions and grains.
"""

import runpy
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import typer
from scipy import ndimage
from skimage.segmentation import watershed

import mrfseg
from benchmarks.timing import describe_machine, fastest

ORGANS = {"spleen": 1, "right kidney": 2, "left kidney": 3, "liver": 5}
Spacing = tuple[float, ...]


def cases(data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray, np.ndarray, Spacing]]:
    """The group, volume, strokes, true object and spacing of each case."""
    draw = runpy.run_path(str(data / "strokes/draw.py"))["cross_sections"]

    def on_one_slice(inside: np.ndarray, axis: int) -> np.ndarray:
        strokes = draw(np.moveaxis(inside, axis, 2))
        others = np.arange(strokes.shape[2]) != np.count_nonzero(strokes, axis=(0, 1)).argmax()
        strokes[..., others] = 0
        return np.moveaxis(strokes, 2, axis)

    ct, organs = (mrfseg.io.read(data / f"organs/{name}.nii.gz") for name in ("ct", "ct_labels"))
    for inside in (organs.data == code for code in ORGANS.values()):
        yield "organs, two slices (design)", ct.data, draw(inside), inside, ct.spacing
        yield "organs, one slice (design)", ct.data, on_one_slice(inside, 2), inside, ct.spacing

    stack = np.load(data / "strokes/mitochondria_volume.npz")
    rarer = 1 + np.bincount(stack["truth"].ravel())[1:].argmin()
    for rank, inside in enumerate(_largest_parts(stack["truth"] == rarer, 10)):
        group = f"mitochondria, one slice ({'design' if rank < 4 else 'held out'})"
        yield group, stack["image"], on_one_slice(inside, 0), inside, (5, 1, 1)

    for number in ("05", "06", "18"):
        head, tissues = (
            mrfseg.io.read(data / f"brains/ibsr{number}{kind}.nii.gz") for kind in ("", "_labels")
        )
        inside = _largest_parts(np.rint(tissues.data) == 1, 1)[0]
        yield "ventricles, two slices (held out)", head.data, draw(inside), inside, head.spacing


def _largest_parts(mask: np.ndarray, count: int) -> list[np.ndarray]:
    parts = ndimage.label(mask)[0]
    return [parts == 1 + part for part in np.argsort(-np.bincount(parts.ravel())[1:])[:count]]


def with_mrfseg(volume: np.ndarray, strokes: np.ndarray, spacing: Spacing) -> np.ndarray:
    return mrfseg.cutout(volume, strokes, channel_axis=None, spacing=spacing).labels == 1


def with_watershed(volume: np.ndarray, strokes: np.ndarray, spacing: Spacing) -> np.ndarray:
    """On the gradient, where all that is further off than every background stroke is background."""
    away = ndimage.distance_transform_edt(strokes != 1, spacing)
    near = away <= away[strokes == 2].max()
    window = ndimage.find_objects(ndimage.binary_dilation(near).astype(int))[0]
    sigmas = np.divide(min(spacing), spacing)
    edges = ndimage.gaussian_gradient_magnitude(volume[window].astype(np.float32), sigmas)
    found = np.zeros(volume.shape, bool)
    found[window] = watershed(edges, np.where(near, strokes, 2)[window]) == 1
    return found


def main(data: Path = Path("../shared/data")) -> None:
    print(describe_machine("scikit-image"))
    scores = defaultdict(list)
    for group, volume, strokes, truth, spacing in cases(data):
        for tool, cut in {"mrfseg": with_mrfseg, "watershed": with_watershed}.items():
            seconds, found = fastest(partial(cut, volume, strokes, spacing))
            dice = 2 * (found & truth).sum() / (found.sum() + truth.sum())
            scores[group, tool].append((dice, seconds))
    for (group, tool), each in scores.items():
        dice, seconds = np.transpose(each)
        print(
            f"{group:36} {tool:9} mean Dice {dice.mean():.3f}, worst {dice.min():.3f}; "
            f"{1000 * seconds.mean():.0f} ms each, of {len(each)}"
        )


if __name__ == "__main__":
    typer.run(main)
