"""Limits under which small images take every path that large ones do."""

import numpy as np
import pytest

from mrfseg.tiled import segment, tiling


@pytest.fixture(autouse=True)
def small_tiles(monkeypatch):
    monkeypatch.setattr(tiling, "TILE_PIXELS", {2: 100**2, 3: 28**3})
    monkeypatch.setattr(tiling, "_SURVEY_BYTES", 200_000)
    monkeypatch.setattr(segment, "MOST_SAMPLE_PIXELS", 5000)


def agreement(first, second):
    return np.mean(np.asarray(first) == np.asarray(second))
