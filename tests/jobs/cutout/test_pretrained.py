"""`cutout` with the real backbone."""

import numpy as np
import pytest
from skimage import data

from mrfseg import InputError, cutout
from mrfseg.features.pretrained.transformer import Transformer


@pytest.fixture
def passes(monkeypatch):
    """The pictures that reach the network."""
    seen, forward = [], Transformer.__call__
    monkeypatch.setattr(Transformer, "__call__", lambda *call: seen.append(call) or forward(*call))
    return seen


def test_an_object_that_differs_in_texture_alone(passes):
    rows, columns = np.indices((300, 400))
    disc = np.hypot(rows - 150, columns - 200) < 110
    brick, gravel = (each[:300, :400] for each in (data.brick(), data.gravel()))
    picture = np.where(disc, *((each - each.mean()) / each.std() for each in (brick, gravel)))
    marks = np.zeros(disc.shape, np.uint8)
    marks[150, 110:170], marks[285, 20:120] = 1, 2

    def iou(**options):
        found = cutout(picture, marks, background=2, **options).foreground
        return (found & disc).sum() / (found | disc).sum()

    assert iou(features="pretrained") > 0.9
    marks[20, 300:380] = 2
    assert iou(features="pretrained") > 0.9
    assert iou(features="pretrained", box=(80, 30, 320, 270)) > 0.9
    assert len(passes) == 1


def test_several_objects_and_a_box_alone():
    rows, columns = np.indices((120, 200))
    disc, square = (
        np.hypot(rows - 60, columns - 55) < 35,
        np.maximum(abs(rows - 60), abs(columns - 145)) < 25,
    )
    picture = np.select(
        [disc[..., None], square[..., None]], [(200, 60, 40), (50, 70, 210)], (60, 150, 70)
    )
    marks = np.zeros(disc.shape, np.uint8)
    marks[60, 40:70], marks[60, 135:155], marks[112, 20:180] = 4, 9, 2
    labels = cutout(picture, marks, features="pretrained").labels
    assert np.array_equal(labels, np.select([disc, square], [4, 9], 2))
    assert np.array_equal(
        cutout(picture, box=(10, 15, 105, 105), features="pretrained").foreground, disc
    )


def test_a_volume():
    radius = np.linalg.norm(np.indices((20, 24, 24)) - 11, axis=0)
    marks = np.zeros(radius.shape, np.uint8)
    marks[11][abs(radius[11] - 10) < 0.5], marks[11, 11, 8:15] = 2, 1
    found = cutout((radius < 7) * 1.0, marks, features="pretrained").foreground
    assert (found != (radius < 7)).sum() < 0.05 * (radius < 7).sum()


@pytest.mark.parametrize(
    ("options", "message"),
    [({"features": "texture"}, "pretrained"), ({"backbone": "a/b"}, "only with features")],
)
def test_bad_options(options, message):
    with pytest.raises(InputError, match=message):
        cutout(np.zeros((9, 9)), box=(1, 1, 5, 5), **options)
