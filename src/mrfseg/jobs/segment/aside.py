"""Padding and stray extremes: left out of the fit, and made classes if the rest has too few."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mrfseg.jobs.inputs import ClassCount, Scene
from mrfseg.jobs.segment.starts import Start, Starter
from mrfseg.models import screening
from mrfseg.sampling import spread_out

_FORCED_OVERLAP = 0.22  # Classes that overlap more were probably forced onto too few real ones.
_PADDING_VARIANCE = 1e-4  # Of the other classes', so that it takes no other pixels.
_BANDS_SHOWN = 4


@dataclass(frozen=True, eq=False)
class SetAside:
    constants: np.ndarray
    """Shape `(n, C)`."""
    strays: np.ndarray
    usable: np.ndarray
    """The other pixels, which a fit may learn from."""

    @classmethod
    def of(cls, scene: Scene, constants: np.ndarray) -> Self:
        """Nothing is set aside if that would leave no pixel."""
        usable = scene.mask.copy()
        for value in constants:
            usable &= ~screening.equal_to(scene.bands, value)
        if usable.any():
            strays = screening.outliers(scene.bands, usable, scene.values(spread_out(usable)))
            if (rest := usable & ~strays).any():
                return cls(constants, strays, rest)
        return cls(constants, np.zeros_like(usable), usable if usable.any() else scene.mask)

    def start(self, starter: Starter, k: ClassCount) -> Start:
        """Unsupervised classes."""
        groups, promoted = self._groups(starter.sample), []
        if k == "auto":
            centres = starter.counted_centres()
            promoted = groups[:1] if len(centres) == 1 else []
            return _with_promoted(starter.unsupervised(len(centres), centres), promoted)
        start = starter.unsupervised(k)
        if groups and start.overlap > _FORCED_OVERLAP:
            # Two classes are most likely an object and its background, whatever the object holds.
            shown = starter.counted_centres() if k > 2 else None
            promoted = groups[: max(k - (1 if shown is None else len(shown)), 0)]
            if promoted:
                start = starter.unsupervised(k - len(promoted), shown)
        return _with_promoted(start, promoted)

    def notes(self, scene: Scene, start: Start) -> tuple[str, ...]:
        notes, total = [], np.count_nonzero(scene.mask)
        for value in self.constants:
            shown = ", ".join(f"{level:g}" for level in value[:_BANDS_SHOWN])
            shown += ", ..." if len(value) > _BANDS_SHOWN else ""
            own = any(np.array_equal(group[:, 0], value) for group in start.promoted)
            fate = "is a class of its own" if own else "takes the nearest class"
            notes.append(
                f"The constant value {shown} ({_count(scene, value) / total:.1%} of pixels) "
                f"was left out of the fit, and {fate}."
            )
        if share := np.count_nonzero(self.strays) / total:
            notes.append(
                f"Extreme values ({share:.2%} of pixels) had no pull on the other classes."
            )
        return tuple(notes)

    def _groups(self, scene: Scene) -> list[np.ndarray]:
        """The values `(C, n)` that could be classes of their own."""
        groups = []
        for value in self.constants:
            share = _count(scene, value) / np.count_nonzero(self.usable)
            if screening.stands_apart(value, share, scene.values(spread_out(self.usable))):
                groups.append(value[:, None])
        if self.strays.any():
            groups.append(scene.values(np.flatnonzero(self.strays)))
        return groups


def _with_promoted(start: Start, promoted: list[np.ndarray]) -> Start:
    means, covariances = start.classes.means, start.classes.covariances
    for group in promoted:
        usual = covariances.mean(axis=0) * (_PADDING_VARIANCE if group.shape[1] == 1 else 1)
        means = np.r_[means, [group.mean(axis=1)]]
        covariances = np.r_[covariances, [usual + np.diag(group.var(axis=1))]]
    classes = replace(start.classes, means=means, covariances=covariances)
    return start._replace(classes=classes, promoted=tuple(promoted))


def _count(scene: Scene, value: np.ndarray) -> int:
    return int(np.count_nonzero(screening.equal_to(scene.bands, value) & scene.mask))
