"""A film, frame by frame, with labels that keep their meaning while the signal fades.

One frame gives the model. Each other frame is brought back to that frame's brightness, by the gain
and offset that carry its classes' levels onto the reference's, and is labelled under the model.
The model is refitted whenever the levels have moved, since the noise does not fade with them.
In a noisy film, each pixel also leans a little towards its label in the frame before.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from mrfseg.errors import InputError, warn, withheld_warnings
from mrfseg.jobs.inputs import NOTHING_LEFT, Scene
from mrfseg.jobs.segment import job
from mrfseg.jobs.segment.rehearsal import noise_variances, rehearsed
from mrfseg.jobs.segment.result import Segmentation
from mrfseg.jobs.segment.settings import Settings
from mrfseg.models.model import Model
from mrfseg.resources import serial_blas
from mrfseg.sampling import spread_out

_SITES, _FEWEST_SITES = 1 << 16, 16
_FULL_WEIGHT_SHARE = 0.05
# As shares of the gap between a class and its nearest.
_MOVE_WORTH_A_REFIT, _MISFIT_OF_A_FADE, _MOVE_THAT_LOSES_A_CLASS = 0.03, 0.15, 0.25
# As ratios of the contrast between classes.
_GRADUAL_CHANGE, _AGREEING_ESTIMATES, _LEAST_CONTRAST = 1.35, 1.25, 0.1
_CLEARER_FRAME = 1.25
_MOST_ROUNDS = 3
# Changing a label costs this share of the evidence that a real change brings. More makes moving
# things lag. Beyond this gap between classes, the last frame adds nothing.
_COST_OF_CHANGE, _CLEAR_GAP = 0.22, 4.0


def segment_film(
    read: Callable[[int], Scene],
    count: int,
    settings: Settings,
    refit: bool = True,
    seeded: int = 0,
) -> Iterator[tuple[int, Segmentation | InputError]]:
    """Yield each frame's number with its result, or with the reason why it has none.

    `read` gives a frame by its number, and only a few are held at a time. The reference comes
    first, then the later frames, then the earlier ones backwards. The classes are learnt
    from any seeds in the frame `seeded`.
    """
    start, reference = _reference(read, count, settings, seeded)
    yield start, reference
    for frames in (range(start + 1, count), range(start - 1, -1, -1)):
        follower = FrameTracker(reference, settings, refit)
        for frame in frames:
            scene = read(frame)
            try:
                yield frame, follower.label(scene)
            except InputError as error:
                yield frame, error


def _reference(
    read: Callable[[int], Scene], count: int, settings: Settings, seeded: int
) -> tuple[int, Segmentation]:
    """The first frame, unless the middle or the last shows the classes much more clearly."""
    first = read(seeded)
    if count == 1 or settings.model or first.seeds is not None:
        return seeded, job.segment(first, settings)
    best, clarity, failure = None, (0, 0.0), None
    for frame in sorted({0, count // 2, count - 1}):
        try:
            with withheld_warnings() as doubts:
                found = job.segment(read(frame) if frame else first, settings)
        except InputError as error:
            failure = failure or error
            continue
        classes, gap = len(found.classes), _gaps(found.model).min()
        if (classes, gap) > clarity:
            best, clarity = (frame, found, doubts), (classes, gap * _CLEARER_FRAME)
    if best is None:
        raise failure or InputError(NOTHING_LEFT)
    for message in best[2]:
        warn(message)
    return best[:2]


class FrameTracker:
    """Labels one frame after another, starting beside the reference."""

    def __init__(self, reference: Segmentation, settings: Settings, refit: bool) -> None:
        self.settings, self.model = settings, reference.model
        self.refits = refit and settings.traits.smooths and not self.model.reach
        self.sites = spread_out(reference.scene.mask, _SITES)
        self.values, self.members = self._sampled(reference.scene), self._members(reference)
        self.levels = self.reference_levels = self.refitted_at = self._levels(
            self.values, self.members
        )
        """Shape `(K, C)`, and NaN for a class that is absent: those of the last frame, of the
        reference, and of the last frame that the model was fitted to."""
        self.gain = np.ones(len(self.values))
        self.reference = reference
        self.variances = noise_variances(reference.scene, reference, self.sites)
        self.labels, self.unit = reference.labels, _deviations(self.model)
        self.noise = self._noise(self.values, self.members, self.levels)

    @serial_blas
    def label(self, scene: Scene) -> Segmentation:
        """Label the next frame. Its measurements are of the frame as it was recorded."""
        values, guided = self._sampled(scene), self._with_last_labels(scene, self.labels)
        levels = self._expected(values)
        for _ in range(_MOST_ROUNDS):
            found = self._labelled(guided, expected := levels, refit=False)
            levels = self._levels(values, self._members(found))
            if not self._differ(levels, expected):
                break
        if self.refits and self._differ(levels, self.refitted_at):
            self._refit(scene, levels, self._noise(values, self._members(found), levels))
            gain = self._gain_and_offset(levels, self.reference_levels, self.gain)[0]
            added = noise_variances(scene, found, self.sites) / gain**2 - self.variances
            if np.isfinite(added).all():
                scene_then = self._with_last_labels(self.reference.scene, self.reference.labels)
                then = replace(self.reference, scene=scene_then)
                self.model = rehearsed(self.model, then, added, self.settings)
            found = self._labelled(guided, levels, refit=False)
        self.values, self.members, self.labels = values, self._members(found), found.labels
        self.levels = self._levels(values, self.members)
        self.gain, offset = self._gain_and_offset(self.levels, self.reference_levels, self.gain)
        newcomers = (self.levels - offset) / self.gain
        self.reference_levels = np.where(
            np.isnan(self.reference_levels), newcomers, self.reference_levels
        )
        return replace(found, scene=scene)

    def _with_last_labels(self, scene: Scene, last: np.ndarray) -> Scene:
        """Give the scene priors that favour each pixel's last label."""
        if (gap := _gaps(self.model).min()) >= _CLEAR_GAP or not self.settings.traits.smooths:
            return scene
        odds = np.float32(np.exp(-_COST_OF_CHANGE * gap**2 / 2))
        priors = [np.where(last == code, 1, odds) for code in self.model.classes]
        if scene.priors:
            priors = [ours * theirs for ours, theirs in zip(priors, scene.priors, strict=True)]
        return replace(scene, priors=priors)

    def _refit(self, scene: Scene, levels: np.ndarray, noise: float) -> None:
        """Fit the model to this frame.

        A class that has left the frame would move onto another. If one does, the classes stay
        where they were, as Gaussians that are widened to the new noise.
        """
        model = self._labelled(scene, levels, refit=True).model
        moves = _distances(model.means - self.model.means, self.model)
        if (moves > _MOVE_THAT_LOSES_A_CLASS * _gaps(self.model)).any():
            growth = noise / self.noise if noise and self.noise else 1.0
            model = replace(
                self.model, covariances=self.model.covariances * growth**2, likelihood=None
            )
        self.model, self.refitted_at, self.noise = model, levels, noise

    def _noise(self, values: np.ndarray, members: np.ndarray, levels: np.ndarray) -> float:
        """The usual distance of a pixel from its class's level, at the reference's brightness."""
        gain = self._gain_and_offset(levels, self.reference_levels, self.gain)[0]
        gaps = ((values.T - levels[members]) / gain / self.unit)[members >= 0]
        gaps = np.linalg.norm(gaps[:, self.model.bands], axis=1)
        return float(np.nanmean(gaps)) if np.isfinite(gaps).any() else 0.0

    def _labelled(self, scene: Scene, levels: np.ndarray, refit: bool) -> Segmentation:
        gains, offsets = self._gain_and_offset(levels, self.reference_levels, self.gain)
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
        agree = np.isfinite(ratios).all() and np.ptp(ratios) <= np.log(_AGREEING_ESTIMATES)
        return (in_place, by_rank)[nearer] if is_gradual or agree else self.levels

    def _contrast(self, levels: np.ndarray) -> float:
        """Divide the contrast at these levels by the last frame's; infinite if it is no fade."""
        both = np.isfinite(levels + self.levels).all(axis=1)
        if both.sum() < 2:
            return 1.0
        gain, offset = self._gain_and_offset(levels, self.levels, np.ones_like(self.gain))
        misfit = _distances(((levels - offset) / gain - self.levels) / self.gain, self.model)
        spans = (np.ptp(each[both], axis=0) / self.gain for each in (levels, self.levels))
        new, old = (_distances(span, self.model) for span in spans)
        is_a_fade = (misfit <= _MISFIT_OF_A_FADE * _gaps(self.model))[both].all()
        return float(new / old) if is_a_fade and new > _LEAST_CONTRAST * old > 0 else np.inf

    def _gain_and_offset(
        self, levels: np.ndarray, former: np.ndarray, usual: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each band's gain and offset from the `former` levels to these, by least squares.

        A band in which the classes do not differ keeps the `usual` gain.
        """
        both = np.isfinite(levels + former).all(axis=1)
        if not both.any():
            return usual, np.zeros_like(usual)
        shares = np.bincount(self.members + 1, minlength=len(both) + 1)[1:] / len(self.members)
        weights = np.clip(shares[both] / _FULL_WEIGHT_SHARE, 0.01, 1)
        before, now = former[both], levels[both]
        centre, moved = (np.average(each, 0, weights) for each in (before, now))
        inertia = (0.1 * _deviations(self.model)) ** 2
        covariance = weights @ ((before - centre) * (now - moved)) + inertia * usual
        gain = covariance / (weights @ (before - centre) ** 2 + inertia)
        gain = np.maximum(gain, _LEAST_CONTRAST * usual)
        return gain, moved - gain * centre

    def _differ(self, levels: np.ndarray, others: np.ndarray) -> bool:
        moves = _distances((levels - others) / self.gain, self.model) / _gaps(self.model)
        has_arrived = np.isnan(others[:, 0]) & ~np.isnan(levels[:, 0])
        return bool(np.any(has_arrived | (moves > _MOVE_WORTH_A_REFIT)))

    def _sampled(self, scene: Scene) -> np.ndarray:
        return np.where(scene.mask.flat[self.sites], scene.values(self.sites), np.nan)

    def _members(self, found: Segmentation) -> np.ndarray:
        """The index of the class at each site; or -1 on specks and rims, which would pull the
        levels towards one another."""
        labels, width = found.labels.ravel(), found.labels.shape[-1]
        around = labels.take(
            self.sites + np.array([[0], [-1], [1], [-width], [width]]), mode="clip"
        )
        matches = (around == found.classes[:, None, None]).all(axis=1)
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
    """The distance from each class to its nearest, in units of `_deviations`."""
    apart = _distances(model.means[:, None] - model.means, model)
    np.fill_diagonal(apart, np.inf)
    return np.maximum(apart.min(axis=1), 1e-9)
