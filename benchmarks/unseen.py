"""Held-out images with visible classes, written apart from the generator that fits the default.

Fit nothing on these. Shading and noise are bounded by the gaps between classes, and a layout is
redrawn until every class survives the blur, so that no image is chosen by a segmenter's result.
"""

import io

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage, spatial

from benchmarks.generated import Case, Rng, Shape

LAYOUTS = ["contours", "patches", "grains", "particles", "cells", "shells", "strata", "vessels"]
LAYOUTS += ["blocks", "inclusions"]
NOISES = ["gaussian", "correlated"] * 2 + ["poisson", "speckle", "rician", "t tails", "by class"]
FAULTS = ["hot pixels", "dead pixels", "stripes", "rings", "scratch", "glare", "sharpened"]


def log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(low * (high / low) ** rng.random())


def waves(rng: Rng, grid: Shape, size: float) -> np.ndarray:
    """Return a smooth field of unit variance whose features are about `size` pixels across."""
    field = rng.standard_normal([int(side / size) + 3 for side in grid], dtype=np.float32)
    for axis, side in enumerate(grid):
        distance = np.arange(side)[:, None] / size + 1 - np.arange(field.shape[axis])
        weights = np.exp(-1.4 * np.minimum(distance**2, 20)).astype(np.float32)
        field = np.moveaxis(np.tensordot(weights, field, (1, axis)), 0, axis)
    return (field - field.mean()) / field.std()


def axes(grid: Shape) -> tuple[np.ndarray, ...]:
    return np.ix_(*[np.linspace(-1, 1, side, dtype=np.float32) for side in grid])


def radius(rng: Rng, grid: Shape) -> np.ndarray:
    return np.sqrt(sum((x - rng.uniform(-0.1, 0.1)) ** 2 for x in axes(grid)))


def ramp(rng: Rng, grid: Shape) -> np.ndarray:
    direction = rng.normal(size=len(grid))
    direction /= np.linalg.norm(direction)
    return sum(float(step) * x for step, x in zip(direction, axes(grid), strict=True))


def cut(field: np.ndarray, shares: np.ndarray) -> np.ndarray:
    return np.digitize(field, np.quantile(field.ravel()[::7], np.cumsum(shares)[:-1]))


def stamp(rng: Rng, labels: np.ndarray, size: float, codes: list[int], power: int = 2) -> None:
    """Paint one ellipsoid, or a box if `power` is large, with `codes` nested from the rim in."""
    centre = rng.integers(0, labels.shape)
    half = size * rng.uniform(0.7, 1.4, labels.ndim)
    spans = list(zip(centre, half, labels.shape, strict=True))
    box = tuple(slice(max(int(c - h), 0), min(int(c + h) + 1, n)) for c, h, n in spans)
    reach = sum(((x - c) / h) ** power for x, (c, h, _) in zip(np.ogrid[box], spans, strict=True))
    for depth, code in enumerate(codes):
        labels[box][reach < (1 - depth / len(codes)) ** power] = code


def layout(rng: Rng, kind: str, grid: Shape, count: int) -> np.ndarray:
    """Return labels from 0. The last classes tend to be the rarest."""
    shares = np.sort(rng.dirichlet(np.full(count, rng.choice([0.7, 2, 8]))) + 0.015)[::-1]
    shares /= shares.sum()
    size = log_uniform(rng, max(7, min(grid) / 30), max(12, min(grid) / 4))
    labels = np.zeros(grid, np.uint8)
    if kind == "contours":
        return cut(waves(rng, grid, size) + 0.2 * waves(rng, grid, size / 2), shares)
    if kind == "shells":
        return cut(-radius(rng, grid) + 0.04 * waves(rng, grid, size), shares)
    if kind == "strata":
        beds = np.tile(shares * rng.uniform(0.6, 1.4, (1, count)), rng.integers(1, 4))[0]
        return cut(ramp(rng, grid) + 0.06 * waves(rng, grid, 3 * size), beds / beds.sum()) % count
    if kind == "grains":
        centres = rng.random((int(labels.size / (1.3 * size) ** len(grid)) + 10, len(grid))) * grid
        nearest = spatial.KDTree(centres).query(np.indices(grid).reshape(len(grid), -1).T)[1]
        return rng.choice(count, len(centres), p=shares)[nearest].reshape(grid)
    if kind == "text":
        page, height = Image.fromarray(labels), int(size + 14)
        pen, font = ImageDraw.Draw(page), ImageFont.load_default(height)
        pen.fontmode = "1"
        for row, top in enumerate(range(2, grid[0] - height, int(height * rng.uniform(1.1, 2)))):
            line = "".join(rng.choice(list("aeghkmnrstwBDR38  "), int(1.5 * grid[1] / height)))
            for left in (4, 5):
                pen.text((left, top), line, 1 + row % (count - 1), font)
        return np.asarray(page)
    for code in range(1, count):
        if kind == "inclusions" and code == count - 1:
            for _ in range(rng.integers(1, 7)):
                stamp(rng, labels, rng.uniform(4.5, max(7, min(grid) / 20)), [code])
        elif kind == "vessels":
            field = waves(rng, grid, 2.5 * size)
            labels[np.abs(field) < rng.uniform(0.08, 0.2)] = code
        elif kind in ("patches", "inclusions"):
            labels[cut(waves(rng, grid, size), np.array([shares[code], 1])) == 0] = code
        else:
            codes = list(range(1, count)) if kind == "cells" else [code]
            half = max(size / 2, 3.5 * len(codes))
            number = int(shares[code] * labels.size / (1.8 * half) ** len(grid))
            power = 30 if kind == "blocks" else 2
            for _ in range(1 + min(150, number)):
                stamp(rng, labels, half * rng.uniform(0.7, 1.3), codes, power)
    return labels


def palette(rng: Rng, count: int, channels: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the classes' means, within 0 to 1, and the distance from each to its nearest."""
    while True:
        if channels == 1:
            levels = np.cumsum(np.r_[0, rng.uniform(1, 3, count - 1)])
            levels = [levels, levels[::-1], rng.permutation(levels)][rng.integers(3)]
            means = levels[:, None] / levels.max()
        else:
            tint = rng.uniform(0.3, 1)
            means = tint * rng.random((count, channels)) + (1 - tint) * rng.random((count, 1))
        means = rng.uniform(0.02, 0.3) + rng.uniform(0.4, 0.65) * means
        gaps = np.sort(spatial.distance.cdist(means, means))[:, 1]
        if channels == 1 or gaps.min() > 0.13:
            return means.astype(np.float32), gaps


def noisy(rng: Rng, clean: np.ndarray, labels: np.ndarray, limits: np.ndarray, kind: str):
    """Add noise whose deviation in no class is much above that class's entry in `limits`."""
    grain = rng.standard_normal(clean.shape, dtype=np.float32)
    if kind == "correlated":
        widths = rng.uniform(0.4, 1.3, labels.ndim)
        grain = ndimage.gaussian_filter(grain, [*widths, rng.choice([0, 1])])
        grain *= 0.8 / grain.std()
    levels = np.array([clean[labels == code].mean() for code in range(len(limits))]).clip(0.02)
    if kind == "poisson":
        photons = (levels / limits**2).max()
        return rng.poisson(clean.clip(0) * photons) / photons
    if kind == "speckle":
        looks = ((levels / limits) ** 2).max()
        return clean * rng.gamma(looks, 1 / looks, clean.shape)
    if kind == "rician":
        return np.hypot(clean + limits.min() * grain, rng.normal(0, limits.min(), clean.shape))
    if kind == "t tails":
        return clean + 0.7 * limits.min() * rng.standard_t(4, clean.shape)
    if kind == "by class":
        return clean + (limits * rng.uniform(0.25, 1, len(limits)))[labels][..., None] * grain
    return clean + limits.min() * grain


def spoil(rng: Rng, image: np.ndarray, fault: str, gap: float) -> None:
    """Add one artefact in place. The pixels under it keep their class in the truth."""
    grid = image.shape[:-1]
    if fault in ("hot pixels", "dead pixels"):
        hit = rng.random(grid) < log_uniform(rng, 1e-4, 5e-3)
        image[hit] = log_uniform(rng, 1.2, 12) if fault == "hot pixels" else 0
    elif fault == "stripes":
        image += rng.normal(0, 0.1 * gap, (grid[-1], 1))
    elif fault == "rings":
        ring = (radius(rng, grid[-2:]) * min(grid[-2:]) / 3).astype(int)
        image += rng.normal(0, 0.1 * gap, (ring.max() + 1, 1))[ring]
    elif fault == "scratch":
        distance = np.abs(ramp(rng, grid) - rng.uniform(-0.5, 0.5))
        image[(distance < 1 / max(grid)) & (waves(rng, grid, 60) > 0.5)] = rng.choice([0, 1.1])
    elif fault == "glare":
        spot = np.zeros(grid, np.uint8)
        stamp(rng, spot, 2, [1])
        image[spot > 0] = rng.uniform(1.2, 3)
    else:
        image += 0.6 * (image - ndimage.gaussian_filter(image, [1.5] * len(grid) + [0]))


def unseen(seed: int) -> Case:
    """Return the held-out image numbered `seed`."""
    rng = np.random.default_rng([seed, 52_711])
    volume, large = rng.random() < 0.17, rng.random() < 0.04
    sides = (32, 65, 3) if volume else (400, 1001, 2) if large else (96, 321, 2)
    grid = tuple(rng.integers(*sides).tolist())
    channels = int(rng.choice([1, 2 if volume else 4, 3], p=[0.71, 0.05, 0.24]))
    count = int(rng.choice([2, 3, 4, 5], p=[0.3, 0.35, 0.22, 0.13]))
    border = str(rng.choice(["", "round", "frame", "strip", "rotated"], p=[0.72] + [0.07] * 4))
    inside = np.ones(grid, bool)
    if border == "round":
        inside = radius(rng, grid) < rng.uniform(0.75, 1.05)
    elif border:
        slant = border == "rotated"
        for x in axes(grid)[-1:] if border == "strip" else axes(grid):
            inside &= np.abs(ramp(rng, grid) if slant else x - 0.1) < rng.uniform(0.75, 1.05)
    while True:
        kind = str(rng.choice(LAYOUTS if volume else [*LAYOUTS, "text"]))
        blur = rng.uniform(0.4, 1.6) if rng.random() < 0.7 else 0
        labels = layout(rng, kind, grid, count)
        core = ndimage.minimum_filter(labels, 3) == ndimage.maximum_filter(labels, 3)
        sizes, cores = (np.bincount(labels[x], minlength=count) for x in (inside, inside & core))
        if sizes.min() >= 70 and (cores >= 0.3 * blur * sizes).all():
            break
    traits = [f"{len(grid)}-D", f"{channels} channels", kind] + ["blur"] * (blur > 0)
    means, gaps = palette(rng, count, channels)
    image = ndimage.gaussian_filter(means[labels], [blur] * len(grid) + [0])
    if rng.random() < 0.25:
        image += (0.1 * gaps[labels] * waves(rng, grid, rng.uniform(3, 12)))[..., None]
        traits.append("texture")
    if rng.random() < 0.35:
        shapes = [ramp(rng, grid), -(radius(rng, grid) ** 2), waves(rng, grid, max(grid) / 2)]
        shade = shapes[rng.integers(3)][..., None]
        shade = (shade - shade.mean()) / np.ptp(shade) * rng.uniform(0.3, 1.2) * gaps.min()
        traits.append(str(rng.choice(["gain", "offset"])))
        image += shade * (image / means.max() if traits[-1] == "gain" else 1)
    # Small and thin classes are seen only at a higher contrast than broad ones.
    broad = (sizes > 1500) & (cores > 0.6 * sizes)
    contrast = np.maximum(log_uniform(rng, 2.5, 25), np.where(broad, 2.5, 5))
    noise = str(rng.choice(NOISES)) if rng.random() < 0.96 else "clean"
    if noise != "clean":
        image = noisy(rng, image, labels, gaps / contrast, noise)
    traits.append(noise)
    for fault in FAULTS:
        if rng.random() < 0.05:
            spoil(rng, image, fault, gaps.min())
            traits.append(fault)
    if rng.random() < 0.3:
        image = np.sign(image) * np.abs(image) ** (gamma := log_uniform(rng, 0.45, 2))
        means = means**gamma
        traits.append("gamma")
    if rng.random() < 0.2:
        ends = [(means.min(0), None), (None, means.max(0)), (means.min(0), means.max(0))]
        image = image.clip(*ends[rng.integers(3)])
        traits.append("clipped")
    dtype = str(rng.choice(["uint8", "uint16", "int16", "float32"], p=[0.4, 0.25, 0.1, 0.25]))
    scale = {"uint8": rng.uniform(90, 255), "uint16": log_uniform(rng, 500, 60_000), "int16": 2000}
    image = image * scale.get(dtype, log_uniform(rng, 1e-3, 1e3))
    if dtype != "float32":
        pedestal = {"uint8": 0, "uint16": rng.choice([0, 100, 2000]), "int16": -1000}[dtype]
        image = np.rint(image + pedestal).clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    image = (image[..., 0] if channels == 1 else image).astype(dtype)
    if dtype == "uint8" and not volume and channels != 4 and rng.random() < 0.2:
        Image.fromarray(image).save(file := io.BytesIO(), "JPEG", quality=int(rng.integers(65, 95)))
        image = np.array(Image.open(file))
        traits.append("jpeg")
    case = Case(image, ((labels + 1) * inside).astype(np.uint8), count, traits=[*traits, dtype])
    if not inside.all():
        fills = {"int16": [-2048, -32768], "float32": [0, -9999, np.nan]}.get(dtype, [0])
        fill = float(rng.choice(fills))
        # Padding that a class shares its value with cannot be told from it, so it gets a mask.
        masked = rng.random() < 0.35 or (image[inside] == fill).mean() > 0.005
        image[~inside] = fill
        case.mask, case.padding = (inside, None) if masked else (None, fill)
        case.traits.append(f"{border} {'mask' if masked else 'padding'}")
    return case
