"""Ordinary images on which a default easily goes wrong, each with the figure that shows it."""

import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

import mrfseg
from benchmarks import generated, spoiled
from benchmarks.generated import Case
from benchmarks.lost_classes import matched, segmented
from benchmarks.problems import blobs
from benchmarks.spoiled import volume
from mrfseg import samples

Rows = Iterator[tuple[str, float]]


def dice(found: np.ndarray, truth: np.ndarray) -> float:
    return 2 * np.sum(found & truth) / (found.sum() + truth.sum())


def disc(side: int, radius: float, rng: np.random.Generator) -> np.ndarray:
    row, column = rng.uniform(2 * radius, side - 2 * radius, 2)
    return np.hypot(np.arange(side)[:, None] - row, np.arange(side) - column) < radius


def writing(blur: float = 0) -> np.ndarray:
    """Black text on white, as uint8."""
    page = Image.new("L", (420, 200), 255)
    lines = "Pack my box with five dozen jugs.\nHow vexingly quick daft zebras jump!\n" * 3
    ImageDraw.Draw(page).multiline_text((8, 8), lines, 0, ImageFont.load_default(22))
    return ndimage.gaussian_filter(np.array(page), blur)


def porous(seed: int, bright: bool, blur: float = 1.2) -> tuple[np.ndarray, np.ndarray]:
    """Blurred pores in a solid, with or without bright grains; and the truth."""
    rng = np.random.default_rng(seed)
    pores, grains = (generated.smooth_noise((320, 320), 3.5, rng) for _ in range(2))
    truth = np.where(pores > np.quantile(pores, 0.765), 1, 2 + (bright & (grains > 0)))
    image = ndimage.gaussian_filter(np.array([0, 40.0, 120, 200])[truth], blur)
    return image + rng.normal(0, 6, truth.shape), truth


def made(data: Path) -> Rows:
    image, truth = samples.cells()
    image = image.astype(np.int16)
    image[:8] = -9999
    labels = mrfseg.segment(image, 3).labels
    yield "cells with 8 rows of -9999, accuracy", np.mean(labels == truth * (image >= 0))
    rng, bright, photons = np.random.default_rng(0), [], []
    for _ in range(10):
        spot = disc(256, 5, rng)
        bright.append(dice(mrfseg.segment(rng.normal(12.0 * spot), 2).labels == 2, spot))
        photons.append(dice(mrfseg.segment(rng.poisson(0.1 + 9.9 * spot), 2).labels == 2, spot))
    yield "a disc of radius 5, worst Dice of ten", min(bright)
    yield "a spot of 10 photons on 0.1, worst Dice of ten", min(photons)
    truth = np.where(
        disc(1500, 20, rng), 2, np.where(generated.smooth_noise((1500,) * 2, 60, rng) > 0, 3, 1)
    )
    labels = mrfseg.segment(rng.normal(30.0 * truth), 3).labels
    yield "a small middle class in 1500x1500, Dice", dice(labels == 2, truth == 2)
    page = writing()
    yield "clean text, Dice of the ink", dice(mrfseg.segment(page, 2).labels == 1, page < 128)
    truth = blobs((256, 256), 3, 10, rng) + 1
    radar = 10 ** (0.6 * truth) * rng.gamma(4, 1 / 4, truth.shape)
    yield "three radar classes, accuracy", np.mean(mrfseg.segment(radar, 3).labels == truth)
    for bright_grains in (False, True):
        image, truth = porous(1, bright_grains)
        result, name = mrfseg.segment(image, truth.max()), f"{truth.max()} blurred phases"
        yield f"{name} of porosity 0.235, by labels", np.mean(result.labels == 1)
        yield f"{name} of porosity 0.235, by fractions", result.fractions[..., 0].mean()
        yield f"{name}, accuracy", np.mean(result.labels == truth)


def brains(data: Path) -> Rows:
    labels = mrfseg.segment(
        volume(data, "brains/ms26_t1"), 3, mask=volume(data, "brains/ms26_mask")
    ).labels
    yield "ms26, share of white matter", np.sum(labels == 3) / np.sum(labels > 0)
    labels = mrfseg.segment(volume(data, "brains/ms26_t1"), 3).labels
    yield "ms26 with no mask, litres of CSF", np.sum(labels == 1) / 1e6
    scores = []
    for name, case in spoiled.originals(data, "ibsr").items():
        scores.append(np.mean((segmented(case).labels == case.truth)[case.truth > 0]))
        labels = mrfseg.segment(volume(data, f"brains/{name}"), 3).labels
        yield f"{name} under its labels, accuracy", scores[-1]
        yield f"{name} with no mask, share of the box that is labelled", np.mean(labels > 0)
    yield "the five IBSR scans, mean accuracy", np.mean(scores)


def shaded(data: Path) -> Rows:
    image, mask = volume(data, "brains/mni152"), volume(data, "brains/mni152_mask")
    labels = mrfseg.segment(image, 3, mask=mask, bias_field=True).labels
    yield (
        "mni152 with a bias field, white matter over FAST's",
        np.sum(labels == 3) / np.sum(volume(data, "brains/mni152_fast") == 3),
    )
    case = spoiled.originals(data, "brainweb")["brainweb"]
    yield (
        "BrainWeb with a bias field, accuracy",
        matched(segmented(case, bias_field=True).labels, case)[1].mean(),
    )
    gain = np.linspace(0.7, 1.3, len(case.image))[:, None, None] * np.ones(case.image.shape)
    image = case.image * gain
    image = (image - image[case.mask].mean()) / image[case.mask].std()
    result = mrfseg.segment(image, 3, mask=case.mask, bias_field=True)
    yield "z-scored, accuracy", matched(result.labels, case)[1].mean()
    yield "z-scored, mean error of the gain", np.abs(result.bias_field - gain)[case.mask].mean()
    rng, scores = np.random.default_rng(0), []
    for case in spoiled.originals(data, "nuclei").values():
        if case.image.ndim == 2 and case.image.size < 200_000:
            haze = (
                np.median(case.image[case.truth == 2])
                * (1 + generated.shading(case.truth.shape, rng))
                / 2
            )
            labels = mrfseg.segment(case.image + haze, 2, bias_field=True).labels
            scores.append(dice(labels == 2, case.truth == 2))
    yield "nuclei under haze with a bias field, mean Dice", np.mean(scores)


def sandstone(data: Path) -> Rows:
    for name, case in spoiled.originals(data, "sandstone").items():
        rows, columns = np.ogrid[-1:1:1024j, -1:1:996j]
        core = np.hypot(rows, columns) < 0.78
        cupped = case.image * (0.9 + 0.1 * (rows**2 + columns**2) / 0.78**2)
        for title, image in (("masked", case.image), ("masked and cupped", cupped)):
            masked = Case(image, case.truth * core, 4, core)
            labels = segmented(masked).labels
            yield f"sandstone {name} {title}, accuracy", matched(labels, masked)[1].mean()
            excess = np.mean(labels[core] == 1) - np.mean(case.truth[core] <= 1)
            yield f"sandstone {name} {title}, error of porosity", excess
    case, box = spoiled.originals(data, "sandstone")["0200"], np.s_[400:600, 599:399:-1]
    crop = Case(case.image[box], case.truth[box], 4)
    yield "a mirrored crop of 0200, accuracy", matched(segmented(crop).labels, crop)[1].mean()


def atlas(data: Path) -> Rows:
    names = list(spoiled.originals(data, "ibsr"))
    truths = {name: volume(data, f"brains/{name}_labels") for name in names}
    scores = []
    for name in names:
        image, box = (
            volume(data, f"brains/{name}"),
            ndimage.find_objects(np.sign(truths[name]).astype(int))[0],
        )
        others = [
            _aligned(truths[other], truths[name][box].shape) for other in names if other != name
        ]
        shares = [np.mean([labels == k for labels in others], axis=0, dtype="f") for k in (1, 2, 3)]
        priors = np.stack([ndimage.gaussian_filter(share, 2) + 0.01 for share in shares], axis=-1)
        truth = truths[name][box] * (image[box] > 0)
        labels = mrfseg.segment(image[box], priors=priors, mask=truth > 0).labels
        scores.append(np.mean((labels == truth)[truth > 0]))
        yield f"{name} with an atlas of the others, accuracy", scores[-1]
    yield "the five IBSR scans with an atlas, mean accuracy", np.mean(scores)


def _aligned(labels: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """The labelled box, stretched to this shape."""
    part = labels[ndimage.find_objects(np.sign(labels).astype(int))[0]]
    return part[
        np.ix_(*(np.arange(n) * own // n for n, own in zip(shape, part.shape, strict=True)))
    ]


GROUPS: dict[str, Callable[[Path], Rows]] = {
    each.__name__: each for each in (made, brains, shaded, sandstone, atlas)
}


def main(
    groups: Annotated[list[str] | None, typer.Argument(help=f"Of: {', '.join(GROUPS)}.")] = None,
    data: Path = Path("../shared/data"),
) -> None:
    warnings.simplefilter("ignore", mrfseg.errors.SegmentationWarning)
    for name in groups or GROUPS:
        for title, figure in GROUPS[name](data):
            print(f"| {title} | {figure:.3f} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
