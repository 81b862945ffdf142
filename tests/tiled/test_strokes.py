"""Learning texture by tiles."""

import dask.array as da
import numpy as np
import pytest
from weaves import woven

import mrfseg


@pytest.mark.parametrize("shape", [(200, 700), (20, 30, 200)])
def test_tiles_learn_the_model_of_the_whole_and_leave_no_seams(shape):
    image, _, strokes = woven(shape, cell=48 if len(shape) == 2 else 20)
    image[..., :20] = np.nan
    options = {"seeds": strokes, "features": "texture", "channel_axis": None}
    whole, lazy = mrfseg.segment(image, **options), mrfseg.segment(da.from_array(image), **options)
    assert lazy.labels.npartitions > 1
    assert lazy.model.to_json() == whole.model.to_json()
    assert np.mean(lazy.labels.compute() == whole.labels) > 0.999
    assert np.mean(abs(lazy.uncertainty.compute() - whole.uncertainty)) < 1e-3
    applied = [
        mrfseg.segment(each, model=whole.model).labels for each in (da.from_array(image), image)
    ]
    assert np.mean(applied[0].compute() == applied[1]) > 0.999
