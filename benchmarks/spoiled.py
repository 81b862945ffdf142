"""The real sets, cropped, flipped, masked and spoiled in seeded ways."""

from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from benchmarks import generated
from benchmarks.generated import Case, Rng, between
from mrfseg.io import read

SOURCES = ("nuclei", "sandstone", "ibsr", "brainweb", "nuclei", "sandstone", "ibsr", "tissues")
_FITTED_ON = {"sandstone": ("0000", "0400"), "ibsr": ("ibsr04", "ibsr06", "ibsr18")}


@cache
def volume(data: Path, name: str) -> np.ndarray:
    return read(data / f"{name}.nii.gz").data


@cache
def originals(data: Path, source: str) -> dict[str, Case]:
    """The images of one source, by name. Brains are cut down to the box that holds them."""
    if source == "nuclei":
        return {path.stem: _nuclei(path) for path in sorted((data / "nuclei/images").iterdir())}
    if source == "sandstone":
        paths = sorted((data / "sandstone/images").iterdir())
        return {path.stem: _sandstone(path) for path in paths}
    if source == "ibsr":
        names = sorted(path.name[:6] for path in (data / "brains").glob("ibsr*_labels.nii.gz"))
        return {name: _brain(data, f"brains/{name}", f"brains/{name}_labels") for name in names}
    return {
        "brainweb": _brain(data, "brainweb/t1", "brainweb/labels"),
        "mni152": _brain(data, "brains/mni152", "brains/mni152_fast"),
    }


def is_held_out(data: Path, source: str, name: str) -> bool:
    """Whether the judge is fitted without this image. BrainWeb and MNI152 have no spare."""
    if source == "nuclei":
        return list(originals(data, source)).index(name) % 3 == 2
    return source in _FITTED_ON and name not in _FITTED_ON[source]


def _nuclei(path: Path) -> Case:
    image = np.array(Image.open(path))[..., :3]
    inside = np.array(Image.open(path.parent.parent / "instances" / path.name)) > 0
    bright = inside if image[inside].mean() > image[~inside].mean() else ~inside
    return Case(image if np.ptp(image, axis=-1).any() else image[..., 0], bright + np.uint8(1), 2)


def _sandstone(path: Path) -> Case:
    image = np.array(Image.open(path))
    truth = np.array(Image.open(path.parent.parent / "labels" / f"{path.stem}.png"))
    return Case(image, truth * (image > 0), 4, padding=0)


def _brain(data: Path, scan: str, labels: str) -> Case:
    image, truth = volume(data, scan), volume(data, labels).astype(np.uint8)
    box = ndimage.find_objects(np.minimum(truth, 1))[0]
    image, truth = image[box], truth[box]
    return Case(image, truth * (image > 0), 3, truth > 0, padding=0)


def _tissues(data: Path, rng: Rng) -> Case:
    """BrainWeb's anatomy under another scanner's contrast, blur and noise."""
    mask = volume(data, "brainweb/mask") > 0
    box = list(ndimage.find_objects(mask.astype(int))[0])
    box[2] = slice(first := rng.integers(20, 50), first + 20)
    shares = np.array([volume(data, f"brainweb/{n}")[tuple(box)] for n in ("csf", "gm", "wm")])
    mask, levels = mask[tuple(box)], [rng.uniform(5, 40), rng.uniform(58, 82), 100]
    if rng.random() < 0.7:
        shares = np.array([ndimage.zoom(share, 1.6, order=1) for share in shares])
        mask = ndimage.zoom(mask, 1.6, order=0)
    mask = mask & (shares[0] <= 255 * rng.uniform(0.7, 1.3))
    image = ndimage.gaussian_filter(np.tensordot(levels, shares / 255, 1), rng.uniform(0, 0.8))
    image *= 1 + rng.uniform(0, 0.04) * generated.smooth_noise(mask.shape, 12, rng)
    image += rng.uniform(1.5, 6) * generated.smooth_noise(mask.shape, rng.uniform(0, 0.9), rng)
    return Case(np.abs(image), (shares.argmax(axis=0) + 1).astype(np.uint8) * mask, 3, mask)


def _cropped(case: Case, sides: np.ndarray, fewest: int, rng: Rng) -> Case:
    """A crop that holds `fewest` pixels of each class. It grows until one does."""
    while True:
        sides = np.minimum(sides, case.truth.shape)
        corner = rng.integers(0, np.subtract(case.truth.shape, sides) + 1)
        box = tuple(map(slice, corner, corner + sides))
        if np.bincount(case.truth[box].ravel(), minlength=case.n_classes + 1)[1:].min() >= fewest:
            mask = None if case.mask is None else case.mask[box]
            return Case(case.image[box], case.truth[box], case.n_classes, mask, case.padding)
        sides = sides + (rng.random() < 0.3)


def sandstone_crop(data: Path, name: str, seed: int) -> Case:
    """An unspoiled square that holds 500 pixels of each phase."""
    rng = np.random.default_rng(seed)
    return _cropped(
        originals(data, "sandstone")[name], np.full(2, rng.integers(150, 400)), 500, rng
    )


def framed(data: Path, seed: int) -> Case:
    """A large part of a sandstone slice that the judge may be fitted on, with its padding."""
    rng = np.random.default_rng(seed)
    case = originals(data, "sandstone")[rng.choice(_FITTED_ON["sandstone"])]
    case = _cropped(case, rng.integers(500, 1300, 2), 500, rng)
    case.traits = ["sandstone"]
    return _spoilt(case, rng) if rng.random() < 0.5 else case


def stripped(data: Path, seed: int) -> Case:
    """A whole brain that the judge may be fitted on, among zeros, with no mask."""
    rng = np.random.default_rng(seed)
    cases = [originals(data, "ibsr")[name] for name in _FITTED_ON["ibsr"]]
    case = [*cases, *originals(data, "brainweb").values(), _tissues(data, rng)][rng.integers(6)]
    image = (case.image * case.mask).astype(np.float32) ** between(rng, 0.8, 1.25)
    if rng.random() < 0.4:  # Resampling after the stripping fades the edge.
        image = ndimage.gaussian_filter(image, 0.7, radius=1)
    margins = [rng.integers(0, n // 2, 2) for n in image.shape]
    truth = np.where(image > 0, case.truth.clip(1), 0).astype(np.uint8)
    return Case(np.pad(image, margins), np.pad(truth, margins), 3, None, 0, ["stripped"])


def spoiled(data: Path, seed: int, held_out: bool) -> Case:
    """The case of this seed, from the images that the judge was fitted on, or from the others."""
    rng, source = np.random.default_rng(seed), SOURCES[seed % len(SOURCES)]
    if source == "tissues":
        name, case = source, _tissues(data, rng)
    else:
        cases = originals(data, source)
        names = [name for name in cases if is_held_out(data, source, name) == held_out]
        case = cases[name := rng.choice(names or list(cases))]
        sides = (np.array(case.truth.shape) * rng.uniform(0.6, 1.3)).astype(int)
        if source == "sandstone":
            sides = np.full(2, int(between(rng, 160, 1100)))
        elif source != "nuclei" and rng.random() < 0.7:
            sides[rng.integers(3)] = rng.integers(8, 30)
        case = _cropped(case, sides, 500 if source == "sandstone" else 200, rng)
    case.traits = [source, str(name)]
    case = _spoilt(case, rng)
    flips = tuple(np.flatnonzero(rng.random(case.truth.ndim) < 0.5))
    case.image, case.truth = np.flip(case.image, flips), np.flip(case.truth, flips)
    case.mask = None if case.mask is None else np.flip(case.mask, flips)
    return case


def _spoilt(case: Case, rng: Rng) -> Case:
    grid, image = case.truth.shape, case.image.astype(np.float32)
    blank = (case.image == case.padding) if case.padding is not None else np.zeros(grid, bool)
    low, high = np.quantile(image[case.truth > 0], [0.01, 0.99])

    def sometimes(trait: str, chance: float) -> bool:
        case.traits.extend([trait] * (happens := rng.random() < chance))
        return happens

    if sometimes("shaded", 0.25):
        slope = generated.shading(grid, rng).reshape(grid + (1,) * (image.ndim - len(grid)))
        image *= 1 + rng.uniform(0.02, 0.1) * slope
    if sometimes("noisier", 0.2):
        image += (high - low) * rng.uniform(0.01, 0.06) * rng.standard_normal(image.shape, "f")
    if sometimes("curved", 0.15):
        image = high * (image.clip(0) / high) ** between(rng, 0.65, 1.5)
    if sometimes("artefacts", 0.25):
        image = generated.with_artefacts(image, grid, rng)
    elif case.traits[0] != "nuclei" and sometimes("vessels", 0.2):
        glow = generated.smooth_noise(grid, 1.5, rng) - rng.uniform(3, 3.7)
        image += glow.clip(0) * high * rng.uniform(1, 4)
    image[blank] = 0
    case.image = image.astype(np.float32)
    if case.mask is not None and sometimes("stripped", 0.3):
        margins = [(0, int(n * rng.choice([0, rng.random()]))) for n in grid]
        image, truth = np.pad(case.image * case.mask, margins), np.pad(case.truth, margins)
        return Case(image, truth, case.n_classes, None, 0, case.traits)
    elif case.traits[0] == "sandstone" and sometimes("masked", 0.4):
        rows, columns = np.ogrid[-1 : 1 : grid[0] * 1j, -1 : 1 : grid[1] * 1j]
        case.mask = ~blank & (np.hypot(rows, columns) < (0.8 if min(grid) > 900 else 1.3))
        case.truth = case.truth * case.mask
    elif case.traits[0] == "nuclei" and rng.random() < 0.15:
        return generated.padded(case, rng)
    return case
