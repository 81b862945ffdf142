import numpy as np
import pytest

from benchmarks import regions_study
from mrfseg.jobs.regions import mapml


@pytest.mark.parametrize("race", [race for race in regions_study.RACES if "original" in race[0]])
def test_neither_side_of_the_papers_race_takes_our_shortcut(race, monkeypatch):
    monkeypatch.delattr(mapml, "_draft")
    rgb = np.zeros((150, 160, 3), np.uint8)
    rgb[:, 80:] = 200, 90, 20
    for method in race:
        assert len(np.unique(regions_study.METHODS[method](rgb))) == 2
