"""Seeded training images that imitate instruments, from microscopes to satellites and scanners."""

import io
import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from benchmarks.generated import Case, Rng, Shape, between, shading, smooth_noise, with_artefacts

Shot = tuple[np.ndarray, np.ndarray]  # An image, and its labels from 0, with -1 for padding.
_COUNTS = [2, 2, 3, 3, 3, 4, 4, 5] * 4 + [6, 7, 8, 9, 10]


def _axes(grid: Shape) -> list[np.ndarray]:
    return list(np.meshgrid(*(np.linspace(-1, 1, n) for n in grid), indexing="ij", sparse=True))


def _blur(image: np.ndarray, ndim: int, most: float, rng: Rng) -> np.ndarray:
    return ndimage.gaussian_filter(image.astype("f"), rng.uniform(0, most), axes=range(ndim))


def _balls(grid: Shape, radius: float, cover: float, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Up to 40 sheared balls: a number for each, and a reach that is 1 at the rim."""
    ids, reach, ndim = np.zeros(grid, int), np.full(grid, 9, "f"), len(grid)
    for number in range(int(np.clip(cover * np.prod(grid) / (1.7 * radius) ** ndim, 1, 40))):
        radii = radius * rng.uniform(0.7, 1.3) * rng.uniform(0.8, 1.25, ndim)
        ends = list(zip(rng.random(ndim) * grid, radii, grid, strict=True))
        box = tuple(slice(max(int(c - 2 * r), 0), min(int(c + 2 * r) + 1, n)) for c, r, n in ends)
        at = [(x - c) / r for x, (c, r, _) in zip(np.ogrid[box], ends, strict=True)]
        here = np.sqrt(sum(x * x for x in at) + rng.uniform(-0.8, 0.8) * at[0] * at[1])
        ids[box][here < reach[box]], reach[box] = number + 1, np.minimum(here, reach[box])
    return ids, reach


def _fields(grid: Shape, k: int, cut: float, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Classes of slanted plots and lakes, and a draw a plot. `cut` is the chance of no-data."""
    (y, x), turns, n = _axes(grid), rng.uniform(0, np.pi, 2), int(between(rng, 3 + k / 2, 16))
    land, swath = np.multiply.outer(np.exp(1j * turns), x + 1j * y + rng.normal(0, 0.3))
    row = np.digitize(land.real, np.sort(rng.uniform(-1.2, 1.2, n - 1)))
    plot = row * n + np.digitize(land.imag + rng.normal(0, 0.2, n)[row], np.linspace(-1, 1, n - 1))
    labels = rng.choice(k, n * n, p=rng.dirichlet(np.full(k, 3)))[plot]
    for label in range(rng.integers(min(k, 4))):
        labels[smooth_noise(grid, between(rng, 3, 16), rng) > rng.uniform(0.3, 1.6)] = label
    off = (abs(swath.real) > rng.uniform(0.5, 1.1)) | (abs(swath.imag) > rng.uniform(0.6, 1.6))
    return np.where(off & (rng.random() < cut), -1, labels), rng.normal(size=n * n)[plot]


def _photograph(rgb: np.ndarray, rng: Rng) -> np.ndarray:
    """Eight bits, sometimes grey, and often compressed."""
    picture, file = Image.fromarray(rgb.clip(0, 255).round().astype(np.uint8)), io.BytesIO()
    picture.save(file, "JPEG", quality=int(rng.integers(25, 96)))
    picture = Image.open(file) if rng.random() < 0.45 else picture
    return np.array(picture.convert("L") if rng.random() < 0.35 else picture, "f")


def _fluorescence(grid: Shape, rng: Rng) -> Shot:
    radius = between(rng, 3, max(min(grid) / 5, 5))
    ids, reach = _balls(grid, radius, between(rng, 0.03, 0.9), rng)
    labels = np.digitize(reach, [1, rng.uniform(0.35, 0.65) * (radius > 5 and rng.random() < 0.6)])
    if rng.random() < 0.3:
        labels[(labels > 0) & (smooth_noise(grid, between(rng, 1, 2), rng) > 1.5)] = 3
    own = rng.lognormal(0, rng.uniform(0.03, 0.3), 41)[ids]
    own *= np.exp(rng.uniform(0, 0.2) * smooth_noise(grid, between(rng, 1, 4), rng))
    levels = np.r_[0, np.cumprod([1, *rng.uniform(2, 4, 2)])][:, None]
    dyes = rng.uniform(0.02, 1, (4, rng.integers(2, 5))) ** 2 if rng.random() < 0.2 else 1
    light = _blur((levels * dyes)[labels] * own[..., None], len(grid), min(radius / 4, 1.8), rng)
    haze = between(rng, 0.01, 1.5) * (1 + rng.uniform(0, 0.4) * shading(grid, rng))
    counts = rng.poisson((light + haze[..., None]) * between(rng, 3, 400))
    image = counts + rng.choice([0, 1, 1]) * rng.normal(0, between(rng, 0.5, 5), counts.shape)
    image = (image * between(rng, 0.5, 8) + rng.choice([0, 0, 100, 500])).round().clip(0)
    if rng.random() < 0.25:
        image = image.clip(max=np.quantile(image[labels == labels.max()], rng.uniform(0.1, 0.9)))
    ground = np.quantile(image[labels == labels.min()], rng.uniform(0.5, 1))
    return (image - ground).clip(0) if rng.random() < 0.15 else image, labels


def _brightfield(grid: Shape, rng: Rng) -> Shot:
    labels = 1 * (smooth_noise(grid, between(rng, 4, 25), rng) > rng.uniform(-2.5, 0.6))
    for label in range(2, rng.integers(2, 5)):
        cells = _balls(grid, between(rng, 2.5, 9), between(rng, 0.05, 0.4), rng)[1] < 1
        labels[cells & (labels > 0)] = label
    stains = rng.lognormal(0, 0.4, (4, 3)) * [[0, 0, 0], [1, 6, 2], [11, 14, 5], [4, 11, 16]] / 10
    depth = np.exp(rng.uniform(0.05, 0.3) * smooth_noise(grid, between(rng, 0.8, 5), rng))
    lamp = rng.uniform(190, 275) * (1 + rng.uniform(0, 0.08) * shading(grid, rng))
    image = _blur(np.exp(-stains[labels] * depth[..., None]), 2, 1.3, rng) * lamp[..., None]
    return _photograph(image + rng.normal(0, between(rng, 1, 9), image.shape), rng), labels


def _micro_ct(grid: Shape, rng: Rng) -> Shot:
    size, radius = between(rng, 1.5, max(min(grid) / 14, 3)), np.hypot(*_axes(grid)[-2:])
    labels = 2 * (smooth_noise(grid, size, rng) > rng.uniform(-2, 0.3))
    if rng.random() < 0.35:
        labels = 2 * (rng.integers(2) ^ (_balls(grid, 3 * size, between(rng, 0.1, 2), rng)[1] < 1))
    for label, least in rng.permutation([(1, 1), (3, 1), (4, 2)])[: rng.integers(4)]:
        labels[smooth_noise(grid, size, rng) > least + rng.uniform(-0.4, 0.7)] = label
    labels *= radius < rng.choice([9, 9, 9, rng.uniform(0.65, 0.95)])  # Air around the core.
    levels = np.array([0, rng.uniform(0.35, 0.7), 1, rng.uniform(1.25, 1.7), between(rng, 2.1, 7)])
    cupping = 1 + rng.choice([0, rng.uniform(0, 0.2)]) * radius**2
    image = _blur(levels[labels], len(grid), min(size / 2, 1.7), rng) * cupping
    rings = rng.normal(0, rng.choice([0, rng.uniform(0, 0.06)]), 2 * max(grid))
    image += rings[(radius * grid[-1] / 2).astype(int)] + rng.uniform(0, 1.2)
    image += between(rng, 0.02, 0.3) * smooth_noise(grid, rng.uniform(0, 1.2), rng)
    image = (image * 90).clip(0, 255) if rng.random() < 0.5 else (image * 9000).clip(0, 65535)
    return image.round(), np.where(radius > rng.choice([9, rng.uniform(0.9, 1.05)]), -1, labels)


def _body(grid: Shape, rng: Rng) -> np.ndarray:
    """A slightly crooked ellipse, as a reach that is 0 in the middle and 1 at the skin."""
    squares = (((x - rng.normal(0, 0.05)) / rng.uniform(0.6, 0.98)) ** 2 for x in _axes(grid))
    return np.sqrt(sum(squares)) + rng.uniform(0, 0.04) * smooth_noise(grid, max(grid) / 10, rng)


def _clinical_ct(grid: Shape, rng: Rng) -> Shot:
    reach, skin = _body(grid, rng), rng.uniform(0.68, 0.9)
    labels = np.where(reach < skin, 2, (reach < 1) * rng.choice([1, 1, 2, 3]))
    for label, size in rng.permutation([(0, 6), (4, 8), (3, 18), (3, 12)])[: rng.integers(4)]:
        organs = _balls(grid, max(max(grid) / size, 2), rng.uniform(0.05, 0.3), rng)[1] < 1
        labels[organs & (reach < 0.9 * skin)] = label
    units = np.array([-1000, -100, 45, rng.uniform(450, 1400), rng.uniform(140, 250)])[labels]
    units += (labels == 3) * rng.uniform(0, 130) * smooth_noise(grid, 2, rng)
    noise = between(rng, 5, 60) * smooth_noise(grid, rng.uniform(0, 1), rng)
    image = (_blur(units, len(grid), 1, rng) + noise).round().clip(rng.choice([-1024, -1000]))
    if rng.random() < 0.25:  # Exported through a window, which makes the air a constant.
        return ((image + 200) / rng.uniform(1.6, 5)).clip(0, 255).round(), labels
    return image, np.where(np.hypot(*_axes(grid)[-2:]) > rng.choice([1, 1, 9]), -1, labels)


def _mr(grid: Shape, rng: Rng) -> Shot:
    reach, k, size = _body(grid, rng), rng.choice([2, 3, 3, 3, 4]), max(max(grid) / 40, 1.5)
    folds = reach + rng.uniform(0, 0.2) * smooth_noise(grid, size * rng.uniform(1, 2), rng)
    labels = 1 + np.digitize(folds, [rng.uniform(0.85, 0.98), rng.uniform(0.55, 0.75)][: k - 1])
    labels[(reach < 0.7) & (smooth_noise(grid, size, rng) > rng.uniform(1.2, 2.2))] = k
    labels = np.where(reach < rng.uniform(0, 0.3), 1, labels) * (reach < 1)
    tissues = np.cumsum(rng.uniform(1, 2.2, k)) + rng.uniform(0, 2)
    weightings = rng.permutation([tissues, tissues[::-1], rng.permutation(tissues)])
    levels = np.pad(weightings[: rng.choice([1] * 7 + [2, 3])].T, [(1, 0), (0, 0)])
    thickness = rng.integers(1, 4) if len(grid) == 3 else 1
    image = ndimage.uniform_filter1d(_blur(levels[labels], len(grid), 0.9, rng), thickness, axis=0)
    image *= 1 + rng.uniform(0, 0.2) * shading(grid, rng)[..., None]
    real, imaginary = between(rng, 0.05, 0.6) * rng.standard_normal((2, *image.shape), "f")
    stripped = rng.random() < 0.6
    return (np.hypot(image + real, imaginary) * between(rng, 15, 500)).round(), labels - stripped


def _radiograph(grid: Shape, rng: Rng) -> Shot:
    (y, x), depth, labels = _axes(grid), np.zeros(grid), np.zeros(grid, int)
    limb = abs(x + rng.normal(0, 0.3) * y + rng.normal(0, 0.1)) / rng.uniform(0.4, 0.85)
    parts = [limb, abs(limb - rng.uniform(0, 0.4)) / 0.22, _balls(grid, 6, 0.01, rng)[1]]
    for label, reach in enumerate(parts[: rng.integers(1, 4)], 1):
        depth += label * rng.uniform(0.3, 0.7) * (1 - reach**2).clip(0) ** rng.uniform(0.1, 0.5)
        labels[reach < 1] = label
    beam = between(rng, 60, 5000) * (1 + rng.uniform(0, 0.15) * shading(grid, rng))
    counts = rng.poisson(beam * (_blur(np.exp(-depth), 2, 1.5, rng) + 0.03)) + 1.0
    counts = counts.clip(max=beam.mean() * rng.choice([0.85, 9]))
    labels[np.maximum(abs(x), abs(y)) > rng.uniform(0.7, 1.8)] = -1
    return np.log(counts.max() / counts) if rng.random() < 0.6 else counts, labels


def _radar(grid: Shape, rng: Rng) -> Shot:
    k, looks = min(rng.choice(_COUNTS), 5), round(between(rng, 1, 16))
    labels, own = _fields(grid, k, 0.4, rng)
    decibels = np.cumsum(rng.uniform(3, 8, (k, rng.choice([1] * 7 + [2, 3]))), axis=0) - 25
    power = 10 ** ((decibels[labels] + rng.uniform(0, 0.7) * own[..., None]) / 10)
    power = _blur(power * rng.gamma(looks, 1 / looks, power.shape), 2, 0.7, rng) + 1e-9
    return [power, (1000 * np.sqrt(power)).round(), 10 * np.log10(power)][rng.integers(3)], labels


def _satellite(grid: Shape, rng: Rng) -> Shot:
    k, n_bands = rng.choice(_COUNTS), int(between(rng, 3, 13))
    labels, own = _fields(grid, k, 0.45, rng)
    bends = np.cumsum(rng.normal(0, between(rng, 0.1, 0.5), (k, n_bands)), axis=1)
    spectra = (1000 * np.exp(bends + rng.normal(0, 0.4, (k, 1)))).astype("f")
    light = rng.uniform(0, 0.08) * own + rng.uniform(0, 0.12) * smooth_noise(grid, 3, rng)
    vigour = smooth_noise(grid, between(rng, 1, 8), rng)[..., None]
    image = spectra[labels] * (1 + vigour * rng.normal(0, 0.05, (k, n_bands)).astype("f")[labels])
    image = _blur(image * np.exp(light, dtype="f")[..., None], 2, 0.9, rng)
    return (image + between(rng, 8, 250) * rng.standard_normal(image.shape, "f")).clip(1), labels


def _objects(grid: Shape, rng: Rng) -> Shot:
    """A colour photograph of round, shaded things."""
    k = rng.choice(_COUNTS)
    ids, reach = _balls(grid, max(grid) * between(rng, 0.05, 0.4 / k**0.5), rng.random(), rng)
    labels = np.where(reach < 1, ids % (k - 1) + 1, 0)
    light = 1 - rng.random() * reach**2 * (reach < 1) / 3 + rng.random() * shading(grid, rng) / 7
    light += between(rng, 0.005, 0.1) * smooth_noise(grid, between(rng, 0.7, 5), rng)
    image = rng.normal(rng.uniform(15, 250, (k, 3))[labels] * light[..., None], between(rng, 1, 20))
    image[(labels == 0) & (rng.random() < 0.25)] = rng.choice([255, 255, 0])  # Cut out.
    return _photograph(_blur(image, 2, 1.2, rng), rng), labels


def _document(grid: Shape, rng: Rng) -> Shot:
    """Writing, a drawing or a map, either spotless or scanned."""
    k, kind = rng.choice([2, 2, 2, 3, 3, 4, 5]), rng.choice(["text"] * 4 + ["lines"] * 3 + ["map"])
    page, size = Image.new("P", grid[::-1]), int(between(rng, 10, 36))
    pen, font, letters = ImageDraw.Draw(page), ImageFont.load_default(size), string.ascii_letters
    for line in range(rng.integers(k, 9)):
        ink, points = int(line % (k - 1) + 1), (rng.random((4, 2)) * grid[::-1]).ravel().tolist()
        if kind == "text":
            pen.text((3, 1.2 * size * line), "".join(rng.choice([*letters, *"  "], 24)), ink, font)
        else:
            pen.polygon(points, ink if rng.random() < 0.4 else None, ink, int(rng.integers(1, 4)))
    labels = _fields(grid, k + 2, 0, rng)[0] if kind == "map" else np.array(page, int)
    inks = np.vstack([[255] * 3, [rng.choice([0, 50])] * 3, rng.uniform(0, 240, (k, 3))])
    image = _blur(inks[labels], 2, rng.choice([0, 0.9]), rng)
    if rng.random() < 0.5:  # Scanned.
        lamp = rng.uniform(0.7, 1.05) + rng.uniform(0, 0.15) * shading(grid, rng)
        image = image * lamp[..., None] + rng.normal(0, between(rng, 1, 18), (*grid, 1))
    return _photograph(255 - image if rng.random() < 0.12 else image, rng), labels


def _photons(grid: Shape, rng: Rng) -> Shot:
    """A few small sources on a ground that is nearly empty, or is the glow of the sky."""
    radius = between(rng, 1.3, 6)
    cover = min(between(rng, 1, 40) * (1.7 * radius) ** len(grid) / np.prod(grid), 0.1)
    (ids, reach), grades = _balls(grid, radius, cover, rng), rng.random(41) < rng.uniform(-1, 0.5)
    own = (rng.uniform(4, 8) ** grades * rng.lognormal(0, rng.uniform(0, 0.25), 41))[ids]
    light = between(rng, 4, 60) * own * 0.5 ** (np.minimum(reach, 3) ** rng.choice([2.5, 4, 30]))
    sky = between(rng, 0.003, 2) if rng.random() < 0.65 else between(rng, 5, 1000)
    return rng.poisson(sky + (1 + sky) ** 0.5 * light), (reach < 1) * (1 + grades[ids])


def _test_card(labels: np.ndarray, rng: Rng) -> Shot:
    """Flat classes, with anything from no noise to noise of twice the contrast."""
    levels = np.cumsum(rng.uniform(1, rng.choice([1, 2, 4]), labels.max() + 1))
    levels = (rng.permutation(levels) if rng.random() < 0.5 else levels) - levels[0]
    sd = rng.choice([0, between(rng, 0.02, 0.5), rng.uniform(0.2, 1), between(rng, 0.4, 2)])
    noise = rng.uniform(-1.7, 1.7, labels.shape) if rng.random() < 0.25 else rng.normal(0 * labels)
    image = _blur(levels[labels], labels.ndim, rng.choice([0, 0, 1.5]), rng) + sd * noise
    return image.clip(0, levels.max()) if rng.random() < 0.2 else image, labels


def _periodic(grid: Shape, rng: Rng) -> Shot:
    """A checkerboard, a lattice of dots, a grating or concentric rings."""
    k, period = rng.choice([2, 2, 2, 3, 4]), between(rng, 3, min(60, max(grid) / 1.5))
    *deep, y, x = np.indices(grid) / (round(period) if rng.random() < 0.6 else period) + 1e-6
    turn, duty = rng.choice([0, rng.uniform(0, np.pi)]), rng.choice([1, between(rng, 0.4, 2.5)])
    x, y = x * np.cos(turn) + y * np.sin(turn), y * np.cos(turn) - x * np.sin(turn)
    squares = sum(np.floor(2 * axis) for axis in [*deep, y, x]) % k
    dots = sum((axis % 1 - 0.5) ** 2 for axis in [*deep, y, x]) < rng.uniform(0.15, 0.45) ** 2
    along = [x, y, np.hypot(x - x.mean(), y - y.mean())][rng.integers(3)]
    waves = ((along % 1) ** duty * k).clip(max=k - 1)
    labels = [squares, dots * (1 + np.floor(x) % (k - 1)), waves, waves][rng.integers(4)]
    return _test_card(labels.astype(int), rng)


def _phantom(grid: Shape, rng: Rng) -> Shot:
    """Discs, squares or bars, apart or one inside another, or the image cut into equal parts."""
    k, labels = rng.choice([2, rng.choice(_COUNTS)]), np.zeros(grid, int)
    if rng.random() < 0.2:
        return _test_card(labels + (k * (_axes(grid)[rng.integers(2)] + 1) / 2.01).astype(int), rng)
    power, length = [(2, 1), (2, 1), (40, 1), (40, 6)][rng.integers(4)]
    apart, size = length > 1 or rng.random() < 0.5, between(rng, 0.3, 0.9)
    for shape in range(k - 1 + apart * rng.integers(4)):
        first, *rest = (abs(x - apart * rng.uniform(-0.7, 0.7)) for x in _axes(grid))
        radius = size * (0.45 / length**0.6 if apart else 1 - shape / (k - 1))
        labels[sum(x**power for x in [first / length, *rest]) < radius**power] = shape % (k - 1) + 1
    return _test_card(labels, rng)


_VOLUMES = {_fluorescence: 12, _micro_ct: 12, _clinical_ct: 7, _mr: 10, _photons: 6, _phantom: 10}
_VOLUMES[_periodic] = 6
_PICTURES = {_brightfield: 6, _radiograph: 3, _radar: 7, _satellite: 7, _objects: 6, _document: 8}
_FILLS = {_clinical_ct: [-2000, -3024], _radar: [0, 0, -9999], _satellite: [0, 0, 0, -9999, 65535]}


def _visible(image: np.ndarray, truth: np.ndarray) -> bool:
    """Whether the classes differ in value, and the nearest mean finds each, smoothed if need be."""
    labels, best, k = truth[truth > 0] - 1, 0, int(truth.max())
    if not 2 <= k <= 10 or (sizes := np.bincount(labels)).min() < 12:
        return False
    for width in (1, 3, 7):
        values = ndimage.uniform_filter(image, [width] * truth.ndim + [1])[truth > 0]
        means = np.array([np.bincount(labels, band) for band in values.T]) / sizes
        spread = np.sqrt(np.bincount(labels, ((values - means.T[labels]) ** 2).mean(1)) / sizes)
        gaps = np.linalg.norm(means[:, None] - means[..., None], axis=0)
        if ((gaps <= 0.22 * np.add.outer(spread, spread)) > np.eye(k)).any():
            return False
        found = (values @ means - (means**2).sum(axis=0) / 2).argmax(axis=1)
        dice = 2 * np.bincount(labels, found == labels) / (sizes + np.bincount(found, minlength=k))
        if (best := np.maximum(best, dice)).min() > 0.6:
            return True
    return False


def _add_rare_class(image: np.ndarray, truth: np.ndarray, rng: Rng) -> None:
    """Paints one spot of at most 300 pixels, beyond the other classes or between them."""
    known, values = np.argwhere(truth > 0), image[truth > 0]
    distances = np.linalg.norm(known - rng.choice(known), axis=1)
    spot = tuple(known[distances.argsort()[: int(min(between(rng, 20, 300), len(known) / 12))]].T)
    usual = image[truth == np.bincount(truth[truth > 0]).argmax()]
    place = rng.choice([between(rng, 1.1, 3), between(rng, 1.1, 3), -0.3, rng.uniform(0.3, 0.7)])
    level = values.min(axis=0) + place * np.ptp(values, axis=0) - usual.mean(axis=0)
    image[spot], truth[spot] = level + rng.choice(usual, len(spot[0])), truth.max() + 1


def _attempt(instrument, rng: Rng) -> Case | None:
    """One image from this instrument, or None if its classes could not be told apart."""
    traits = [instrument.__name__[1:]]

    def sometimes(trait: str, chance: float) -> bool:
        traits.extend([trait] * (happens := rng.random() < chance))
        return happens

    sides, zoom = between(rng, 72, 195) * rng.uniform(0.88, 1.12, 2), 1
    if instrument in _VOLUMES and sometimes("3-D", 0.25):
        sides = rng.uniform(20, 45, 3)
    elif sometimes("tiny", 0.07):
        sides = rng.uniform(12, 41, 2)
    elif sometimes("strip", 0.04):
        sides = rng.permutation([between(rng, 5, 24), between(rng, 100, 500)])
    elif sometimes("enlarged", 0.09):
        zoom = rng.choice([2, 2, 3, 4, rng.uniform(1.3, 4)])
    image, labels = instrument(tuple(int(n / zoom) for n in sides), rng)
    image, truth = image.astype("f").reshape(*labels.shape, -1), labels + 1
    if truth.any() and sometimes("rare class", 0.09):
        _add_rare_class(image, truth, rng)
    if sometimes("quantised", 0.07):
        image = (image / (np.ptp(image) or 1) * between(rng, 5, 32)).round()
    if sometimes("striped", 0.05):
        image += rng.normal(0, between(rng, 0.03, 0.25) * image.std(), (truth.shape[-1], 1))
    truth = np.r_[0, np.cumsum(np.bincount(truth.ravel())[1:] > 0)][truth].astype(np.uint8)
    if not _visible(image, truth):
        return None
    if sometimes("salt and pepper", 0.06):  # Too little of it to drown the smallest class.
        share = min(between(rng, 0.005, 0.2), np.bincount(truth.ravel())[1:].min() / truth.size / 2)
        hit = rng.random(truth.shape) < share
        image[hit] = rng.choice([image.min(), image.max()], (hit.sum(), 1))
    elif min(truth.shape) > 30 and sometimes("dead lines", 0.05):
        lines = np.moveaxis(image, rng.integers(-3, -1), 0)
        lines[rng.integers(len(lines), size=rng.integers(1, 4))] = image.min()
    elif sometimes("artefacts", 0.06):
        image = with_artefacts(image, truth.shape, rng)
    if zoom > 1:
        grow = {"mode": "nearest", "grid_mode": True, "order": rng.choice([0, 0, 1, 1, 3])}
        image = np.dstack([ndimage.zoom(band.T, zoom, **grow) for band in image.T])
        truth = ndimage.zoom(truth, zoom, **grow | {"order": 0})
    image[truth == 0] = fill = float(rng.choice(_FILLS.get(instrument, [0])))
    filled = np.bincount(truth.ravel(), (image == fill).all(axis=-1).ravel())
    if filled[0] and (filled > 0.25 * np.bincount(truth.ravel()))[1:].any():
        return None  # A class that is clipped to the padding's value cannot be told from it.
    image = (image[..., 0] if image.shape[-1] == 1 else image).astype(np.float32)
    padding = None if truth.all() else fill
    return Case(image, truth, int(truth.max()), None, padding, traits + ["padded"] * (0 in truth))


def scene(seed: int) -> Case:
    """The image of this seed. Each class has 12 pixels or more, and values of its own."""
    rng, odds = np.random.default_rng([seed, 1]), _VOLUMES | _PICTURES
    instrument = rng.choice([name for name, weight in odds.items() for _ in range(weight)])
    # Most attempts succeed, so the limit is met only if an instrument breaks.
    return next(filter(None, (_attempt(instrument, rng) for _ in range(200))))
