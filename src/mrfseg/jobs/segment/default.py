"""The default recipe: a judge finds the classes in a sample. See docs/defaults.md."""

from dataclasses import replace

import numpy as np

from mrfseg.errors import warn
from mrfseg.jobs.inputs import ClassCount, Scene
from mrfseg.jobs.segment import ellipsoids, notes
from mrfseg.jobs.segment import label as fixed
from mrfseg.jobs.segment.counting import count_classes
from mrfseg.jobs.segment.label import Labelled
from mrfseg.jobs.segment.refit import Fit
from mrfseg.jobs.segment.sample import Sample
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.shading import corrected_sample, fitted_shading
from mrfseg.jobs.segment.starts import has_few_values
from mrfseg.models.discovery import smoothing
from mrfseg.models.discovery.judge import Hearing, Verdict
from mrfseg.models.discovery.lattice import Lattice, spread_evenly
from mrfseg.models.discovery.padding import constants, find_padding
from mrfseg.models.model import Model
from mrfseg.models.rims import without_rims
from mrfseg.models.screening import equal_to
from mrfseg.potts.prior import PULL_IF_WHITE, couplings
from mrfseg.sampling import values_at


def fit(sample: Sample, k: ClassCount, given: Model | None, settings: Settings) -> Fit:
    """Set padding aside, take out any shading, find the classes, and choose their smoothing."""
    sample = sample.upright()
    sample = replace(sample, scene=sample.scene.each(np.ascontiguousarray))
    scene, count = sample.scene, None if k == "auto" else k
    lattice, hearing = Lattice(scene.mask, scene.spacing), None
    if given:
        padding = given.padding
        for value in padding:
            lattice = lattice.without(equal_to(scene.bands, value))
        if not len(lattice.at):
            return Fit(replace(given, beta=given.beta or 0.0))
    else:
        unseeded = [v for v in constants(scene.bands, lattice) if not _is_seeded(sample.seeded, v)]
        places = sample.layout or sample.coordinates
        padding, lattice, hearing = find_padding(scene.bands, lattice, places, unseeded, count)
    said, shading = notes.of_padding(padding), None
    sample = replace(sample, scene=replace(scene, mask=lattice.usable))
    if settings.bias_field:
        shading, hearing = fitted_shading(sample, lattice, count, given), None
        sample = corrected_sample(sample, shading, given.constants if given else padding[:0])

    if given and given.likelihood and not settings.refit:
        return Fit(given, shading=shading)
    scene, verdict, found = sample.scene, None, None
    if sample.seeded.seeds is None and not (given and (scene.priors or not given.likelihood)):
        hearing = hearing or Hearing.of(scene.bands, lattice, count)
        count = count or count_classes(scene, hearing)
        if settings.start == "auto" and not has_few_values(scene, count):
            verdict = hearing.verdict(count)
        if verdict and settings.variance == "auto" and settings.class_model == "gaussian":
            found = _judged(scene, hearing, verdict, given, settings)
    if found is None:
        assert count
        labels = verdict.labels().astype(np.int32) if verdict and not scene.priors else None
        given = given and replace(given, likelihood=None, temperature=None, rim_width=0)
        found = ellipsoids.fit(sample, lattice, count, given, settings, labels)
    model = replace(found.model, padding=padding)
    return replace(found, model=model, shading=shading, notes=(*said, *found.notes))


def label(scene: Scene, fit: Fit, settings: Settings, last: Labelled | None) -> Labelled:
    """Label the whole scene, and give its rims to the classes that they are blends of."""
    labelled, model = _solved(scene, fit, settings, last), fit.model
    if not model.rim_width:
        return labelled
    labels = without_rims(labelled.labels, scene.bands, model.means, model.rim_width)
    if scene.seeds is not None:
        labels = np.where(scene.seeds > 0, labelled.labels, labels)
    return replace(labelled, labels=labels)


def _solved(scene: Scene, fit: Fit, settings: Settings, last: Labelled | None) -> Labelled:
    """By mean field. Other methods go on from there."""
    if settings.estimates_nothing:
        return fixed.label(scene, fit.model, settings)
    model, by_mean_field = fit.model, settings.for_fitting()
    start = last.start_for(scene, model) if last else None
    labelled = fixed.label(scene, model, _with_beta(by_mean_field, model, scene), start)
    if settings.method == by_mean_field.method:
        return labelled
    labels = labelled.labels.astype(np.int32)
    del labelled  # So that two solvers never stand side by side.
    if model.likelihood or (settings.beta is not None and not settings.refit):
        return fixed.label(scene, model, _with_beta(settings, model, scene), labels)
    return ellipsoids.relabel(scene, fit, settings, labels)


def _judged(
    scene: Scene, hearing: Hearing, verdict: Verdict, given: Model | None, settings: Settings
) -> Fit | None:
    """The verdict's classes as mixtures; None if an atlas has classes that values do not show."""
    is_needless = settings.n_classes != "auto" and hearing.shows_fewer(len(verdict.dices))
    order = _order_in_atlas(scene, hearing.lattice, verdict) if scene.priors else None
    if scene.priors and (order is None or is_needless):
        return None
    model, k = _model(scene, hearing, verdict, settings), len(verdict.dices)
    if order is not None:  # The atlas says how common each class is, and where it may lie.
        model = replace(model.reordered(order), weights=np.full(k, 1 / k), rim_width=0)
    elif given:
        model = _in_order_of(given, model)
    elif is_needless:
        warn(f"two classes are hard to tell apart: the image may hold fewer than {k} classes")
    said = () if scene.priors else notes.of_doubt(scene, hearing, verdict)
    # Finding the classes is the first iteration, and labelling under them the second.
    converged = settings.max_iter > 1
    return Fit(model, variance="a mixture for each class", notes=said, converged=converged)


def _order_in_atlas(scene: Scene, lattice: Lattice, verdict: Verdict) -> np.ndarray | None:
    """For each plane of the atlas, the class that it favours most; None unless they pair off."""
    at, k = lattice.at[spread_evenly(len(lattice.at), 1 << 16)], len(verdict.dices)
    shares = np.fmax(values_at(scene.priors or [], at), 0) + 1e-9
    members = verdict.labels()[at] == np.arange(k)[:, None]
    favour = shares / shares.sum(axis=0) @ members.T / members.sum(axis=1).clip(1)
    order = (favour + 1e-6 * np.eye(k)).argmax(axis=1)  # A flat atlas leaves the order as it is.
    return order if len(set(order)) == k else None


def _model(scene: Scene, hearing: Hearing, verdict: Verdict, settings: Settings) -> Model:
    bands, lattice, k = scene.bands, hearing.lattice, len(verdict.dices)
    classes = smoothing.classes_of(bands, lattice, labels := verdict.labels(), k)
    cues = smoothing.choice_cues(bands, hearing, verdict, labels, classes)
    matched, pull, temperature, rim_width = smoothing.choose(cues)
    rim_width *= k > 2 and settings.beta != 0
    weights = np.full(k, 1 / k)
    if matched:
        weights = smoothing.matched_weights(bands, lattice, labels, classes.mixtures, pull)
    return Model(
        classes.means,
        classes.covariances,
        likelihood=classes.mixtures,
        weights=weights,
        connectivity=1,
        beta=pull / _total_coupling(scene, 1),
        grain=max(pull / PULL_IF_WHITE, 1.0),
        temperature=temperature,
        rim_width=smoothing.harmless_width(bands, lattice, labels, classes, rim_width),
    )


def _with_beta(settings: Settings, model: Model, scene: Scene) -> Settings:
    """Unless a beta was asked for, the one that pulls as hard as the model's."""
    if settings.beta is not None or model.beta is None:
        return settings
    own, wanted = (
        _total_coupling(scene, c or 1) for c in (model.connectivity, settings.connectivity)
    )
    return replace(settings, beta=model.beta * (own / wanted))


def _total_coupling(scene: Scene, connectivity: int) -> float:
    return 2 * sum(couplings(scene.mask.ndim, connectivity, scene.spacing).values())


def _in_order_of(given: Model, found: Model) -> Model:
    """The found classes, each in the place of the given one that it is most like."""
    from scipy.optimize import linear_sum_assignment  # Slow to import.

    unit = np.sqrt(given.covariances.diagonal(axis1=1, axis2=2).mean(axis=0))
    # Squares keep the classes' order under any change of gain or offset.
    apart = np.square((given.means[:, None] - found.means) / unit).sum(axis=2)
    ordered = found.reordered(linear_sum_assignment(apart)[1])
    return replace(ordered, classes=given.classes, class_names=given.class_names)


def _is_seeded(scene: Scene, value: np.ndarray) -> bool:
    """Whether most of some class's seeds lie on this value, which is then no padding."""
    if scene.seeds is None:
        return False
    marked = np.flatnonzero(scene.seeds)
    codes, on_it = scene.seeds.ravel()[marked], equal_to(list(scene.values(marked)), value)
    return bool(np.any(2 * np.bincount(codes, on_it) > np.bincount(codes)))
