"""Classes of any shape: a few Gaussian components each, and a long tail for stray pixels."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrfseg.models.gaussian import Gaussians
from mrfseg.models.standardizer import Standardizer
from mrfseg.models.student import StudentT
from mrfseg.resources import in_parallel

_MOST_COMPONENTS = 4
_POINTS_PER_NUMBER = 10  # That a component needs, for each number in its covariance.
_EM_STEPS = 8
_STRAY_SHARE, _TAIL_DEGREES = 1e-4, 20.0
_VALUES_PER_TASK = 1 << 17


@dataclass(frozen=True, eq=False)
class Mixtures:
    """`K` classes of `M` components over `C` bands. All but `origin` are in units of `scale`."""

    origin: np.ndarray
    scale: np.ndarray
    shares: np.ndarray
    """Shape `(K, M)`."""
    centres: np.ndarray
    """Shape `(K, M, C)`."""
    covariances: np.ndarray
    """Shape `(K, M, C, C)`."""
    tail: np.ndarray
    """Shape `(C, C)`: the scale of Student's t, the same for all, to which strays belong."""

    reach = 0

    def __post_init__(self) -> None:
        k, m, c = self.centres.shape
        shapes = [(c,), (c,), (k, m), (k, m, c), (k, m, c, c), (c, c)]
        for (name, array), shape in zip(vars(self).items(), shapes, strict=True):
            if array.shape != shape or not np.isfinite(array).all():
                raise ValueError(f"the mixtures' {name} must be finite, of shape {shape}")
        if min(self.scale.min(), self.shares.min()) <= 0:
            raise ValueError("the mixtures' scale and shares must be positive")
        np.linalg.cholesky(np.r_[self.covariances.reshape(-1, c, c), [self.tail]])  # Or it raises.

    @classmethod
    def fitted(cls, points: np.ndarray, counts: np.ndarray, floors: np.ndarray) -> Self:
        """From points `(K, C, n)` that stand for `counts` pixels, by EM within each class.

        `floors` `(K, C, C)` are added to the covariances of each class's components.
        """
        n_classes, n_bands, n = points.shape
        origin = np.sort(points.mean(axis=2), axis=0)[(n_classes - 1) // 2]
        points = points - origin[:, None]
        scale = np.sqrt(points.var(axis=(0, 2)) + np.diag(floors.mean(axis=0)))
        points, floors = points / scale[:, None], floors / scale / scale[:, None]
        offsets = points - points.mean(axis=2, keepdims=True)
        whole = offsets @ offsets.transpose(0, 2, 1) / n
        typical = np.median(np.einsum("kcc->kc", whole), axis=0)
        # A covariance of C bands needs more than C pixels; the shortfall is borrowed.
        counts, borrowed = np.minimum(counts, n)[:, None], n_bands + 1
        trust = (counts / (counts + borrowed))[..., None]
        whole = trust * whole + (1 - trust) * np.diag(typical)
        m = int(np.clip(n // (_POINTS_PER_NUMBER * n_bands**2), 1, _MOST_COMPONENTS))

        # The components start as slices across each class's longest axis.
        axes = np.linalg.eigh(whole)[1][:, :, -1]
        ranks = np.einsum("kc,kcn->kn", axes, offsets).argsort(axis=1).argsort(axis=1)
        members = (ranks[:, None] * m // n == np.arange(m)[:, None]) + 0.02
        for step in range(_EM_STEPS if m > 1 else 1):
            members /= members.sum(axis=1, keepdims=True)
            sizes = members.sum(axis=2) + 1e-9
            centres = members @ points.transpose(0, 2, 1) / sizes[..., None]
            offsets = points[:, None] - centres[..., None]
            own = (offsets * members[:, :, None]) @ offsets.swapaxes(2, 3) / sizes[..., None, None]
            trust = (sizes * counts / (sizes * counts + borrowed * n))[..., None, None]
            covariances = trust * own + (1 - trust) * whole[:, None] + floors[:, None]
            if step < _EM_STEPS - 1:
                whiteners = np.linalg.inv(np.linalg.cholesky(covariances))
                heights = sizes * whiteners.diagonal(axis1=2, axis2=3).prod(axis=2) if m > 1 else 1
                squares = np.square(whiteners @ offsets).sum(axis=2)
                squares -= squares.min(axis=1, keepdims=True)
                members = np.exp(-0.5 * squares.clip(max=200)) * np.atleast_2d(heights)[..., None]
        return cls(origin, scale, sizes / n, centres, covariances, (whole + floors).mean(axis=0))

    def costs(
        self, bands: list[np.ndarray], inside: np.ndarray, spacing: tuple[float, ...] | None = None
    ) -> np.ndarray:
        """Minus the log density of each class, as float32 `(K, *grid)`."""
        features = Standardizer(self.origin, self.scale).features(bands, inside)
        pixels = features.reshape(len(bands), -1)
        k, m, c = self.centres.shape
        parts = Gaussians(self.centres.reshape(-1, c), self.covariances.reshape(-1, c, c))
        strays = StudentT(
            np.einsum("km,kmc->kc", self.shares, self.centres), self.tail[None], _TAIL_DEGREES
        )
        rarities = -np.log(self.shares[..., None], dtype=np.float32)
        costs = np.empty((k, pixels.shape[1]), np.float32)
        length = max(_VALUES_PER_TASK // (k * m * c), 256)

        def fill(first: int) -> None:
            part = np.s_[:, first : first + length]
            each = parts.costs(pixels[part]).reshape(k, m, -1)
            each += rarities
            stray = strays.costs(pixels[part]) - np.float32(np.log(_STRAY_SHARE))
            least = np.minimum(each.min(axis=1), stray)
            np.subtract(least[:, None], each, out=each)
            # Smaller odds would be denormal in float32, and slow.
            odds = np.exp(np.maximum(each, -30, out=each), out=each).sum(axis=1)
            costs[part] = least - np.log(odds + np.exp(least - stray))

        in_parallel(fill, range(0, pixels.shape[1], length))
        return costs.reshape(k, *inside.shape)

    def reordered(self, order: np.ndarray) -> Self:
        shares, centres = self.shares[order], self.centres[order]
        return replace(self, shares=shares, centres=centres, covariances=self.covariances[order])
