"""How often `n_classes="auto"` finds the true count of seeded phantoms."""

import itertools
import warnings
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import typer
from scipy import ndimage

import mrfseg
from benchmarks.generated import Case
from benchmarks.phantoms import smooth_field
from mrfseg import io

Shape = tuple[int, ...]
LAYOUTS = ("voronoi", "argmax", "bands", "stripes", "discs", "unequal")
SHAPES = ((96, 96), (128, 128), (192, 192), (256, 256), (512, 512), (48, 48, 48))
CORRELATIONS = (0, 0, 0.7, 1, 1.5, 2, 2.5)
# The values that each family draws from, where they differ from `phantom`'s defaults.
FAMILIES: dict[str, dict[str, tuple[float, ...]]] = {
    "sharp edges": {},
    "blurred edges": {"blur": (0.7, 1)},
    "5 to 20 sigmas apart": {"gap": (5, 10, 20), "blur": (0, 0.7, 1), "spread": (1, 4)},
    "one class": {"gap": (0,)},
}

app = typer.Typer(add_completion=False)


def layout(name: str, shape: Shape, k: int, rng: np.random.Generator) -> np.ndarray:
    """Labels from 0 to k - 1. "unequal" is nested bands whose areas differ sixfold."""
    side = shape[0]
    points = np.indices(shape, np.float32).reshape(len(shape), -1).T
    scale = min(side, 256) * rng.uniform(0.05, 0.1) * (len(shape) - 1) ** 0.7
    if name == "voronoi":
        sites = rng.uniform(0, side, (rng.integers(2 * k, 31), len(shape)))
        labels = (np.square(sites).sum(axis=1) - 2 * points @ sites.T).argmin(axis=1) % k
    elif name == "argmax":
        labels = np.argmax([smooth_field(shape, scale, rng) for _ in range(k)], axis=0)
    elif name in ("bands", "unequal"):
        shares = np.geomspace(1, 6 if name == "unequal" else 1, k)
        cuts = np.cumsum(rng.permutation(shares))[:-1] / shares.sum()
        field = smooth_field(shape, 1.5 * scale, rng)
        labels = np.digitize(field, np.quantile(field, cuts))
    elif name == "stripes":
        along = points @ rng.normal(size=len(shape))
        stripe = (along - along.min()) / np.ptp(along) * k * rng.integers(1, 3) * 0.9999
        labels = rng.permutation(k)[stripe.astype(int) % k]
    else:
        labels = np.zeros(len(points), int)
        across = 5 - len(shape)
        cells = list(itertools.product(range(across), repeat=len(shape)))
        for index, cell in enumerate(rng.permutation(cells)):
            distances = np.linalg.norm(points * across / side - cell - 0.5, axis=1)
            labels[distances < rng.uniform(0.3, 0.48)] = 1 + index % (k - 1)
    return labels.reshape(shape)


def phantom(
    labels: np.ndarray,
    rng: np.random.Generator,
    gap: float = 2,
    correlation: float = 0,
    blur: float = 0,
    channels: int = 1,
    spread: float = 1,
) -> np.ndarray:
    """Shape `(channels, *grid)`. Each mean is `gap` from its nearest; deviations reach 1."""
    k = labels.max() + 1
    means = gap * np.arange(k if channels == 1 or not gap else 1)[:, None] * np.ones(channels)
    while len(means) < k:
        step = rng.normal(size=channels)
        new = rng.choice(means) + gap * step / np.linalg.norm(step)
        if np.linalg.norm(means - new, axis=1).min() > 0.999 * gap:
            means = np.vstack([means, new])
    deviations = rng.permutation(np.geomspace(1 / spread, 1, k))[labels]
    noise = [deviations * smooth_field(labels.shape, correlation, rng) for _ in range(channels)]
    return np.add([ndimage.gaussian_filter(1.0 * mean[labels], blur) for mean in means.T], noise)


def count(image: np.ndarray, usable: np.ndarray) -> int:
    """The classes that `segment` finds in an image `(C, *grid)`."""
    with warnings.catch_warnings(action="ignore"):
        return len(mrfseg.segment(image, "auto", mask=usable, channel_axis=0).classes)


def drawn_phantom(
    family: str, rng: np.random.Generator, shapes: tuple[Shape, ...] = SHAPES
) -> Case:
    options = {"correlation": CORRELATIONS, "channels": (1, 1, 1, 2, 3)} | FAMILIES[family]
    drawn: dict[str, Any] = {key: rng.choice(values) for key, values in options.items()}
    name, shape = rng.choice(LAYOUTS), shapes[rng.integers(len(shapes))]
    labels = layout(name, shape, int(rng.integers(2, 7)), rng)
    image = np.moveaxis(phantom(labels, rng, **drawn), 0, -1)
    classes, truth = np.unique(labels * (family != "one class"), return_inverse=True)
    traits = [f"layout {name}", f"shape {shape}", f"noise {drawn['correlation']}"]
    traits.append(f"channels {drawn['channels']}")
    return Case(image, (truth + 1).astype(np.uint8), len(classes), traits=traits)


@app.command()
def phantoms(cases: int = 300, first_seed: int = 100_000) -> None:
    """Share of right counts. The judge was fitted on such phantoms, from other seeds."""
    for number, family in enumerate(FAMILIES):
        errors = defaultdict(list)
        for seed in range(first_seed, first_seed + cases):
            case = drawn_phantom(family, np.random.default_rng([seed, number]))
            error = count(np.moveaxis(case.image, -1, 0), case.truth > 0) - case.n_classes
            for group in ("all", *case.traits):
                errors[group].append(error)
        print(f"{family}: right, too few, too many, cases")
        for group, found in sorted(errors.items()):
            shares = (f"{np.mean(np.sign(found) == sign):.2f}" for sign in (0, -1, 1))
            print(f"  {group:20}", *shares, len(found), flush=True)


def _real_images(data: Path) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
    brain, mask = (io.read(data / f"brainweb/{name}.nii.gz").data for name in ("t1", "mask"))
    yield "brainweb", brain[None], mask > 0
    for name in ("sandstone", "nuclei"):
        for path in sorted((data / name / "images").iterdir()):
            scan = io.read(path)
            grey = scan.channel_axis is None
            image = scan.data[None] if grey else np.moveaxis(scan.data, scan.channel_axis or 0, 0)
            yield name, image[:3], (image[0] > 0) | (name == "nuclei")


@app.command()
def real(data: Path = Path("../shared/data")) -> None:
    """Counts on real images."""
    counts = defaultdict(list)
    for name, image, usable in _real_images(data):
        counts[name].append(count(image, usable))
    for name, found in counts.items():
        print(name, *found)


if __name__ == "__main__":
    app()
