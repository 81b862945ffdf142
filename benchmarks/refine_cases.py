"""Classifiers' outputs with their truth, on which `refine` is fitted and scored.

Every set is split in two. Its "design" half is for fitting, and its "held-out" half for scores.
"""

import importlib.util
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from scipy import ndimage
from scipy.special import softmax

import mrfseg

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


def stroke_cases(data: Path, half: Half) -> Iterator[Case]:
    """ilastik's recipe, a forest on multiscale filters, from simulated strokes."""
    from skimage.feature import multiscale_basic_features
    from sklearn.ensemble import RandomForestClassifier

    spec = importlib.util.spec_from_file_location("draw", data / "strokes/draw.py")
    spec.loader.exec_module(draw := importlib.util.module_from_spec(spec))
    for path in sorted(data.glob(f"strokes/*/[{'02' if half == 'design' else '13'}].png")):
        image = mrfseg.io.read(path).channels_last
        truth = mrfseg.io.read_labels(path.with_stem(f"{path.stem}_truth")).data
        painted = draw.strokes(truth)
        features = multiscale_basic_features(image, sigma_min=1, sigma_max=16, channel_axis=-1)
        forest = RandomForestClassifier(50, random_state=0)
        forest.fit(features[painted > 0], painted[painted > 0])
        votes = forest.predict_proba(features.reshape(truth.size, -1)).astype(np.float32)
        scene = Scene(path.parent.name, np.float32(image), truth * (painted == 0), painted)
        yield Case(scene, "none", "strokes", votes.reshape(*truth.shape, -1), forest.classes_)


def smooth_noise(shape: tuple[int, ...], width: float, rng: np.random.Generator) -> np.ndarray:
    noise = ndimage.gaussian_filter(rng.standard_normal(shape, np.float32), width, mode="wrap")
    return (noise - noise.mean()) / noise.std()


def random_layout(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    """Classes from 0: blobs of any size and balance, some with lines or dots on them."""
    count, kind = rng.choice([2, 2, 3, 4, 6]), rng.choice(["blobs", "blobs", "lines", "dots"])
    size = np.exp(rng.uniform(np.log(1.2), np.log(shape[0] / 5)))
    fields = [smooth_noise(shape, size, rng) + rng.normal(0, 0.4) for _ in range(count)]
    truth = np.argmax(fields, 0)
    if kind == "blobs":
        return truth
    marks = np.zeros(shape, bool)
    if kind == "dots":
        marks.flat[rng.integers(marks.size, size=rng.integers(5, 60))] = True
    for _ in range(rng.integers(1, 14) * (kind == "lines")):
        start, bend, end = rng.uniform(0, np.subtract(shape, 1), (3, len(shape)))
        along = np.linspace(0, 1, 4 * shape[0])[:, None]
        curve = (1 - along) ** 2 * start + 2 * along * (1 - along) * bend + along**2 * end
        marks[*np.rint(curve).astype(int).T] = True
    marks = ndimage.maximum_filter(marks, rng.choice([1, 1, 2, 3]) + 2 * (kind == "dots"))
    return np.where(marks, count, truth * (size > 6 and rng.random() < 0.5))


def random_case(rng: np.random.Generator) -> Case:
    """A classifier with random noise, clumping, blur and confidence, on a random layout."""
    shape = (36, 36, 36) if rng.random() < 0.25 else (160, 160)
    truth = np.unique(random_layout(shape, rng), return_inverse=True)[1]
    count = max(truth.max() + 1, 2)
    level = rng.choice([0, rng.uniform(0.03, 0.25), *rng.uniform(0.2, 0.5, 2), rng.uniform(0.5, 1)])
    clump = rng.choice([0, 0, rng.uniform(0.5, 1.5), rng.uniform(1.5, 4)])
    blur, grain = rng.choice([0, 0, rng.uniform(0.4, 1.2)]), rng.uniform(0, 0.6)
    means = np.float32(
        [ndimage.gaussian_filter(np.float32(truth == k), blur) for k in range(count)]
    )
    noise = np.array([smooth_noise(shape, clump, rng) for _ in range(count)])
    noise = (noise + grain * rng.standard_normal(noise.shape, np.float32)) / np.hypot(1, grain)
    scores = means + level * noise
    gain = np.exp(rng.uniform(np.log(0.7), np.log(12)))
    planes, encoding = (
        softmax(gain * scores, 0),
        rng.choice(["soft"] * 3 + ["votes", "hard", "cut"]),
    )
    if encoding == "votes":
        planes = np.rint(planes * 20) + 1e-3
    elif encoding == "hard":
        planes = np.moveaxis(np.eye(count)[scores.argmax(0)], -1, 0)
    elif encoding == "cut":
        planes = (0.05 + 0.9 * scores).clip(1e-3, 1)
    # The image is what the classifier saw, or a cleaner view, or has little to do with the classes.
    seen = rng.choice(["same", "same", "cleaner", "unrelated"])
    if seen != "same":
        fresh = [smooth_noise(shape, rng.uniform(0, 1), rng) for _ in range(count)]
        scores = means + np.array(fresh) * (rng.uniform(0.02, 0.3) if seen == "cleaner" else 3)
    image = np.moveaxis(scores, 0, -1) @ rng.normal(size=(count, rng.choice([1, 3])))
    scene = Scene("generated", np.float32(image), truth + 1, truth + 1)
    probabilities = np.float32(np.moveaxis(planes / planes.sum(0), 0, -1))
    return Case(scene, f"{level:.2f} {clump:.1f}", encoding, probabilities, np.arange(count) + 1)


def random_grey_case(rng: np.random.Generator) -> Case:
    """Classes that differ only in brightness, with mixed pixels at their borders, as in a scan."""
    shape = (36, 36, 36) if rng.random() < 0.35 else (160, 160)
    truth = np.unique(random_layout(shape, rng), return_inverse=True)[1]
    levels = rng.permutation(np.cumsum(rng.uniform(0.6, 1.4, truth.max() + 1)))
    image = ndimage.gaussian_filter(levels[truth], rng.choice([0, rng.uniform(0.3, 1.2)]))
    noise = smooth_noise(shape, rng.choice([0, 0, rng.uniform(0.5, 1.5)]), rng)
    image += np.exp(rng.uniform(np.log(0.06), np.log(0.9))) * noise
    scene = Scene("generated grey", np.float32(image[..., None]), truth + 1, truth + 1)
    kinds = ["sparse forest", "sparse forest", "forest", "forest on filters", "LDA"]
    return classified(scene, "random", rng.choice(kinds), rng) if truth.any() else random_case(rng)


def random_drawing_case(rng: np.random.Generator) -> Case:
    """Grids, bands and curves, with lone errors or a little noise, as rules and thresholds give."""
    shape = (30, 30, 30) if rng.random() < 0.35 else (rng.integers(60, 130),) * 2
    places, kind = np.indices(shape), rng.choice(["grid", "bands", "layout", "layout"])
    if kind == "grid":
        truth = 1 * (places[-2:] % rng.integers(5, 24) == 2).any(0)
    elif kind == "bands":
        truth = np.tensordot(rng.random(len(shape)) ** 3, places, 1)
        truth = (truth * rng.integers(2, 5) / (truth.max() + 1e-6)).astype(int)
    else:
        truth = random_layout(shape, rng)
    truth = np.unique(truth, return_inverse=True)[1]
    codes = np.arange(max(truth.max() + 1, 2))
    deviation = rng.uniform(0.1, 0.6)
    image = truth + rng.normal(0, deviation, shape)
    if rng.random() < 0.5:
        planes = softmax(-rng.uniform(0.3, 0.7) * ((image[..., None] - codes) / deviation) ** 2, -1)
    else:
        wrong = rng.random(shape) < np.exp(rng.uniform(np.log(0.002), np.log(0.2)))
        seen = np.where(wrong, rng.choice(codes, shape), truth)
        planes = (seen[..., None] == codes) + rng.choice([0, rng.uniform(0.02, 1)])
    scene = Scene("generated drawing", np.float32(image[..., None]), truth + 1, truth + 1)
    return Case(
        scene, "random", kind, np.float32(planes / planes.sum(-1, keepdims=True)), codes + 1
    )


def mean_iou(labels: np.ndarray, truth: np.ndarray) -> float:
    """Over the classes of the truth, where it is not 0."""
    ours, theirs = labels[truth > 0], truth[truth > 0]
    overlaps = [
        np.sum((ours == k) & (theirs == k)) / np.sum((ours == k) | (theirs == k))
        for k in np.unique(theirs)
    ]
    return float(np.mean(overlaps))
