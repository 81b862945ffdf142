"""Our watershed, components and scene method, beside scikit-image's and SciPy's."""

from functools import partial
from pathlib import Path

import numpy as np
import typer
from scipy import ndimage
from skimage import measure, segmentation

import mrfseg
from benchmarks.bsds import photographs
from benchmarks.timing import describe_machine, fastest
from mrfseg.components import connected
from mrfseg.features.filters import blur, second_moments
from mrfseg.jobs.regions.superpixels import basins
from mrfseg.jobs.regions.working_copy import WorkingCopy


def race(name: str, ours: partial, theirs: partial) -> None:
    own, peer = fastest(ours, 3)[0], fastest(theirs, 3)[0]
    print(
        f"{name}: {1000 * own:.1f} ms; {theirs.func.__module__} takes {peer / own:.1f} times that"
    )


def purity(regions: np.ndarray, truth: np.ndarray) -> float:
    """The share of labelled pixels that would be right if each region took its commonest class."""
    table = np.zeros((regions.max() + 1, truth.max() + 1))
    np.add.at(table, (regions, truth), 1)
    return table[:, 1:].max(1).sum() / np.count_nonzero(truth)


def parts(data: Path) -> None:
    rgb = next(photographs(data, "val")).rgb
    down, _, across = second_moments(blur(WorkingCopy(np.moveaxis(rgb, 2, 0), None).lab, 1.2))
    slope = np.sqrt(down + across)
    race("watershed", partial(basins, slope), partial(segmentation.watershed, slope))
    for shape in ((2000, 2000), (160, 160, 160)):
        fields = np.random.default_rng(0).standard_normal((3, *shape), np.float32)
        labels = blur(fields, [2] * len(shape)).argmax(0).astype(np.int32)
        ours = partial(connected, labels)
        race(f"3 classes in {shape}", ours, partial(measure.label, labels, -1, connectivity=1))
        ours = partial(connected, np.minimum(labels, 1) - 1)
        race(f"a mask of {shape}", ours, partial(ndimage.label, labels > 0))


def scenes(data: Path) -> None:
    """Each peer gets standardised bands, and we get as many regions as it found."""
    scan = mrfseg.io.read(data / "remote/carolina/scene.tif")
    inner = np.s_[30:410, 30:450]  # The peers know no mask.
    cover = mrfseg.io.read_labels(data / "remote/carolina/cover.tif").data
    with np.load(data / "remote/indian_pines.npz") as pines:
        cases = {
            "Carolina": (scan.channels_last[inner], cover[inner]),
            "Indian Pines": (pines["image"], pines["truth"]),
        }
    for name, (image, truth) in cases.items():
        image = (image - image.mean((0, 1))) / image.std((0, 1)) / image.shape[-1] ** 0.5
        peers = {
            "Felzenszwalb": partial(segmentation.felzenszwalb, image, 100, 0.5, 40),
            "SLIC": partial(
                segmentation.slic, image, truth.size // 150, 0.03 * image.shape[-1] ** 0.5
            ),
        }
        for peer, call in peers.items():
            seconds, theirs = fastest(call)
            count = len(np.unique(theirs))
            own, ours = fastest(partial(mrfseg.regions, image, size=truth.size / count))
            print(
                f"{name}, {count} regions: purity {purity(ours.labels, truth):.3f} in "
                f"{1000 * own:.0f} ms; {peer} {purity(theirs, truth):.3f} in "
                f"{1000 * seconds:.0f} ms"
            )


def main(data: Path = Path("../shared/data")) -> None:
    print(describe_machine("scipy", "scikit-image"))
    parts(data)
    scenes(data)


if __name__ == "__main__":
    typer.run(main)
