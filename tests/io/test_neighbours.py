"""Files as real programs save them, each a neighbour of one that was once misread."""

import numpy as np
import pytest
import tifffile

from mrfseg import io
from tests.io.makers import noise


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("grid", [(20, 30), (3, 20, 30)])
@pytest.mark.parametrize("name", ["seeds.npy", "seeds.tif", "seeds.ome.tif"])
def test_one_frame_of_the_seeds_on_a_film(name, grid):
    seeds = noise(5, *grid) % 3
    seeds[1] = 0
    like = io.Scan(seeds[0], geometry=io.Geometry(grid, "ZYX"[-len(grid) :]))
    if name == "seeds.npy":
        np.save(name, seeds)
    else:
        notes = {"axes": "T" + like.geometry.axes} if "ome" in name else {}
        tifffile.imwrite(name, seeds, photometric="minisblack", metadata=notes)
    assert np.array_equal(io.read_seeds(name, like, time=4).data, seeds[4])
    assert not io.read_mask(name, like, time=1).any()
