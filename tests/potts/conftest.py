import pytest

from mrfseg import maxflow, resources
from mrfseg.maxflow import diffusion
from mrfseg.potts import expansion


@pytest.fixture(params=["trees", "waves"])
def many_strips(monkeypatch, request):
    if request.param == "waves":
        monkeypatch.setattr(maxflow, "_WORK_PER_EDGE", 0)
        monkeypatch.setattr(maxflow, "_LONG_PATH", 0)
        monkeypatch.setattr(maxflow, "_LEAST_PATIENCE", 4)
    monkeypatch.setattr(maxflow, "_SMALLEST_STRIP", 128)
    monkeypatch.setattr(maxflow, "_STRIP_PER_REACH", 1)
    monkeypatch.setattr(diffusion, "_FEWEST_BLOCKS", 0)
    monkeypatch.setattr(expansion, "_BLOCKS_PER_TASK", 8)
    with resources.threads(3):
        yield
