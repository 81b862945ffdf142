"""With the real backbone, which the first run downloads."""

import numpy as np
import pytest
from PIL import Image
from skimage import data
from typer.testing import CliRunner

from mrfseg import InputError, regions
from mrfseg.cli import app
from mrfseg.metrics import region_scores

PHOTO = np.array(Image.fromarray(data.astronaut()).reduce(3))


def test_things_of_one_tone_stay_whole_and_apart():
    left, right = data.brick()[:240, :180], data.grass()[:240, :180]
    picture = np.hstack([(each - each.mean()) / each.std() for each in (left, right)])
    truth, inside = np.indices(picture.shape)[1] >= 180, np.indices(picture.shape)[0] >= 20
    labels = regions(picture, features="pretrained", mask=inside).labels
    assert np.array_equal(labels > 0, inside)
    assert region_scores(truth[inside], labels[inside]).covering > 0.9


def test_the_command_gives_the_librarys_regions_and_scale_still_works(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Image.fromarray(PHOTO).save("photo.png")
    result = CliRunner().invoke(
        app, ["regions", "photo.png", "-o", "l.png", "--features", "pretrained"]
    )
    assert result.exit_code == 0, result.output
    found = regions(PHOTO, features="pretrained")
    assert np.array_equal(Image.open("l.png"), found.labels)
    assert not np.array_equal(found.labels, regions(PHOTO).labels)
    assert regions(PHOTO, features="pretrained", scale=0.3).count > found.count > 2


@pytest.mark.parametrize("image", [np.full((40, 50, 3), 7), np.zeros((1, 1)), PHOTO[:1, :99]])
def test_nothing_to_divide(image):
    assert (regions(image, features="pretrained").labels == 1).all()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backbone": "facebook/dinov2-base"}, "needs features"),
        ({"features": "texture"}, "pretrained"),
        ({"features": "pretrained", "method": "mapml"}, "not a setting"),
    ],
)
def test_bad_settings_are_named(settings, message):
    with pytest.raises(InputError, match=message):
        regions(PHOTO, **settings)
