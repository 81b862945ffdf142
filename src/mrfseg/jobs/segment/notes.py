"""What the default tells its user about the padding that it found, and about its doubts."""

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.models.discovery.judge import Hearing, Verdict
from mrfseg.models.discovery.lattice import spread_evenly

_BANDS_SHOWN = 4


def of_padding(padding: np.ndarray) -> tuple[str, ...]:
    return tuple(
        f"The constant value {_shown(value, 6)} was taken for padding, and has label 0. "
        "If it is a class, ask for one more class or mark it with seeds."
        for value in padding
    )


def of_doubt(scene: Scene, hearing: Hearing, verdict: Verdict) -> tuple[str, ...]:
    """Where another answer is about as good: the values on which seeds would settle it."""
    lattice, k = hearing.lattice, len(verdict.dices)
    if (rival := verdict.rival()) is None:
        if not hearing.shows_more(k):
            return ()
        return (
            f"The image shows more than {k} classes, so some were joined, and another answer may "
            "be about as good. Ask for more, or mark the ones that you mean with seeds.",
        )
    at = lattice.at[rival[lattice.at]]
    values = scene.values(at[spread_evenly(len(at), 999)])
    ranked = values[:, values.sum(axis=0).argsort()]
    low, high = (_shown(ranked[:, int(share * ranked.shape[1])], 3) for share in (0.1, 0.9))
    return (
        f"Another answer is about as good, in which the values from about {low} to {high} are one "
        f"class. Seeds on pixels near {low} and near {high}, and on every other class, would "
        "settle it.",
    )


def _shown(value: np.ndarray, digits: int) -> str:
    levels = ", ".join(f"{float(f'{level:.{digits}g}'):g}" for level in value[:_BANDS_SHOWN])
    return levels if len(value) == 1 else f"({levels}{', ...' * (len(value) > _BANDS_SHOWN)})"
