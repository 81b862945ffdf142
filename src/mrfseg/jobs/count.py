"""How many classes an image holds."""

import numpy as np

from mrfseg.models.patches import patches

_PIXELS = 112_000
Q = dict(c=0.35, se=0.5, floor=0.05, z=2.0, ratio=0.7, zp=3.0, rp=0.9, ap=0.5)


def find_classes(features: np.ndarray, usable: np.ndarray, most: int = 12) -> np.ndarray:
    """Class centres `(K, C)` of features `(C, *grid)`, from the `usable` pixels alone."""
    image, usable = _windows(features, usable)
    pixels = image[usable]
    origin = pixels.mean(0)
    w, v = np.linalg.eigh(np.atleast_2d(np.cov(pixels.T, bias=True)))
    if w[-1] < 1e-12 or len(pixels) < 50:
        return origin[None]
    axes = v[:, w > 1e-4 * w[-1]][:, -4:].astype(np.float32)
    scale = np.sqrt(w[-1]).astype(np.float32)
    image = (image - origin) @ axes / scale
    found = _from_patches(*patches(image, usable))
    return (found * scale @ axes.T + origin)[:most]


def _from_patches(parent, values, interior, area, white):
    size = np.bincount(parent)
    inner = np.bincount(parent, interior)
    top = np.argsort(-inner, kind="stable")[:300]
    top = top[: max(1, np.count_nonzero(inner))]
    weight = interior + 0.05
    n = np.bincount(parent, weight)[top]
    means = np.stack([np.bincount(parent, c * weight)[top] / n for c in values.T], 1)
    var = np.bincount(parent, (values**2).mean(1) * weight)[top] / n - (means**2).mean(1)
    pooled = np.average(var, weights=n)
    k = size[top] / area
    var = (var * k + pooled * 2) / (k + 2)
    floor = Q["floor"] ** 2 * values.var(0).sum()
    h2 = var * (Q["c"] ** 2 + Q["se"] / (1 + k)) + floor
    peaks = _peaks(means, (inner[top] + 1e-3) / area, h2, means[:60], Q["z"], Q["ratio"])
    return peaks @ np.linalg.inv(white)


def _peaks(points, weights, h2, nodes, z, ratio):
    from mrfseg.models.kmeans import squared_distances

    d = squared_distances(nodes, nodes)
    one, two = np.nonzero(np.triu((d[:, None] + d[None]).min(2) >= d * 0.999 - 1e-9, 1))
    t = np.array([0.3, 0.5, 0.7])[:, None, None]
    probes = np.concatenate([nodes, *(nodes[one] * t + nodes[two] * (1 - t))])
    density = np.exp(-0.5 * squared_distances(points, probes) / h2) @ weights
    height = density[: len(nodes)]
    saddle = np.minimum(
        density[len(nodes) :].reshape(3, -1).min(0), np.minimum(height[one], height[two])
    )
    owner = np.arange(len(nodes))
    peaks = [height.argmax()]
    for e in np.argsort(-saddle):
        a, b = owner[one[e]], owner[two[e]]
        if a != b:
            if (height[a], -a) > (height[b], -b):
                a, b = b, a
            if saddle[e] < ratio * height[a] and np.sqrt(height[a]) - np.sqrt(saddle[e]) > z / 2:
                peaks.append(a)
            owner[owner == a] = b
    return nodes[peaks]


def _windows(features, usable):
    if usable.size > _PIXELS:
        count = 6 if usable.ndim == 2 else 2
        side = int(_PIXELS ** (1 / usable.ndim) / count)
        for axis, n in enumerate(usable.shape):
            if n > count * side:
                index = (
                    np.linspace(0, n - side, count).astype(int)[:, None] + np.arange(side)
                ).ravel()
                features, usable = features.take(index, axis + 1), usable.take(index, axis)
    return np.moveaxis(np.where(usable, features, 0), 0, -1), usable
