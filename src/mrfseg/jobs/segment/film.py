"""A film, frame by frame, with labels that keep their meaning while the signal fades.

One frame gives the model. Each other frame is brought back to that frame's brightness, by the gain
and offset that carry its classes' levels onto the reference's, and is labelled under the model.
The model is refitted whenever the levels have moved, since the noise does not fade with them.
"""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mrfseg.errors import InputError, SegmentationWarning
from mrfseg.jobs.inputs import NOTHING_LEFT, Scene
from mrfseg.jobs.segment import job
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.settings import Settings
from mrfseg.models.model import Model
from mrfseg.sampling import spread_out

_SITES, _FEWEST_SITES = 1 << 16, 16
_FULL_WEIGHT_SHARE = 0.01
# As shares of the gap between a class and its nearest.
_MOVE_WORTH_A_REFIT, _MOVE_THAT_LOSES_A_CLASS = 0.03, 0.25
# As ratios of the contrast between classes.
_GRADUAL_CHANGE, _AGREEING_ESTIMATES, _LEAST_CONTRAST = 1.35, 1.25, 0.1
_CLEARER_FRAME = 1.25


def segment_film(
    read: Callable[[int], Scene], count: int, settings: Settings, refit: bool = True
) -> Iterator[tuple[int, Segmentation | InputError]]:
    """Yield each frame's number with its result, or with the reason why it has none.

    `read` gives a frame by its number, and only a few are held at a time. The reference comes
    first, then the later frames, then the earlier ones backwards. Seeds mark frame 0.
    """
    start, reference = _reference(read, count, settings)
    yield start, reference
    for frames in (range(start + 1, count), range(start - 1, -1, -1)):
        follower = Follower(reference, settings, refit)
        for frame in frames:
            scene = replace(read(frame), seeds=None)
            try:
                yield frame, follower.label(scene)
            except InputError as error:
                yield frame, error


def _reference(
    read: Callable[[int], Scene], count: int, settings: Settings
) -> tuple[int, Segmentation]:
    """The first frame, unless the middle or the last shows the classes much more clearly."""
    first = read(0)
    if count == 1 or settings.model or first.seeds is not None:
        return 0, job.segment(first, settings)
    best, clarity, failure = None, (0, 0.0), None
    for frame in sorted({0, count // 2, count - 1}):
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", SegmentationWarning)
                found = job.segment(read(frame) if frame else first, settings)
        except InputError as error:
            failure = failure or error
            continue
        classes, gap = len(found.classes), _gaps(found.model).min()
        if (classes, gap) > clarity:
            best, clarity = (frame, found), (classes, gap * _CLEARER_FRAME)
    if best is None:
        raise failure or InputError(NOTHING_LEFT)
    return best


class Follower:
    """Labels one frame after another, starting beside the reference."""

    def __init__(self, reference: Segmentation, settings: Settings, refit: bool) -> None:
        self.settings, self.model = settings, reference.model
        self.refits = refit and settings.solver.smooths and not self.model.reach
        self.sites = spread_out(reference.scene.mask, _SITES)
        self.values, self.members = self._sampled(reference.scene), self._members(reference)
        self.levels = self.anchors = self.refitted_at = self._levels(self.values, self.members)
        """Shape `(K, C)`, and NaN for a class that is absent: those of the last frame, of the
        reference, and of the last frame that the model was fitted to."""
        self.gain = np.ones(len(self.values))

    def label(self, scene: Scene) -> Segmentation:
        """The result is measured on the frame as it was recorded."""
        values = self._sampled(scene)
        expected = self._expected(values)
        found = self._labelled(scene, expected, refit=False)
        levels = self._levels(values, self._members(found))
        if max(self._move(levels, expected), self._move(levels, self.refitted_at)) > (
            _MOVE_WORTH_A_REFIT
        ):
            found, self.refitted_at = self._refitted(scene, levels), levels
        self.values, self.members = values, self._members(found)
        self.levels = self._levels(values, self.members)
        self.gain, offset = self._fading(self.levels)
        newcomers = (self.levels - offset) / self.gain
        self.anchors = np.where(np.isnan(self.anchors), newcomers, self.anchors)
        return replace(found, scene=scene)

    def _refitted(self, scene: Scene, levels: np.ndarray) -> Segmentation:
        """A class that has left the frame would move onto another. The old model then stays."""
        if self.refits:
            found = self._labelled(scene, levels, refit=True)
            moves = _distances(found.model.means - self.model.means, self.model)
            if (moves <= _MOVE_THAT_LOSES_A_CLASS * _gaps(self.model)).all():
                self.model = found.model
                return found
        return self._labelled(scene, levels, refit=False)

    def _labelled(self, scene: Scene, levels: np.ndarray, refit: bool) -> Segmentation:
        gains, offsets = self._fading(levels)
        kept = np.concatenate([self.model.padding, self.model.constants])
        bands = list(scene.bands)
        for column, band in enumerate(self.model.bands):
            restored = ((bands[band] - offsets[band]) / gains[band]).astype(np.float32)
            for value in kept[:, column]:  # Padding and saturation do not fade.
                restored[bands[band] == value] = value
            bands[band] = restored
        settings = self.settings.applying(self.model)
        if refit:
            settings = replace(settings, refit=True, beta=self.settings.beta, as_published=False)
        return job.segment(replace(scene, bands=bands), settings)

    def _expected(self, values: np.ndarray) -> np.ndarray:
        """The levels of the classes in a frame that has no labels yet.

        One estimate assumes that things stay in place, and the other that the classes keep their
        shares. Fading is gradual and those failures are not, so the nearer one is believed.
        """
        in_place = self._levels(values, self.members)
        by_rank = np.full_like(in_place, np.nan)
        for band, (before, now) in enumerate(zip(self.values, values, strict=True)):
            if np.isfinite(now).any():
                before = np.sort(before[np.isfinite(before)])
                sides = [
                    before.searchsorted(self.levels[:, band], side) for side in ("left", "right")
                ]
                by_rank[:, band] = np.nanquantile(now, np.mean(sides, 0) / max(len(before), 1))
        by_rank[np.isnan(self.levels)] = np.nan
        ratios = np.log([self._contrast(in_place), self._contrast(by_rank)])
        nearer = int(np.abs(ratios).argmin())
        is_gradual = abs(ratios[nearer]) <= np.log(_GRADUAL_CHANGE)
        agree = np.ptp(ratios) <= np.log(_AGREEING_ESTIMATES)
        if is_gradual or (agree and ratios[nearer] > np.log(_LEAST_CONTRAST)):
            return (in_place, by_rank)[nearer]
        return self.levels

    def _contrast(self, levels: np.ndarray) -> float:
        """That between the classes at these levels, as a multiple of the last frame's."""
        both = np.isfinite(levels + self.levels).all(axis=1)
        if both.sum() < 2:
            return 1.0
        noise = _deviations(self.model)
        new, old = ((each[both] - each[both].mean(0)) / noise for each in (levels, self.levels))
        return max(float(np.sum(new * old) / (np.sum(old**2) or 1)), _LEAST_CONTRAST / 2)

    def _fading(self, levels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each band's gain and offset from the reference to these levels, by least squares.

        A band in which the classes do not differ keeps its last gain.
        """
        both = np.isfinite(levels + self.anchors).all(axis=1)
        if not both.any():
            return self.gain, np.zeros_like(self.gain)
        shares = np.bincount(self.members + 1, minlength=len(both) + 1)[1:] / len(self.members)
        weights = np.clip(shares[both] / _FULL_WEIGHT_SHARE, 0.01, 1)
        before, now = self.anchors[both], levels[both]
        centre, moved = (np.average(each, 0, weights) for each in (before, now))
        inertia = (0.1 * _deviations(self.model)) ** 2
        covariance = weights @ ((before - centre) * (now - moved)) + inertia * self.gain
        gain = covariance / (weights @ (before - centre) ** 2 + inertia)
        gain = np.maximum(gain, _LEAST_CONTRAST * self.gain)
        return gain, moved - gain * centre

    def _move(self, levels: np.ndarray, others: np.ndarray) -> float:
        moves = _distances((levels - others) / self.gain, self.model) / _gaps(self.model)
        return float(np.nan_to_num(moves).max())

    def _sampled(self, scene: Scene) -> np.ndarray:
        return np.where(scene.mask.flat[self.sites], scene.values(self.sites), np.nan)

    def _members(self, found: Segmentation) -> np.ndarray:
        """The index of the class at each site, or -1."""
        matches = found.labels.flat[self.sites] == found.classes[:, None]
        return np.where(matches.any(axis=0), matches.argmax(axis=0), -1)

    def _levels(self, values: np.ndarray, members: np.ndarray) -> np.ndarray:
        levels = np.full(self.model.means.shape, np.nan)
        for k in range(len(levels)):
            own = values[:, (members == k) & np.isfinite(values[0])]
            if own.shape[1] >= _FEWEST_SITES:
                # The mean of the middle half: robust, and not bound to whole numbers.
                quarter = own.shape[1] // 4
                levels[k] = np.sort(own)[:, quarter:-quarter].mean(axis=1)
        return levels


def _deviations(model: Model) -> np.ndarray:
    """The spread within the classes, in each band."""
    return np.sqrt(model.covariances.diagonal(axis1=1, axis2=2).mean(axis=0)) + 1e-30


def _distances(differences: np.ndarray, model: Model) -> np.ndarray:
    return np.linalg.norm((differences / _deviations(model))[..., model.bands], axis=-1)


def _gaps(model: Model) -> np.ndarray:
    """From each class to its nearest, in those spreads."""
    apart = _distances(model.means[:, None] - model.means, model)
    np.fill_diagonal(apart, np.inf)
    return np.maximum(apart.min(axis=1), 1e-9)
