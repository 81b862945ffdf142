"""Fit the numbers behind `refine`, and write them beside its source.

`strength` fits how strongly to smooth, on generated classifiers and the design halves of real
sets. `sharpening` fits the rounds that redraw coarse probabilities, on BSDS500 `train`.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import typer
from PIL import Image
from scipy import ndimage
from scipy.special import softmax

from benchmarks import refine_cases
from benchmarks.bsds import photographs
from benchmarks.refine_cases import Case, mean_iou, smooth_noise
from benchmarks.refine_networks import resized, shares_in_cells
from benchmarks.training import trained, write
from mrfseg.jobs.refine.inputs import Request, checked_request
from mrfseg.jobs.refine.plan import coarseness_of, sample_of, surveyed
from mrfseg.jobs.refine.probabilities import Encoding
from mrfseg.jobs.refine.sample import Sample
from mrfseg.jobs.refine.sharpening import Rounds, Sharpening, on_lattice
from mrfseg.jobs.refine.smoothing import Evidence, Smoothing
from mrfseg.jobs.refine.strength import LADDER
from mrfseg.network import Network

UNITS = 16
DECAY, MIDDLE_RUNG = 3e-4, 3
PIXEL_CUES = ["log_share", "share", "log_given", "colour_near", "colour_far"]
CROP = {2: 192, 3: 40}

app = typer.Typer(help=__doc__)


def prepared(
    probabilities: np.ndarray, image: np.ndarray | None, **options: object
) -> tuple[Request, Sample, Evidence]:
    """What `refine` has in hand when it makes its plan."""
    request, arrays = checked_request(probabilities, image, channel_axis=-1, **options)
    pixels = request.read({name: array[()] for name, array in arrays.items()}.get)
    sample = sample_of(surveyed(pixels, request, (0,) * len(request.grid)), Encoding())
    planes, inside = Encoding().planes(pixels.values, pixels.scene.mask)
    return request, sample, Evidence(planes, inside, pixels.scene.bands)


def pieces(case: Case, count: int, rng: np.random.Generator) -> Iterator[Case]:
    """Crops of a real case. One in five has only labels, as a map of them would."""
    grid, scene = case.scene.truth.shape, case.scene
    for _ in range(count):
        side = CROP[len(grid)]
        starts = [rng.integers(max(length - side, 0) + 1) for length in grid]
        crop = tuple(slice(start, start + side) for start in starts)
        planes, mask = case.probabilities[crop], None if scene.mask is None else scene.mask[crop]
        if rng.random() < 1 / 5:
            planes = np.eye(planes.shape[-1], dtype=np.float32)[planes.argmax(-1)]
        part = scene._replace(image=scene.image[crop], truth=scene.truth[crop], mask=mask)
        yield case._replace(scene=part, probabilities=planes)


def tried(case: Case) -> Iterator[tuple[dict[str, float], np.ndarray]]:
    """Without the image and with it: the cues, and what each strength loses to the best."""
    truth = case.scene.truth
    if np.count_nonzero(np.bincount(truth.ravel())[1:] > 20) < 2:
        return
    for image in (None, case.scene.image):
        request, sample, evidence = prepared(case.probabilities, image, mask=case.scene.mask)
        if not sample.boundary.any():
            return
        losses = []
        for strength in LADDER:
            smoothing = Smoothing.with_strength(sample, request.neighbourhood, strength)
            labels = case.classes[smoothing.labels(evidence)]
            errors = np.mean((labels != truth)[truth > 0])
            # The logarithm makes a few errors count where there could have been none.
            losses.append(1 - mean_iou(labels, truth) + 0.04 * np.log(errors + 5e-4))
        # To make things worse counts twice.
        harms = np.maximum(np.subtract(losses, losses[0]), 0)
        yield sample.cues(), np.subtract(losses, min(losses)) + harms


def fitted_strength(cues: list[dict[str, float]], regrets: np.ndarray) -> list[Network]:
    """Each is fitted to lose least when its choice among the strengths is a little blurred."""
    values, rungs = np.float32([[*each.values()] for each in cues]).T, np.arange(len(LADDER))

    def batches(rng: np.random.Generator) -> tuple[np.ndarray, Callable]:
        rows, blur = rng.integers(len(regrets), size=256), rng.choice([0.5, 0.5, 0.8, 1.5])

        def slope(scores: np.ndarray) -> np.ndarray:
            gaps = rungs - (scores.T + MIDDLE_RUNG)
            chances = softmax(-0.5 * (gaps / blur) ** 2, 1)
            excess = regrets[rows] - (chances * regrets[rows]).sum(1, keepdims=True)
            return (chances * excess * gaps).sum(1)[None] / blur**2 / len(rows)

        return values[:, rows], slope

    networks = [
        trained(batches, [10, 1], 4000, names=[*cues[0]], skip=True, penalty=DECAY, seed=seed)
        for seed in range(5)
    ]
    for network in networks:
        network.layers[-1][0, -1] += MIDDLE_RUNG
    return networks


def strength_cases(data: Path, generated: int) -> Iterator[Case]:
    rng = np.random.default_rng(0)
    for case in refine_cases.cases(data, "design"):
        yield from pieces(case, 1 if case.scene.name == "nuclei" else 3, rng)
    for case in refine_cases.stroke_cases(data, "design"):
        yield from pieces(case, 8, rng)
    for _ in range(generated):
        yield refine_cases.random_case(rng)
        yield refine_cases.random_grey_case(rng)
    rng = np.random.default_rng(1)
    for _ in range(generated * 3 // 5):
        yield refine_cases.random_drawing_case(rng)


@app.command()
def strength(data: Path = Path("../shared/data"), generated: int = 375) -> None:
    rows = [row for case in strength_cases(data, generated) for row in tried(case)]
    cues, regrets = zip(*rows, strict=True)
    write("jobs/refine/strength", fitted_strength(list(cues), np.array(regrets)))


def network_scenes(
    data: Path, most: int, rng: np.random.Generator
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Images and their classes: photographs, and generated scenes, which have more thin parts."""
    for index, (_, rgb, truths) in enumerate(photographs(data, "train", most)):
        regions = truths[rng.integers(len(truths))]
        areas = np.bincount(regions.ravel())
        dealt = rng.integers(rng.choice([2, 3, 4, 5]), size=len(areas))
        if rng.random() < 0.5:  # One thing and its background: a region away from the frame.
            frame = np.r_[regions[[0, -1]].flat, regions[:, [0, -1]].flat]
            framed = np.bincount(frame, None, len(areas))
            dealt = np.arange(len(areas)) == np.argmax(areas / (300 + framed))
        yield rgb, dealt[regions]
        if index % 3 == 0:
            shape = (224, 224)
            fields = [smooth_noise(shape, size, rng) for size in [rng.uniform(7, 20)] * 3]
            truth = np.argmax(fields[: rng.integers(2, 4)], 0)
            winding = smooth_noise(shape, 24, rng)
            near = abs(winding) < rng.uniform(1, 4) * np.hypot(*np.gradient(winding))
            truth[near & (smooth_noise(shape, 16, rng) > -0.5)] = rng.integers(3)
            colours = rng.uniform(40, 215, (3, 3))[truth]
            for width, deviation in ((0, rng.uniform(2, 15)), (4, rng.uniform(0, 12))):
                colours += deviation * np.dstack(
                    [smooth_noise(shape, width, rng) for _ in range(3)]
                )
            yield colours, truth


def network_cases(data: Path, most: int) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
    """Probabilities, image and truth: networks of many strides, confidences and ways to err."""
    rng = np.random.default_rng(0)
    for rgb, classes in network_scenes(data, most, rng):
        truth = np.unique(classes, return_inverse=True)[1] + 1
        if truth.max() == 1:
            continue
        shares = shares_in_cells(truth, rng.choice([4, 8, 16, 16, 16, 32, 32, 32]))
        if rng.random() < 0.2:
            shares = ndimage.gaussian_filter(shares, (0.6, 0.6, 0))
        if rng.random() < 0.2:
            shares = ndimage.shift(shares, (*rng.normal(0, 0.2, 2), 0), order=1, mode="nearest")
        noise = rng.normal(0, rng.choice([0, 0, 0.1, 0.2, 0.3, 0.4, 0.4, 0.5]), shares.shape)
        logits = rng.uniform(2.5, 7) * (shares + noise) if noise.any() else np.log(shares + 1e-9)
        encoding = rng.choice(["cells", "enlarged", "enlarged", "logits"][: 3 + noise.any()])
        if encoding == "logits":
            logits = resized(logits, truth.shape, Image.BILINEAR)
        planes = softmax(logits, -1)
        if encoding == "enlarged":
            planes = resized(planes, truth.shape, Image.BILINEAR)
        if rng.random() < 0.08:
            planes = np.eye(truth.max())[planes.argmax(-1)]
        image = rgb.mean(-1, keepdims=True) if rng.random() < 0.15 else rgb
        yield planes, image + rng.normal(0, 20 * (rng.random() < 0.15), image.shape), truth - 1


def example(
    cues: Iterable[np.ndarray], truth: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Cues `(F, K, n)` and labels. Small classes count for more, as in a mean over classes."""
    chances = np.bincount(truth.ravel())[truth.ravel()] ** -0.5
    at = np.unravel_index(rng.choice(truth.size, 3000, p=chances / chances.sum()), truth.shape)
    return np.array(np.broadcast_arrays(*(cue[:, *at] for cue in cues))), truth[at]


def fitted_round(names: list[str], units: int, examples: list[tuple[np.ndarray, ...]]) -> Network:
    """One function scores every class, and a softmax of the scores is to give the true one."""
    counts, pools = [cues.shape[1] for cues, _ in examples], {}
    for count in set(counts):
        cues, labels = zip(*(each for each in examples if each[0].shape[1] == count), strict=True)
        pools[count] = np.concatenate(cues, -1).T.copy(), np.concatenate(labels)

    def batches(rng: np.random.Generator) -> tuple[np.ndarray, Callable]:
        cues, labels = pools[count := counts[rng.integers(len(counts))]]
        drawn = rng.integers(len(labels), size=512)
        true = labels[drawn] == np.arange(count)[:, None]

        def slope(scores: np.ndarray) -> np.ndarray:
            return (softmax(scores.reshape(count, -1), 0) - true).reshape(1, -1) / len(drawn)

        return cues[drawn].T.reshape(len(names), -1), slope

    widths, steps = ([units, 1], 6000) if units else ([1], 1000)
    return trained(batches, widths, steps, names=names, skip=units > 0, penalty=1e-4)


@app.command()
def sharpening(data: Path = Path("../shared/data"), most: int = 200, early_rounds: int = 2) -> None:
    cases, networks, rng = [], [], np.random.default_rng(0)
    for planes, image, truth in network_cases(data, most):
        request, sample, evidence = prepared(planes, image)
        if coarseness := coarseness_of(sample, request):
            settings = Sharpening.of(sample, coarseness, (0, 1))
            rounds = Rounds(settings, evidence, np.zeros(2, int), np.ones(planes.shape[-1], bool))
            places = np.rint(on_lattice(np.indices(truth.shape), settings.steps)).astype(int)
            cases.append((rounds, np.uint8(truth), truth[*places]))
    for _ in range(early_rounds):
        examples = []
        for rounds, _, truth in cases:
            examples.append(example((cues := rounds.lattice_cues()).values(), truth, rng))
        networks.append(fitted_round([*cues], UNITS, examples))
        for rounds, _, _ in cases:
            rounds.advance(networks[-1])
    examples = [
        example((rounds.pixel_logits({name: 1}) for name in PIXEL_CUES), truth, rng)
        for rounds, truth, _ in cases
    ]
    write("jobs/refine/sharpening", [*networks, fitted_round(PIXEL_CUES, 0, examples)])


if __name__ == "__main__":
    app()
