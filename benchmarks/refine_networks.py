"""`refine` beside dense CRF (Krähenbühl and Koltun) on simulated network output.

A simulated network sees the truth's share of each class in square cells. It reports those shares,
or a softmax of them with noise. Both methods get that, enlarged by linear interpolation.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image
from scipy.special import softmax

import mrfseg
from benchmarks.bsds import photographs
from benchmarks.refine_cases import mean_iou
from benchmarks.timing import describe_machine, fastest

GAIN = 4
NOISES = {"none": 0, "mild": 0.75, "strong": 1.5}
CRF_SETTINGS = ((80, 13, 10), (60, 5, 4), (25, 10, 5), (40, 5, 10), (15, 5, 3), (15, 13, 5))
"""The bilateral kernel's widths in place and in colour, and its weight. The first is usual."""


def resized(planes: np.ndarray, shape: tuple[int, ...], how: Image.Resampling) -> np.ndarray:
    layers = [Image.fromarray(np.float32(plane)) for plane in np.moveaxis(planes, -1, 0)]
    return np.dstack([layer.resize(shape[::-1], how) for layer in layers])


def shares_in_cells(truth: np.ndarray, stride: int) -> np.ndarray:
    """Shape `(*cells, K)`, from labels that start at 1. Unscored pixels count for every class."""
    planes = truth[..., None] == np.arange(1, truth.max() + 1)
    planes = planes + (truth == 0)[..., None] / truth.max()
    return resized(planes, tuple(-(-length // stride) for length in truth.shape), Image.BOX)


def simulated(truth: np.ndarray, stride: int, noise: float, rng: np.random.Generator) -> np.ndarray:
    shares = shares_in_cells(truth, stride)
    if noise:
        shares = softmax(GAIN * shares + rng.normal(0, noise, shares.shape), -1)
    return resized(shares, truth.shape, Image.BILINEAR)


def objects(data: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    for path in sorted((data / "grabcut/images").iterdir()):
        marked = np.array(Image.open(data / f"grabcut/truth/{path.stem}.png").convert("L"))
        yield (
            np.array(Image.open(path).convert("RGB")),
            np.select([marked == 0, marked == 255], [1, 2]),
        )


def scenes(data: Path) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """One person's regions, dealt out among five classes in order of size."""
    for _, rgb, truths in photographs(data, "val", 25):
        regions = truths[0].astype(int) - 1
        yield rgb, np.argsort(np.argsort(-np.bincount(regions.ravel())))[regions] % 5 + 1


def dense_crf(planes: np.ndarray, rgb: np.ndarray, setting: tuple[int, int, int]) -> np.ndarray:
    from pydensecrf.densecrf import DenseCRF2D

    height, width, count = planes.shape
    field = DenseCRF2D(width, height, count)
    field.setUnaryEnergy(np.ascontiguousarray(-np.log(planes.clip(1e-5, 1)).reshape(-1, count).T))
    field.addPairwiseGaussian(3, 3)
    field.addPairwiseBilateral(setting[0], setting[1], rgb, setting[2])
    return np.argmax(field.inference(5), 0).reshape(height, width) + 1


def ours(planes: np.ndarray, rgb: np.ndarray) -> np.ndarray:
    return mrfseg.refine(planes, rgb).labels


def score(labels: np.ndarray, truth: np.ndarray, name: str) -> float:
    """For objects, the IoU of the object; for scenes, the mean over the classes."""
    if name == "scenes":
        return mean_iou(labels, truth)
    found, true = labels[truth > 0] == 2, truth[truth > 0] == 2
    return np.sum(found & true) / np.sum(found | true)


def race(cases: dict[str, list]) -> None:
    """Beside the setting that takes dense CRF least time."""
    print(describe_machine("pydensecrf2"))
    for name, stride in ((name, stride) for name in cases for stride in (16, 32)):
        seconds, rng = np.zeros(2), np.random.default_rng(0)
        for rgb, truth in cases[name]:
            planes = simulated(truth, stride, NOISES["mild"], rng)
            calls = partial(ours, planes, rgb), partial(dense_crf, planes, rgb, CRF_SETTINGS[0])
            seconds += [fastest(call)[0] / len(cases[name]) for call in calls]
        print(f"{name}, stride {stride}: {1000 * seconds[0]:.0f} ms, dense CRF", end=" ")
        print(f"{1000 * seconds[1]:.0f} ms, {seconds[1] / seconds[0]:.1f} times as long")


def main(
    data: Path = Path("../shared/data"),
    every: Annotated[int, typer.Option(min=1, help="Use every Nth photograph.")] = 1,
    speed: Annotated[bool, typer.Option(help="Time them in place of scoring them.")] = False,
) -> None:
    cases = {"objects": [*objects(data)][::every], "scenes": [*scenes(data)][::every]}
    if speed:
        return race(cases)
    print("set | stride | noise | input | dense CRF at its best for the row | refine")
    methods = [lambda planes, _: planes.argmax(-1) + 1, ours]
    methods += [partial(dense_crf, setting=setting) for setting in CRF_SETTINGS]
    for name, stride, noise in ((a, b, c) for a in cases for b in (16, 32) for c in NOISES):
        rng, rows = np.random.default_rng(0), []
        for rgb, truth in cases[name]:
            planes = simulated(truth, stride, NOISES[noise], rng)
            rows.append([score(method(planes, rgb), truth, name) for method in methods])
        before, refined, *theirs = np.mean(rows, 0)
        figures = (f"{each:.3f}" for each in (before, max(theirs), refined))
        print(name, stride, noise, *figures, sep=" | ", flush=True)


if __name__ == "__main__":
    typer.run(main)
