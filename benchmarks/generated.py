"""Seeded images whose layout, balance, blur, noise, shading, padding and faults are all random."""

import string
from dataclasses import dataclass, field

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, spatial

Shape = tuple[int, ...]
Rng = np.random.Generator


@dataclass
class Case:
    """An image with its classes. In `truth`, 0 is padding or unknown."""

    image: np.ndarray
    """Shape `grid`, or `(*grid, C)`."""
    truth: np.ndarray
    n_classes: int
    mask: np.ndarray | None = None
    padding: float | None = None
    traits: list[str] = field(default_factory=list)

    @property
    def options(self) -> dict:
        """The keywords that `segment` needs."""
        return {
            "mask": self.mask,
            "channel_axis": -1 if self.image.ndim > self.truth.ndim else None,
        }


def between(rng: Rng, low: float, high: float) -> float:
    """A draw that is uniform in its logarithm."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def smooth_noise(shape: Shape, sigma: float, rng: Rng) -> np.ndarray:
    """Noise of deviation 1 and this width. Wide noise is drawn small and enlarged, for speed."""
    zoom = max(int(sigma / 2.5), 1)
    noise = rng.standard_normal([n // zoom + 2 for n in shape], np.float32)
    noise = ndimage.gaussian_filter(noise, sigma / zoom, mode="wrap")
    for axis, length in enumerate(shape):
        whole, part = np.divmod(np.arange(length), zoom)
        part = (part / zoom).astype("f").reshape(-1, *[1] * (len(shape) - axis - 1))
        noise = noise.take(whole, axis) * (1 - part) + noise.take(whole + 1, axis) * part
    return (noise - noise.mean()) / noise.std()


def shading(shape: Shape, rng: Rng) -> np.ndarray:
    """A ramp, a bowl or a slow wave, from -1 to 1."""
    axes = np.meshgrid(*(np.linspace(-1, 1, n) for n in shape), indexing="ij", sparse=True)
    ramp = sum(rng.normal() * axis for axis in axes)
    bowl = sum((axis - rng.normal(0, 0.2)) ** 2 for axis in axes)
    slope = [ramp, bowl, -bowl, np.sin(1.5 * ramp + rng.uniform(0, 6))][rng.integers(4)]
    return 2 * (slope - slope.min()) / np.ptp(slope) - 1


def _shares(k: int, rng: Rng) -> np.ndarray:
    shares = rng.dirichlet(np.full(k, rng.choice([1, 3, 20]))) + 0.01
    return shares / shares.sum()


def _bands(shape: Shape, k: int, size: float, rng: Rng) -> np.ndarray:
    heights = smooth_noise(shape, size * k**0.5, rng)
    return np.digitize(heights, np.quantile(heights, np.cumsum(_shares(k, rng))[:-1]))


def _blobs(shape: Shape, k: int, size: float, rng: Rng) -> np.ndarray:
    leads = 0.5 * np.log(_shares(k, rng))
    return np.argmax([smooth_noise(shape, size, rng) + lead for lead in leads], axis=0)


def _phases(shape: Shape, k: int, size: float, rng: Rng) -> np.ndarray:
    """Each class is laid over the earlier ones, with a size and a share of its own."""
    labels = np.zeros(shape, int)
    for label in range(1, k):
        heights = smooth_noise(shape, size * between(rng, 0.5, 1.5), rng)
        labels[heights > np.quantile(heights, 1 - between(rng, 0.01, 0.45))] = label
    return labels


def _grains(shape: Shape, k: int, size: float, rng: Rng) -> np.ndarray:
    count = int(np.clip(np.prod(shape) / (4 * size) ** len(shape), 2 * k, 300))
    tree = spatial.KDTree(rng.uniform(0, shape, (count, len(shape))))
    nearest = tree.query(np.indices(shape).reshape(len(shape), -1).T)[1]
    return np.r_[:k, rng.choice(k, count, p=_shares(k, rng))][nearest].reshape(shape)


def _objects(shape: Shape, k: int, size: float, rng: Rng) -> np.ndarray:
    """Balls or boxes on a background, side by side or one inside another."""
    labels, nested, power = np.zeros(shape, int), rng.random() < 0.3, rng.choice([2, 2, 2, 8])
    for label in range(1, 2 if nested else k):
        radius = min(size * between(rng, 0.8, 3) * (k / 2 if nested else 1) + 1, min(shape) / 3)
        most = np.clip(np.prod(shape) / (2 * radius) ** len(shape) / k, 1.5, 80)
        for _ in range(int(between(rng, 1, most + 1))):
            centre = rng.uniform(0.05, 0.95, len(shape)) * shape
            radii = radius * rng.uniform(0.75, 1.25, len(shape))
            ends = zip(centre - radii, centre + radii + 1, shape, strict=True)
            box = tuple(slice(max(int(low), 0), min(int(high), n)) for low, high, n in ends)
            offsets = zip(np.ogrid[box], centre, radii, strict=True)
            reach = sum(((at - middle) / r) ** power for at, middle, r in offsets) ** (1 / power)
            inner = np.ceil((1 - reach) * (k - 1)).astype(int) if nested else label
            labels[box] = np.where(reach < 1, inner, labels[box])
    return labels


def _lines(shape: Shape, k: int, size: float, rng: Rng) -> np.ndarray:
    """Vessels, cracks or writing, over the other classes."""
    labels = (_phases if rng.random() < 0.5 else _objects)(shape, max(k - 1, 1), size * 1.5, rng)
    heights = smooth_noise(shape, size + 1, rng)
    distance = np.abs(heights) / (np.linalg.norm(np.gradient(heights), axis=0) + 1e-6)
    inked = smooth_noise(shape, size, rng) > rng.uniform(-2, 1)
    return np.where(inked & (distance < between(rng, 0.6, 2.5)), k - 1, labels)


def _stripes(shape: Shape, k: int, size: float, rng: Rng) -> np.ndarray:
    direction = rng.normal(size=len(shape)) if rng.random() < 0.6 else np.eye(len(shape))[0]
    along = np.tensordot(direction, np.indices(shape), 1)
    phase = (along - along.min()) / (np.ptp(along) + 1e-6) * rng.integers(1, 5) % 1
    return np.digitize(phase, np.cumsum(_shares(k, rng))[:-1])


def _scattered(shape: Shape, k: int, size: float, rng: Rng) -> np.ndarray:
    """Classes with no spatial order, or single bright points over the others."""
    if rng.random() < 0.6:
        return rng.choice(k, shape, p=_shares(k, rng))
    points = rng.random(shape) < between(rng, 1e-3, 0.03)
    return np.where(points, k - 1, _blobs(shape, max(k - 1, 1), size, rng))


_LAYOUTS = {_bands: 14, _blobs: 16, _phases: 16, _grains: 8, _objects: 28, _lines: 11, _stripes: 5}
_LAYOUTS[_scattered] = 3
_NOISES = {"gaussian": 38, "unequal": 14, "photons": 14, "speckle": 10, "rician": 7, "heavy": 8}
_NOISES["none"] = 9


def drawn(odds: dict, rng: Rng):
    weights = np.array(list(odds.values()))
    return list(odds)[rng.choice(len(odds), p=weights / weights.sum())]


def _levels(k: int, n_bands: int, rng: Rng) -> np.ndarray:
    """Shape `(k, n_bands)`, not negative, with the nearest two about 1 apart."""
    gaps = np.exp(rng.uniform(0, rng.choice([0.1, 0.8, 0.8, 1.8]), k))
    line = np.r_[0, np.cumsum(gaps[1:] / gaps[1:].min(initial=9))][:, None]
    if n_bands == 1 or rng.random() < 0.25:
        tint = rng.uniform(0.3, 1, n_bands)
        levels = line * tint / np.linalg.norm(tint)
        return levels[rng.permutation(k)] if rng.random() < 0.55 else levels[:: rng.choice([1, -1])]
    levels = np.zeros((1, n_bands))
    while len(levels) < k:
        step = rng.normal(size=n_bands)
        new = rng.choice(levels) + gaps[len(levels)] * step / np.linalg.norm(step)
        if np.linalg.norm(levels - new, axis=1).min() > 0.99:
            levels = np.vstack([levels, new])
    return levels - levels.min(axis=0)


def _noisy(clean: np.ndarray, labels: np.ndarray, kind: str, sd: float, rng: Rng) -> np.ndarray:
    """`clean` is `(*grid, C)`, and `sd` is the deviation in a middling class."""
    middle = max(float(clean.max()) / 2, 0.5)
    if kind == "photons":
        rate = middle / sd**2
        return rng.poisson((clean + between(rng, 0.005, 1)) * rate) / rate
    if kind == "speckle":
        looks = np.clip(0.7 / sd**2, 1, 60)
        decibels = rng.uniform(3, 8) * min(1, 5 / middle / 2)
        return 10 ** (decibels * clean / 10) * rng.gamma(looks, 1 / looks, clean.shape)
    if kind == "heavy":
        return clean + 0.7 * sd * rng.standard_t(rng.uniform(2, 5), clean.shape)
    width = between(rng, 0.5, 2.6) if rng.random() < 0.35 else 0
    noise = np.stack([smooth_noise(labels.shape, width, rng) for _ in clean.T], axis=-1)
    noise *= min(sd, 0.6) if width else sd
    if clean.shape[-1] > 1 and rng.random() < 0.4:
        noise = 0.7 * noise + rng.uniform(0.3, 1.2) * noise[..., :1]
    if kind == "unequal":
        noise *= np.exp(rng.uniform(-1.1, 0.5, labels.max() + 1))[labels, None]
    if kind == "rician":
        return np.hypot(clean + noise, rng.normal(0, sd, clean.shape))
    return clean + noise * (kind != "none")


def with_artefacts(image: np.ndarray, grid: Shape, rng: Rng) -> np.ndarray:
    """Hot or dead pixels, or a few small glints far brighter than the rest."""
    image, (low, high) = image.astype(float), np.quantile(image, [0.001, 0.999])
    if rng.random() < 0.55:
        hit = rng.random(grid) < between(rng, 1e-4, 0.02)
    else:
        hit = rng.random(grid) < rng.uniform(1, 4) / np.prod(grid)
        hit = ndimage.binary_dilation(hit, iterations=int(rng.integers(1, 3)))
    reach = (high - low) * (between(rng, 0.1, 1) if rng.random() < 0.4 else between(rng, 1, 100))
    far = reach * (rng.uniform(0.2, 1, hit.sum()) if rng.random() < 0.6 else np.ones(hit.sum()))
    dead = rng.random(len(far)) < rng.choice([0, 0, 0, 0.5])
    image[hit] = np.where(dead, low, high + far).reshape(-1, *[1] * (image.ndim - len(grid)))
    return image


def outside(grid: Shape, rng: Rng) -> np.ndarray:
    """A margin, a frame, a slanted corner, or all that lies around a ball."""
    axes = np.meshgrid(*(np.linspace(-1, 1, n) for n in grid), indexing="ij")
    slant = sum(rng.normal() * axis for axis in axes)
    ball = sum(axis**2 for axis in axes) + rng.choice([0, 0.08]) * smooth_noise(grid, 6, rng)
    depth = [rng.choice([1, -1]) * axes[0], np.abs(axes).max(axis=0), slant, ball, ball]
    chosen = depth[rng.integers(len(depth))]
    return chosen >= np.quantile(chosen, 1 - between(rng, 0.02, 0.85))


def padded(case: Case, rng: Rng) -> Case:
    """With part of the image replaced by a constant."""
    low, high = float(case.image.min()), float(case.image.max())
    values = [min(0, low), min(0, low), min(0, low), -9999, low - (high - low) / 4, high, 2 * high]
    value = np.float32(rng.choice([*values, (low + high) / 2])).item()
    image, hidden = case.image.astype(np.float32), outside(case.truth.shape, rng)
    image[hidden] = value
    traits = [*case.traits, "padded"]
    return Case(image, case.truth * ~hidden, case.n_classes, case.mask, value, traits)


def generated(seed: int, n_classes: int | None = None, scale: float = 1) -> Case:
    """The image of this seed, `scale` times as wide as usual. Each class has at least 30 pixels."""
    rng = np.random.default_rng(seed)
    k = n_classes or int(rng.choice([2, 3, 4, 5, 6], p=[0.34, 0.33, 0.2, 0.09, 0.04]))
    while True:
        case = _attempt(k, scale, rng)
        if np.bincount(case.truth.ravel(), minlength=k + 1)[1:].min() >= 30:
            return case


def faded(seed: int) -> Case:
    """An image that fades into zeros around it, as a resampled or reconstructed one does."""
    rng = np.random.default_rng(seed)
    case = generated(seed)
    if case.padding is not None or case.mask is not None or "none" in case.traits:
        return case
    hidden = outside(case.truth.shape, rng)
    depth = ndimage.distance_transform_cdt(~hidden) / rng.uniform(1, 4)
    image = (case.image.T * depth.clip(max=1).T).T.astype(np.float32)
    return Case(image, case.truth * ~hidden, case.n_classes, None, 0, case.traits)


def spotted(seed: int) -> Case:
    """Single pixels or specks, few or many, dim or blinding, as a class over the others."""
    rng = np.random.default_rng(seed)
    case = generated(seed, k := int(rng.choice([1, 1, 1, 2, 2, 3])))
    grid, inside = case.truth.shape, case.truth > 0
    if "artefacts" in case.traits or case.padding is not None:
        return spotted(seed + 10**9)
    hit = np.zeros(grid, bool)
    hit.flat[rng.choice(np.flatnonzero(inside), int(between(rng, 2, inside.sum() / 40 + 3)))] = True
    if hit.mean() < 0.002 and rng.random() < 0.4:
        hit = ndimage.binary_dilation(hit, iterations=int(rng.integers(1, 3))) & inside
    (low, high), image = np.quantile(case.image[inside], [0.001, 0.999]), case.image.copy()
    reach = (
        (high - low + 1) * between(rng, 0.8, rng.choice([5, 50, 3000])) * rng.choice([1, 1, 1, -1])
    )
    image[hit] = (image[hit].T + reach * rng.uniform(1, rng.choice([1, 1, 3]), hit.sum())).T
    truth = np.where(hit, np.uint8(k + 1), case.truth)
    return Case(image, truth, k + 1, case.mask, None, ["spotted", *case.traits[1:]])


def rimmed(seed: int) -> Case:
    """Three or four blurred phases with little noise, so that their blends look like classes."""
    rng = np.random.default_rng(seed)
    k, grid = int(rng.choice([3, 3, 3, 4])), tuple(rng.integers(90, 170, 2))
    layout = drawn({_phases: 4, _blobs: 2, _grains: 1, _objects: 2, _bands: 1}, rng)
    labels = layout(grid, k, size := between(rng, 2.5, 8), rng)
    if np.bincount(labels.ravel(), minlength=k).min() < 100:
        return rimmed(seed + 10**9)
    blur = rng.uniform(0.6, min(0.6 * size, 2.4))
    image = ndimage.gaussian_filter(_levels(k, 1, rng)[labels, 0], blur)
    image += between(rng, 0.03, 0.3) * smooth_noise(grid, rng.choice([0, 0, 1]), rng)
    return Case(image, (labels + 1).astype(np.uint8), k, traits=["rimmed"])


def thick_sliced(seed: int) -> Case:
    """A volume of few slices, which lie far apart."""
    rng = np.random.default_rng(seed)
    k = int(rng.integers(2, 5))
    while True:
        case = _attempt(k, 1.6, rng, ndim=3)
        kept = np.s_[:: int(between(rng, 2, len(case.truth) / 2))]
        image, truth, mask = case.image[kept], case.truth[kept], case.mask
        if np.bincount(truth.ravel(), minlength=k + 1)[1:].min() >= 30:
            break
    return Case(image, truth, k, None if mask is None else mask[kept], case.padding, case.traits)


def drawing(seed: int) -> Case:
    """Writing or shapes on spotless paper, in flat or grainy inks, with soft or hard edges."""
    rng = np.random.default_rng(seed)
    k, grid = int(rng.choice([2, 2, 2, 3, 3, 4])), tuple(rng.integers(80, 260, 2))
    labels = [_lines, _lines, _objects, _phases][rng.integers(4)](grid, k, between(rng, 2, 8), rng)
    if np.bincount(labels.ravel(), minlength=k).min() < 30:
        return drawing(seed + 10**9)
    if rng.random() < 0.35:
        return _printed(grid, rng)
    inks = np.r_[0, rng.permutation(np.cumsum(rng.uniform(1, 2, k - 1)))]
    grain = rng.choice([0, rng.uniform(0.02, 0.2)]) * smooth_noise(grid, rng.choice([0, 1]), rng)
    image = ndimage.gaussian_filter(inks[labels] + grain * (labels > 0), rng.uniform(0, 1.2))
    image = image / image.max() * rng.uniform(150, 255)
    image = (image if rng.random() < 0.5 else 255 - image).round().astype(np.float32)
    return Case(image, (labels + 1).astype(np.uint8), k, traits=["drawing"])


def _printed(grid: Shape, rng: Rng) -> Case:
    page, size = Image.new("L", grid), int(between(rng, 10, 48))
    letters = rng.choice(list(string.ascii_letters + " " * 12), (grid[1] // size + 1, 40))
    text = "\n".join(map("".join, letters[: rng.integers(1, len(letters) + 1)]))
    ImageDraw.Draw(page).multiline_text((2, 2), text, 255, ImageFont.load_default(size))
    ink = ndimage.gaussian_filter(np.array(page, "f"), rng.choice([0, rng.uniform(0.3, 1)])).round()
    truth = (np.array(page) > 127) + np.uint8(1)
    return Case(255 - ink if rng.random() < 0.7 else ink, truth, 2, traits=["drawing"])


def _attempt(k: int, scale: float, rng: Rng, ndim: int | None = None) -> Case:
    ndim = ndim or 2 + (rng.random() < 0.17)
    n_bands = rng.choice([1, 2, 3, 6], p=[0.78, 0.03, 0.16, 0.03])
    side = scale * between(rng, 64, 280) if ndim == 2 else scale**0.67 * between(rng, 24, 48)
    grid = tuple(int(side * rng.uniform(0.85, 1.15)) for _ in range(ndim))
    layout, noise = drawn(_LAYOUTS, rng), drawn(_NOISES, rng)
    size = between(rng, 2, max(side / 10, 4))
    labels = layout(grid, k, size, rng)
    traits = [layout.__name__[1:], noise, f"{ndim}-D", f"{n_bands} bands", f"{k} classes"]

    def sometimes(trait: str, chance: float) -> bool:
        traits.extend([trait] * (happens := rng.random() < chance))
        return happens

    clean = _levels(k, n_bands, rng)[labels].astype(np.float32)
    sd = between(rng, 0.03, 0.8) if rng.random() < 0.6 else rng.uniform(0.2, 0.6)
    if layout is _scattered:
        sd = min(sd, 0.2)
    if sometimes("textured", 0.3):
        depths = rng.uniform(0, 0.25, k) * (rng.random(k) < 0.7)
        clean += (depths[labels] * smooth_noise(grid, between(rng, 1, 10), rng))[..., None]
    if layout is not _scattered and sometimes("blurred", 0.55):
        blur = between(rng, 0.4, min(0.4 * size + 0.2, 2.2))
        clean = ndimage.gaussian_filter(clean, [blur] * ndim + [0])
    if sometimes("shaded", 0.25):
        slope = rng.uniform(0.05, 0.45) * shading(grid, rng)[..., None]
        clean += slope * ((clean + 0.5) / (clean.max() + 0.5) if rng.random() < 0.5 else 1)
    clean -= clean.min()
    image = _noisy(clean, labels, noise, sd, rng)
    if k > 1 and sometimes("one flat class", 0.05):  # A drawing, or a background that was erased.
        plain = labels == np.bincount(labels.ravel()).argmax()
        image[plain] = np.median(image[plain], axis=0)
    if layout is not _scattered and sometimes("resampled", 0.08):
        soft = ndimage.gaussian_filter(image, [rng.uniform(0.5, 1.2)] * ndim + [0])
        image = soft if rng.random() < 0.7 else 1.6 * image - 0.6 * soft
    if sometimes("banded", 0.05):
        image += rng.normal(0, rng.uniform(0.03, 0.15), (grid[-1], 1))
    if sometimes("clipped", 0.2):
        ends = [np.quantile(image[labels == c], [0.3, 0.7]) for c in np.unique(labels)]
        low, high = np.min(ends), np.max(ends)
        low, high = np.add([low, high], rng.uniform(-1.5, 0.7, 2) * [1, -1] * min(sd, 0.3))
        image = image.clip(*[(low, None), (None, high), (low, high)][rng.integers(3)])
    image = (image - image.min()) / (np.ptp(image) or 1)
    if noise != "speckle" and sometimes("curved", 0.25):
        image = (image + 0.02) ** between(rng, 0.4, 2.5)
    if sometimes("inverted", 0.15):
        image = image.max() - image
    image = image * between(rng, 40, 4000 if noise == "speckle" else 400) + rng.choice([0, 0, 20])
    if sometimes("artefacts", 0.2):
        image = with_artefacts(image, grid, rng)
    if sometimes("rounded", 0.5):
        image = image.round()
    image = (image[..., 0] if n_bands == 1 else image).astype(np.float32)
    case = Case(image, (labels + 1).astype(np.uint8), k, traits=traits)
    if sometimes("masked", 0.1):
        case.mask = ~outside(grid, rng)
        case.truth *= case.mask
    elif noise != "none" and "one flat class" not in traits and k > 1 and rng.random() < 0.2:
        return padded(case, rng)
    return case
