"""Labels keep their meaning through a film, whatever else changes."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import mrfseg
from mrfseg.jobs.inputs import checked_scene
from mrfseg.jobs.segment.film import segment_film
from mrfseg.jobs.segment.settings import Settings

FRAMES = 8
DOWN, ACROSS = np.indices((96, 96))


def cells(shift=0, nucleus=7, body=16):
    distance = np.hypot((DOWN + shift) % 48 - 24, (ACROSS + shift) % 48 - 24)
    return 1 + (distance < body) + (distance < nucleus)


def fade(frame):
    return 0.5 ** (frame / (FRAMES - 1))


USUAL = np.array([0, 40, 140, 240])
# The truth and the level of each class, by frame.
FILMS = {
    "bleaching": lambda t: (cells(), USUAL * fade(t)),
    "a camera's offset": lambda t: (cells(), 1000 + USUAL * fade(t)),
    "brightening": lambda t: (cells(), USUAL / fade(t)),
    "one dye bleaches": lambda t: (cells(), [0, 40, 140, 200 + 200 * (2 * fade(t) - 1)]),
    "a sudden drop": lambda t: (cells(), USUAL * (1 if t < 4 else 0.5)),
    "things jump about": lambda t: (cells(19 * t), USUAL * fade(t)),
    "things grow": lambda t: (cells(0, 5 + t, 12 + 1.4 * t), USUAL * fade(t)),
    "a class leaves": lambda t: (cells(nucleus=7 * (t < 3)), USUAL * fade(t)),
    "a class arrives": lambda t: (cells(nucleus=7 * (t > 2)), USUAL * fade(t)),
    "all but one leave": lambda t: (cells(0, *[(7, 16), (0, 0)][2 < t < 5]), USUAL * fade(t)),
}


@pytest.mark.parametrize("name", FILMS)
def test_each_class_keeps_its_label_and_its_size(name):
    truths, levels = zip(*map(FILMS[name], range(FRAMES)), strict=True)

    def read(frame):
        clean = np.asarray(levels[frame], float)[truths[frame]]
        return checked_scene(np.random.default_rng(frame).normal(clean, 14).round())

    results = dict(segment_film(read, FRAMES, Settings.of(n_classes=3)))
    assert sorted(results) == [*range(FRAMES)]
    for frame, found in results.items():
        assert np.mean(found.labels == truths[frame]) > 0.99, frame
        sizes = np.bincount(truths[frame].ravel(), minlength=4)[1:]
        assert found.counts == pytest.approx(sizes, rel=0.03, abs=12), frame
        assert found.measurements.means[0] == pytest.approx(levels[frame][1], abs=1.5)


def test_in_a_noisy_film_the_last_frame_helps():
    frames = [np.random.default_rng(t).normal(USUAL[cells()] * fade(t), 38) for t in range(FRAMES)]
    results = dict(
        segment_film(lambda t: checked_scene(frames[t]), FRAMES, Settings.of(n_classes=3))
    )
    alone = mrfseg.segment(frames[-1], 3).labels
    assert np.sum(results[FRAMES - 1].labels != cells()) < np.sum(alone != cells())


def test_specks_of_a_class_that_has_left_do_not_take_over_its_neighbour():
    field = gaussian_filter(np.random.default_rng(1).normal(size=(8, 96, 96)), (2, 5, 5))
    whole = 1 + np.digitize(field, np.quantile(field, [0.6, 0.88]))
    truths = [whole.clip(max=3 if frame < 2 else 2) for frame in range(FRAMES)]

    def read(frame):
        clean = np.array([0, 30, 100, 180])[truths[frame]] * fade(frame)
        return checked_scene(np.random.default_rng(frame).normal(clean, 15), None)

    for frame, found in segment_film(read, FRAMES, Settings.of(n_classes=3)):
        assert np.mean(found.labels == truths[frame]) > 0.95


def test_a_blurred_films_classes_keep_their_sizes_as_the_noise_grows():
    field = gaussian_filter(np.random.default_rng(1).normal(size=(16, 96, 96)), (2, 5, 5))
    truth = np.digitize(field, np.quantile(field, [0.6, 0.88]))
    clean = gaussian_filter(np.array([30.0, 100, 180])[truth], (0.5, 1.5, 1.5))

    def read(frame):
        return checked_scene(np.random.default_rng(frame).normal(clean * 0.71**frame, 10), None)

    first, *others = (found.counts for _, found in segment_film(read, 3, Settings.of(n_classes=3)))
    assert np.abs(np.divide(others, first) - 1).max() < 0.03
