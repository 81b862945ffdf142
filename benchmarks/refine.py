"""Errors of scikit-learn classifiers before and after `mrfseg.refine`, on clean and noisy images.

Every set is split in two. The rule for the strength was chosen on the "design" halves, on further
phantoms, and on the whole of Samson.
"""

import json
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
import typer
from scipy import ndimage

import mrfseg
from benchmarks import solver
from benchmarks.problems import UNITS_PER_NAT, Problem
from benchmarks.timing import describe_machine, fastest
from mrfseg.jobs.refine.strength import DOUBT

Half = Literal["design", "held-out"]


class Scene(NamedTuple):
    name: str
    image: np.ndarray
    """Shape `(*grid, C)`."""
    truth: np.ndarray
    """0 where nothing is scored."""
    training: np.ndarray
    """0 where no seed may be drawn."""
    mask: np.ndarray | None = None


class Case(NamedTuple):
    scene: Scene
    noise: str
    classifier: str
    probabilities: np.ndarray
    classes: np.ndarray


def scenes(data: Path, half: int) -> Iterator[Scene]:
    def read(path: str | Path) -> np.ndarray:
        return mrfseg.io.read(data / path).channels_last

    def whole(name: str, image: np.ndarray, truth: np.ndarray, **rest: np.ndarray) -> Scene:
        return Scene(name, image.astype(np.float32), truth, truth, **rest)

    rng = np.random.default_rng(half)
    for name, shape, count, size in (
        ("large blobs", (256, 256), 3, 16),
        ("small blobs", (256, 256), 5, 5),
        ("3-D blobs", (40, 40, 40), 3, 4),
    ):
        fields = [ndimage.gaussian_filter(rng.normal(size=shape), size) for _ in range(count)]
        truth = np.argmax(fields, 0)
        yield whole(name, truth[..., None], truth + 1)
    lines = np.abs(ndimage.gaussian_filter(rng.normal(size=(256, 256)), 8)) < 0.005
    yield whole("thin lines", lines[..., None], lines + 1)

    side = slice(45) if half == 0 else slice(45, None)
    inside = read("brainweb/mask.nii.gz")[side, ..., 0] > 0
    labels = read("brainweb/labels.nii.gz")[side, ..., 0] * inside
    yield whole("brainweb", read("brainweb/t1.nii.gz")[side], labels, mask=inside)

    centre = np.s_[300:700, 300:700]
    slices = [sorted((data / "sandstone" / kind).iterdir()) for kind in ("images", "labels")]
    for image, truth in list(zip(*slices, strict=True))[1 - half :: 2]:
        labels = mrfseg.io.read_labels(truth).data[centre]
        yield whole("sandstone", read(image.resolve())[centre], labels)

    for path in sorted((data / "nuclei/images").iterdir())[half::2]:
        truth = mrfseg.io.read_mask(next((data / "nuclei/instances").glob(f"{path.stem}.*")))
        yield whole("nuclei", read(path.resolve())[:256, :256], truth[:256, :256] + 1)

    for name in ("sentinel2", "landsat5"):
        labels = mrfseg.io.read_labels(data / f"remote/{name}_labels.tif").data
        trains = mrfseg.io.read_labels(data / f"remote/{name}_polygon_ids.tif").data % 2 == half
        image = np.nan_to_num(read(f"remote/{name}.tif").astype(np.float32))
        yield Scene(name, image, labels * ~trains, labels * trains)

    with np.load(data / "remote/samson.npz") as samson:
        rows = slice(48) if half == 0 else slice(48, None)
        yield whole("samson", samson["cube"][rows], samson["labels"][rows])


def with_noise(scene: Scene, share: float, blur: float, rng: np.random.Generator) -> Scene:
    """Add noise whose deviation is a share of the gap between the classes' means."""
    known = np.maximum(scene.truth, scene.training)
    means = np.array([scene.image[known == code].mean(0) for code in np.unique(known[known > 0])])
    gaps = np.linalg.norm(means[:, None] - means, axis=2)
    gap = np.median(np.sort(gaps)[:, 1])
    noise = rng.normal(size=scene.image.shape)
    noise = ndimage.gaussian_filter(noise, blur, axes=range(scene.truth.ndim))
    return scene._replace(image=np.float32(scene.image + noise * share * gap / noise.std()))


def classified(scene: Scene, noise: str, classifier: str, rng: np.random.Generator) -> Case:
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.ensemble import RandomForestClassifier

    features, codes = scene.image, scene.training.ravel()
    if classifier == "forest on filters":
        axes = range(scene.truth.ndim)
        blurred = [ndimage.gaussian_filter(features, sigma, axes=axes) for sigma in (0, 1, 2, 4)]
        features = np.concatenate(blurred, -1)
    features = features.reshape(len(codes), -1)
    if classifier == "sparse forest":
        places = [np.flatnonzero(codes == code) for code in np.unique(codes[codes > 0])]
        seeds = np.concatenate([rng.permutation(each)[:50] for each in places])
    else:
        seeds = rng.permutation(np.flatnonzero(codes))[:3000]
    leaf = 1 if classifier == "sparse forest" else 5
    model = RandomForestClassifier(30, min_samples_leaf=leaf, random_state=0)
    model = LinearDiscriminantAnalysis() if classifier == "LDA" else model
    probabilities = model.fit(features[seeds], codes[seeds]).predict_proba(features)
    shaped = probabilities.astype(np.float32).reshape(*scene.truth.shape, -1)
    return Case(scene, noise, classifier, shaped, model.classes_)


def cases(data: Path, half: Half) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for scene in scenes(data, int(half == "held-out")):
        if "blobs" in scene.name or "lines" in scene.name:
            yield classified(with_noise(scene, 0.2, 0, rng), "little", "LDA", rng)
        else:
            for classifier in ("LDA", "forest", "forest on filters", "sparse forest"):
                yield classified(scene, "none", classifier, rng)
        for noise, share, blur in (("white", 0.35, 0), ("strong", 0.8, 0), ("blurred", 0.5, 1)):
            yield classified(with_noise(scene, share, blur, rng), noise, "sparse forest", rng)


def error(labels: np.ndarray, truth: np.ndarray) -> float:
    return float(np.mean((labels != truth)[truth > 0]))


def race(data: Path) -> None:
    """All of `refine`, beside bkgco's cut alone on the same energy."""
    print(describe_machine("bkgco"))
    rng = np.random.default_rng(0)
    for scene in scenes(data, 1):
        if scene.name not in ("small blobs", "3-D blobs", "sandstone"):
            continue
        case = classified(with_noise(scene, 0.35, 0, rng), "white", "sparse forest", rng)
        seconds, found = fastest(partial(mrfseg.refine, case.probabilities))
        costs = found.smoothing.offsets - np.log(case.probabilities + DOUBT)
        weights = {
            offset: np.full(
                scene.truth.shape - np.abs(offset), round(UNITS_PER_NAT * found.beta * share), "i4"
            )
            for offset, share in found.smoothing.closeness.items()
        }
        problem = Problem(np.rint(UNITS_PER_NAT * (costs - costs.min())).astype(np.int32), weights)
        theirs, labels = fastest(partial(solver.with_bkgco, problem, solver.edge_list(problem)))
        print(
            f"{scene.name} {case.probabilities.shape}: {1000 * seconds:.0f} ms, bkgco "
            f"{1000 * theirs:.0f} ms, {np.mean(labels + 1 == found.labels.ravel()):.2%} alike"
        )


def main(
    data: Path = Path("../shared/data"),
    half: Annotated[Half, typer.Option(help="Which half of each set.")] = "held-out",
    speed: Annotated[bool, typer.Option(help="Time it in place of scoring it.")] = False,
) -> None:
    if speed:
        return race(data)
    rows = defaultdict(list)
    for scene, noise, classifier, probabilities, classes in cases(data, half):
        given = {"mask": scene.mask, "classes": classes, "channel_axis": -1}
        rows[f"{scene.name} | {noise} | {classifier}"].append(
            [
                error(classes[probabilities.argmax(-1)], scene.truth),
                error(mrfseg.refine(probabilities, **given).labels, scene.truth),
                error(mrfseg.refine(probabilities, scene.image, **given).labels, scene.truth),
            ]
        )
    print("set | added noise | classifier | errors, % | refined | refined with the image")
    for name, errors in rows.items():
        print(name, *(f"{100 * each:.2f}" for each in np.mean(errors, 0)), sep=" | ")
    Path("results").mkdir(exist_ok=True)
    Path(f"results/refine-{half}.json").write_text(json.dumps(rows))


if __name__ == "__main__":
    typer.run(main)
