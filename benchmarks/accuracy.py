"""The accuracy of `segment` on real images, with nothing tuned, beside the peers."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from scipy import ndimage

import mrfseg
from benchmarks import phantoms
from benchmarks.problems import blobs
from mrfseg.io import read

Scores = dict[str, float]
Rows = Iterator[tuple[str, Scores]]


def accuracy(labels: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean((labels == truth)[truth > 0]))


def mean_of(cases: list[Scores]) -> Scores:
    return {name: float(np.mean([case[name] for case in cases])) for name in cases[0]}


def atropos(image: np.ndarray, mask: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Labels and posteriors: k-means start, smoothing 0.2, 5 iterations."""
    import ants

    scan, inside = (ants.from_numpy(array.astype(np.float32)) for array in (image, mask))
    radius = "x".join("1" * image.ndim)
    found = ants.atropos(scan, inside, i=f"kmeans[{k}]", m=f"[0.2,{radius}]", c="[5,0]")
    posteriors = np.stack([plane.numpy() for plane in found["probabilityimages"]], axis=-1)
    return found["segmentation"].numpy(), posteriors


def by_value(image: np.ndarray, mask: np.ndarray, k: int) -> dict[str, np.ndarray]:
    """The peers that look at values alone."""
    from skimage.filters import threshold_multiotsu
    from sklearn.mixture import GaussianMixture

    values = image[mask].astype(float)[:, None]
    mixture = GaussianMixture(k, random_state=0).fit(values[:: len(values) // 50000 + 1])
    ranks = np.argsort(np.argsort(mixture.means_.ravel()))
    labels = np.zeros(image.shape, int)
    labels[mask] = ranks[mixture.predict(values)] + 1
    otsu = np.digitize(image, threshold_multiotsu(values.ravel(), k), right=True) + 1
    return {"mixture": labels, "Otsu": otsu}


def load_brain(data: Path, *names: str) -> list[np.ndarray]:
    return [read(data / "brainweb" / f"{name}.nii.gz").data for name in names]


def brainweb(data: Path) -> Rows:
    image, mask, truth, *tissues = load_brain(data, "t1", "mask", "labels", "csf", "gm", "wm")
    mask, shares = mask > 0, np.stack(tissues, axis=-1) / 255
    ours, (labels, posteriors) = mrfseg.segment(image, 3, mask=mask), atropos(image, mask, 3)
    found = {"mrfseg": ours.labels, "Atropos": labels, **by_value(image, mask, 3)}
    yield "BrainWeb, accuracy", {name: accuracy(each, truth) for name, each in found.items()}
    found = {"mrfseg": ours.fractions, "Atropos": posteriors}
    errors = {name: np.sqrt(np.mean((each - shares)[mask] ** 2)) for name, each in found.items()}
    yield "BrainWeb, RMS error of fractions", errors

    x, y, z = np.meshgrid(*(np.linspace(-1, 1, n) for n in image.shape), indexing="ij")
    cases = []
    for shape in (x - y + z, x * x + y * y + z * z, np.sin(3 * y) * np.cos(2 * x + z)):
        gained = image * np.interp(shape, [shape[mask].min(), shape[mask].max()], [0.7, 1.3])
        found = {"mrfseg": mrfseg.segment(gained, 3, mask=mask, bias_field=True).labels}
        found |= by_value(gained, mask, 3)
        cases.append({name: accuracy(each, truth) for name, each in found.items()})
    yield "BrainWeb under 3 gains of 30%, accuracy", mean_of(cases)


def simulated_brains(data: Path) -> Rows:
    """BrainWeb's anatomy as real scans show and label it: blurred, unevenly bright, under
    correlated noise, and with only the ventricles labelled as CSF."""
    mask, *tissues = load_brain(data, "mask", "csf", "gm", "wm")
    zoom = (1.6, 1.1, 1.6)
    shares = np.array([ndimage.zoom(tissue / 255, zoom, order=1) for tissue in tissues])
    mask = ndimage.zoom(mask > 0, zoom, order=0)
    closed = ndimage.binary_fill_holes(ndimage.binary_closing(mask, iterations=6))
    deep = ndimage.distance_transform_edt(closed) > 26
    rng, cases = np.random.default_rng(2027), []
    noise = partial(phantoms.smooth_field, mask.shape, rng=rng)
    for _ in range(6):
        truth = np.where(shares[2] > rng.uniform(0.55, 0.75), 3, 2 - (deep & (shares[0] > 0.5)))
        inside = mask & (deep | (shares[0] < rng.uniform(0.55, 0.9)))
        clean = np.tensordot([rng.uniform(15, 35), rng.uniform(62, 78), 100], shares, 1)
        image = ndimage.gaussian_filter(clean, rng.uniform(0.3, 0.7))
        image *= 1 + rng.uniform(0.02, 0.05) * noise(12)
        image += rng.uniform(2, 4) * noise(0.8) + 2 * noise(2.5)
        found = {"mrfseg": mrfseg.segment(image, 3, mask=inside, spacing=(1, 1.5, 1)).labels}
        found |= by_value(image, inside, 3)
        cases.append({name: accuracy(each, truth * inside) for name, each in found.items()})
    yield "6 simulated clinical brains, accuracy", mean_of(cases)


def sandstone(data: Path) -> Rows:
    cases = []
    for path in sorted((data / "sandstone/images").iterdir()):
        image = read(path).data
        truth = mrfseg.io.read_labels(data / "sandstone/labels" / f"{path.stem}.png").data
        truth = truth * (image > 0)  # Zero is padding. The peers get it masked.
        found = {"mrfseg": mrfseg.segment(image, 4).labels, **by_value(image, truth > 0, 4)}
        cases.append({name: accuracy(each, truth) for name, each in found.items()})
    yield "sandstone, no mask, accuracy off the padding", mean_of(cases)


def nuclei(data: Path) -> Rows:
    from PIL import Image

    cases = []
    for path in sorted((data / "nuclei/images").iterdir()):
        scan = read(path)
        truth = np.array(Image.open(data / "nuclei/instances" / path.name)) > 0
        grey = scan.channels_last.mean(axis=-1)
        found = {"mrfseg": mrfseg.segment(scan, 2).labels, **by_value(grey, grey >= 0, 2)}
        code = 2 if grey[truth].mean() > grey[~truth].mean() else 1  # Stained nuclei are dark.
        cases.append(
            {
                name: 2 * np.sum(truth & (each == code)) / (truth.sum() + np.sum(each == code))
                for name, each in found.items()
            }
        )
    yield "nuclei, mean Dice", mean_of(cases)


def land_cover(data: Path) -> Rows:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.ensemble import RandomForestClassifier

    peers = {"LDA": LinearDiscriminantAnalysis(), "forest": RandomForestClassifier(random_state=0)}
    for name in ("sentinel2", "landsat5"):
        scan, truth, polygons = (
            read(data / "remote" / f"{name}{kind}.tif") for kind in ("", "_labels", "_polygon_ids")
        )
        found = {peer: np.zeros_like(truth.data) for peer in ("mrfseg", *peers)}
        for parity in (0, 1):
            taught, tested = (
                (truth.data > 0) & (polygons.data % 2 == p) for p in (parity, 1 - parity)
            )
            found["mrfseg"][tested] = mrfseg.segment(scan, seeds=truth.data * taught).labels[tested]
            for peer, classifier in peers.items():
                classifier.fit(scan.channels_last[taught], truth.data[taught])
                found[peer][tested] = classifier.predict(scan.channels_last[tested])
        yield (
            f"{name} from seeds, both folds",
            {n: accuracy(f, truth.data) for n, f in found.items()},
        )


def circles(data: Path) -> Rows:
    cases = []
    for seed, setting in enumerate(phantoms.SETTINGS, start=100):
        truth = phantoms.two_circles(phantoms.random_discs(seed))
        image = phantoms.noisy(truth, setting, seed)
        found = {"mrfseg": mrfseg.segment(image, 2).labels, **by_value(image, truth > 0, 2)}
        cases.append({name: accuracy(each, truth) for name, each in found.items()})
    yield "two circles, worst of ten", {n: min(case[n] for case in cases) for n in cases[0]}


def noises(data: Path) -> Rows:
    """Noise that is not white, or not Gaussian."""
    rng, enlarged, blurred = np.random.default_rng(2027), [], []

    def scores(image: np.ndarray, truth: np.ndarray, **options: str) -> Scores:
        k = int(truth.max())
        found = {"mrfseg": mrfseg.segment(image, k, **options).labels}
        found |= {"default classes": mrfseg.segment(image, k).labels} if options else {}
        found |= by_value(image, truth > 0, k)
        return {name: accuracy(each, truth) for name, each in found.items()}

    for setting in phantoms.SETTINGS:
        truth = phantoms.two_circles(phantoms.random_discs(rng))
        image = phantoms.noisy(truth, setting, rng)
        tripled = ndimage.zoom(image, 3, order=1, mode="nearest", grid_mode=True)
        enlarged.append(scores(tripled, truth.repeat(3, axis=0).repeat(3, axis=1)))
        means, deviations = (np.take(values, truth - 1) for values in setting)
        blurred.append(
            scores(means + deviations * phantoms.smooth_field(truth.shape, 1, rng), truth)
        )
    yield "two circles enlarged 3 times, mean of ten", mean_of(enlarged)
    yield "two circles, noise blurred by 1 pixel, mean of ten", mean_of(blurred)

    heavy = []
    for k in (2, 3, 4) * 3:
        truth = blobs((128, 128), k, 6, rng) + 1
        image = 2.5 * truth + rng.standard_t(3, truth.shape)
        heavy.append(scores(image, truth, class_model="student"))
    yield '9 blob images under t noise of 3 degrees, `class_model="student"`', mean_of(heavy)


SETS: dict[str, Callable[[Path], Rows]] = {
    each.__name__: each
    for each in (brainweb, simulated_brains, sandstone, nuclei, land_cover, circles, noises)
}


def main(
    sets: Annotated[list[str] | None, typer.Argument(help=f"Some of: {', '.join(SETS)}.")] = None,
    data: Path = Path("../shared/data"),
) -> None:
    print("| set, measure | mrfseg | others |\n| --- | --- | --- |")
    for name in sets or SETS:
        for title, scores in SETS[name](data):
            ours = scores.pop("mrfseg")
            others = ", ".join(f"{peer} {score:.3f}" for peer, score in scores.items())
            print(f"| {title} | {ours:.3f} | {others} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
