"""How many classes a sample holds, for `n_classes="auto"`."""

from mrfseg.jobs.inputs import Scene
from mrfseg.models.discovery.judge import Hearing
from mrfseg.models.standardizer import Standardizer
from mrfseg.sampling import spread_out

_PLAUSIBLE = 0.01  # The least probability that the judge may give a count from patches.


def count_classes(scene: Scene, hearing: Hearing) -> int:
    """The judge's own count, or a higher one from flat patches if the judge then finds as many.

    Patches show classes that lie too close for any threshold to part them cleanly.
    """
    from mrfseg.models.count import find_classes  # Its kernels are slow to load.

    usable, count = hearing.lattice.usable, hearing.count()
    units = Standardizer.of_points(scene.values(spread_out(usable)))
    proposed = len(find_classes(units.features(scene.bands, usable), usable))
    return proposed if proposed > count and hearing.count_chances[proposed] > _PLAUSIBLE else count
