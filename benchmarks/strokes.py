"""Learning from strokes, beside multiscale filters with a random forest, which is ilastik's recipe.

`python -m benchmarks.strokes COMMAND DATA`. DATA holds the folders `strokes` and `remote` that
docs/strokes.md describes; `strokes/draw.py` simulates the strokes and scores the results.
"""

import runpy
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import typer
from PIL import Image
from scipy import ndimage
from skimage.feature import multiscale_basic_features
from sklearn.ensemble import RandomForestClassifier

import mrfseg
from benchmarks.timing import describe_machine, fastest

SETS = "aerial membranes mitochondria sandstone superalloy teeth textures vessels"
Case = tuple[np.ndarray, np.ndarray, np.ndarray]
"""An image, its truth, and strokes."""
app = typer.Typer()


def channels(image: np.ndarray, seeds: np.ndarray) -> int | None:
    return -1 if image.ndim > seeds.ndim else None


def filters(image: np.ndarray, channel_axis: int | None) -> np.ndarray:
    return multiscale_basic_features(image, sigma_min=1, sigma_max=16, channel_axis=channel_axis)


def trained_forest(features: np.ndarray, seeds: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    trees = RandomForestClassifier(50, n_jobs=-1, random_state=0)
    trees.fit(features[seeds > 0], seeds[seeds > 0])
    return lambda other: trees.predict(other.reshape(-1, other.shape[-1])).reshape(other.shape[:-1])


def forest(image: np.ndarray, seeds: np.ndarray) -> np.ndarray:
    features = filters(image, channels(image, seeds))
    return trained_forest(features, seeds)(features)


def ours(image: np.ndarray, seeds: np.ndarray, features: str | None = None) -> np.ndarray:
    axis = channels(image, seeds)
    return mrfseg.segment(image, seeds=seeds, channel_axis=axis, features=features).labels


METHODS = {
    "forest": forest,
    "values": partial(ours, features="values"),
    "mrfseg": ours,
    "pretrained": partial(ours, features="pretrained"),
}


def simulator(data: Path) -> SimpleNamespace:
    return SimpleNamespace(**runpy.run_path(str(data / "strokes" / "draw.py")))


def cases(data: Path, name: str, seed: int) -> Iterator[Case]:
    for path in sorted((data / "strokes" / name).glob("*_truth.png")):
        image, truth = (np.array(Image.open(p)) for p in (str(path).replace("_truth", ""), path))
        yield image, truth, simulator(data).strokes(truth, seed)


def row(*cells: object) -> None:
    print(
        "|",
        " | ".join(f"{c:.3f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


@app.command()
def accuracy(
    data: Path, seed: int = 20, methods: str = "forest values mrfseg", sets: str = SETS
) -> None:
    """Mean IoU on the pixels that were not painted."""
    score, means = simulator(data).mean_iou, []
    row("Set", *methods.split())
    for name in sets.split():
        scores = [
            [score(METHODS[method](image, seeds), truth, seeds) for method in methods.split()]
            for image, truth, seeds in cases(data, name, seed)
        ]
        means.append(np.mean(scores, axis=0))
        row(name, *means[-1])
    row("mean", *np.mean(means, axis=0))


def thinned(seeds: np.ndarray, codes: np.ndarray, count: int, seed: int) -> np.ndarray:
    """With only `count` strokes of up to 24 pixels left of each of these classes."""
    rng, kept = np.random.default_rng(seed), np.where(np.isin(seeds, codes), 0, seeds)
    for code in codes:
        strokes = ndimage.label(seeds == code, np.ones((3, 3)))[0]
        for stroke in rng.choice(strokes[strokes > 0], count):
            kept.flat[np.flatnonzero(strokes == stroke)[:24]] = code
    return kept


@app.command()
def scarce(data: Path, seed: int = 20, methods: str = "forest mrfseg", sets: str = SETS) -> None:
    """Mean IoU where one class, or every class, has very few strokes."""
    score, loaded = simulator(data).mean_iou, [[*cases(data, name, seed)] for name in sets.split()]
    row("Strokes", *methods.split())
    for count, every in ((1, False), (4, False), (1, True)):
        means = []
        for images in loaded:
            scores = []
            for index, (image, truth, seeds) in enumerate(images):
                codes = np.unique(seeds)[1:]
                few = thinned(seeds, codes if every else codes[[index % len(codes)]], count, seed)
                scores.append([score(METHODS[m](image, few), truth, few) for m in methods.split()])
            means.append(np.mean(scores, axis=0))
        row(f"{count} on {'every' if every else 'one'} class", *np.mean(means, axis=0))


@app.command()
def transfer(data: Path, seed: int = 20, sets: str = SETS.replace("textures", "")) -> None:
    """Trained on a set's first image, and scored on its others."""
    score, means = simulator(data).mean_iou, []
    row("Set", "forest", "mrfseg")
    for name in sets.split():
        (image, _, seeds), *others = cases(data, name, seed)
        axis = channels(image, seeds)
        predict = trained_forest(filters(image, axis), seeds)
        model = mrfseg.segment(image, seeds=seeds, channel_axis=axis).model
        scores = []
        for other, truth, _ in others:
            applied = mrfseg.segment(other, model=model, channel_axis=axis).labels
            found = predict(filters(other, axis)), applied
            scores.append([score(labels, truth, np.zeros_like(truth)) for labels in found])
        means.append(np.mean(scores, axis=0))
        row(name, *means[-1])
    row("mean", *np.mean(means, axis=0))


@app.command()
def volume(data: Path, seed: int = 20) -> None:
    """Mean IoU in a stack of ten slices, with strokes on some of them."""
    draw, stack = simulator(data), np.load(data / "strokes" / "mitochondria_volume.npz")
    image, truth = stack["image"], stack["truth"]
    row("Painted slices", "forest", "mrfseg")
    for slices in ((5,), (2, 7), (1, 4, 8), range(10)):
        seeds = np.zeros_like(truth)
        for index in slices:
            seeds[index] = draw.strokes(truth[index], seed + index)
        row(len(slices), *(draw.mean_iou(f(image, seeds), truth, seeds) for f in (forest, ours)))


@app.command()
def remote(data: Path, seed: int = 20) -> None:
    """Accuracy on Indian Pines from random pixels, and on North Carolina from its polygons."""
    pines = np.load(data / "remote" / "indian_pines.npz")
    image, truth = pines["image"], pines["truth"]
    for count in (10, 50):
        draws = [simulator(data).points(truth, count, seed + at) for at in range(5)]
        scores = [(ours(image, s) == truth)[(truth > 0) & (s == 0)].mean() for s in draws]
        row(f"Indian Pines, {count} pixels a class", np.mean(scores))

    folder = data / "remote" / "carolina"
    scan = mrfseg.io.read(folder / "scene.tif")
    seeds, points = (
        mrfseg.io.read_labels(folder / name, like=scan, class_field="id").data * scan.mask
        for name in ("polygons.shp", "points.shp")
    )
    pixels = scan.channels_last
    trees = RandomForestClassifier(50, random_state=0).fit(pixels[seeds > 0], seeds[seeds > 0])
    votes = trees.predict_proba(pixels.reshape(-1, pixels.shape[-1])).reshape(*seeds.shape, -1)
    found = {"forest and refine": mrfseg.refine(votes), "mrfseg": mrfseg.segment(scan, seeds=seeds)}
    for name, result in found.items():
        row(f"North Carolina, {name}", (result.labels == points)[points > 0].mean())


@app.command()
def calibration(data: Path, seed: int = 20) -> None:
    """How often pixels of each uncertainty are wrong."""
    edges, bins = [0.01, 0.05, 0.1, 0.2, 0.3, 0.4], []
    for name in SETS.split():
        image, truth, seeds = next(cases(data, name, seed))
        result = mrfseg.segment(image, seeds=seeds, channel_axis=channels(image, seeds))
        scored = (truth > 0) & (seeds == 0)
        doubt, wrong = result.uncertainty[scored], (result.labels != truth)[scored]
        columns = np.ones_like(doubt), doubt, wrong
        bins.append([np.bincount(np.digitize(doubt, edges), c, len(edges) + 1) for c in columns])
    row("Share of pixels", "Mean uncertainty", "Share wrong")
    pixels, doubt, wrong = np.sum(bins, axis=0)
    for cells in zip(pixels / pixels.sum(), doubt / pixels, wrong / pixels, strict=True):
        row(*cells)


@app.command()
def speed(data: Path, seed: int = 20, sets: str = SETS) -> None:
    """Seconds from image and strokes to labels, both warm and on all cores."""
    print(describe_machine("scikit-image", "scikit-learn"))
    row("Set", "forest", "mrfseg", "ratio")
    for name in sets.split():
        image, _, seeds = next(cases(data, name, seed))
        theirs, own = (fastest(partial(method, image, seeds))[0] for method in (forest, ours))
        row(name, theirs, own, theirs / own)


if __name__ == "__main__":
    app()
