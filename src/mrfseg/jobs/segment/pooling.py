"""One model for several images, so that their classes agree."""

from dataclasses import replace
from functools import partial

from mrfseg.errors import InputError
from mrfseg.io.geometry import arrange
from mrfseg.jobs.inputs import NOTHING_LEFT, Scene
from mrfseg.jobs.segment.settings import Settings
from mrfseg.jobs.segment.strokes import Trainer, canvas_of, marks_of
from mrfseg.jobs.segment.survey import Survey
from mrfseg.learning.embedding import BackboneSource
from mrfseg.models.model import Model, band_order
from mrfseg.sampling import window_shape


class Pool:
    """Windows from the images, chosen as if those lay end to end as the tiles of one image.

    It keeps only the windows and what the seeds teach, so the images can be read one at a time.
    """

    def __init__(self, features: str | None = None, backbone: BackboneSource = None) -> None:
        """`features` and `backbone` say what is to be learnt from any seeds."""
        self._survey: Survey | None = None
        self._sides: tuple[int, ...] = ()
        self._length = 0
        self._trainer = Trainer(features, backbone, placed=False)

    def add(self, scene: Scene) -> None:
        """An image that cannot share a model with the earlier ones is refused, and adds nothing."""
        if self._survey:
            scene = _arranged_like(self._survey.sample, scene)
        sides = self._sides = self._sides or window_shape(scene.mask.shape)
        origin = (self._length, *[0] * (len(sides) - 1))
        self._trainer.add(canvas_of(scene), marks_of(scene))
        survey = Survey.of(scene, origin, sides, 0, is_tile=False)
        self._survey = Survey.merged(sides, [self._survey, survey])
        self._length += -(-len(scene.mask) // sides[0]) * sides[0]

    def model(self, settings: Settings) -> Model:
        if self._survey is None:
            raise InputError(NOTHING_LEFT)
        # A gain field belongs to one image, not to windows from many.
        settings = replace(settings, bias_field=False, min_size=0)
        return self._survey.segmented(settings, self._trainer).model


def _arranged_like(first: Scene, scene: Scene) -> Scene:
    """Put the axes and bands of a scene in the order of the first scene's."""
    have, want = scene.geometry.axes, first.geometry.axes
    if len(have) != len(want) or len(scene.priors or ()) != len(first.priors or ()):
        raise InputError(
            "its dimensions or priors differ from the first image's, so they cannot share a model"
        )
    try:
        order = band_order(first.band_names, len(first.bands), scene.band_names, len(scene.bands))
    except InputError as error:
        raise InputError(f"it cannot share a model with the first image: {error}") from error
    if {order.index(band) for band in scene.empty_bands} != {*first.empty_bands}:
        raise InputError("it cannot share a model with the first image, as other bands are empty")
    shape = tuple(scene.mask.shape[have.index(axis)] for axis in want)
    geometry = replace(scene.geometry, shape=shape, axes=want)
    scene = replace(scene, bands=[scene.bands[band] for band in order], geometry=geometry)
    return scene.each(partial(arrange, have=have, want=want))
