"""`segment` with the real backbone, on an image of few patches."""

from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from scenes import accuracy
from weaves import woven

import mrfseg
from mrfseg import InputError, Model
from mrfseg.learning import embedding

IMAGE, TRUTH, STROKES = woven()


@pytest.fixture(scope="module")
def learnt():
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(embedding._PATCHES, 2, 200)
        return mrfseg.segment(IMAGE, seeds=STROKES, features="pretrained")


def test_a_saved_model_labels_another_image_whole_and_by_tiles(learnt, monkeypatch):
    assert learnt.features == "pretrained" and accuracy(learnt.labels, TRUTH) > 0.92
    monkeypatch.setattr("mrfseg.tiled.tiling.TILE_PIXELS", {2: 1 << 14})
    other, truth, _ = woven((60, 640), seed=1, cell=60)
    model = Model.from_json(learnt.model.to_json())
    whole, tiled = (mrfseg.segment(each, model=model) for each in (other, da.from_array(other)))
    assert accuracy(whole.labels, truth) > 0.85
    assert tiled.labels.npartitions > 1 and np.mean(tiled.labels.compute() == whole.labels) > 0.999


def test_a_model_refuses_other_weights(learnt):
    classifier = learnt.model.likelihood
    name, revision, _ = classifier.embedding.identity
    other = replace(classifier.embedding, identity=(name, revision, "0" * 64))
    model = replace(learnt.model, likelihood=replace(classifier, embedding=other))
    with pytest.raises(InputError, match="other weights"):
        mrfseg.segment(IMAGE, model=model)


def test_a_volume_of_many_bands(monkeypatch):
    monkeypatch.setitem(embedding._PATCHES, 3, 200)
    image, truth, strokes = woven((14, 48, 96), cell=48)
    bands = np.stack([image * gain for gain in (1, 20, 300, 7, 50)]).astype(np.uint16)
    result = mrfseg.segment(bands, seeds=strokes, channel_axis=0, features="pretrained")
    assert accuracy(result.labels, truth) > 0.85
