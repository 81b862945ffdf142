"""What the default tells its user about the padding that it found, and about its doubts."""

import numpy as np

from mrfseg.jobs.inputs import Scene
from mrfseg.models.discovery.judge import Hearing, Verdict
from mrfseg.models.discovery.lattice import spread_evenly

_BANDS_SHOWN = 4
_WEAK, _NO_GAIN, _SOUND = 0.25, 0.03, 0.7  # Scores of a class.


def of_padding(padding: np.ndarray) -> tuple[str, ...]:
    return tuple(
        f"The constant value {_shown(value, 6)} was taken for padding, and has label 0. "
        "If it is a class, ask for one more class or mark it with seeds."
        for value in padding
    )


def of_doubt(scene: Scene, hearing: Hearing, verdict: Verdict) -> tuple[str, ...]:
    """Where another answer is about as good: the values on which seeds would settle it."""
    lattice, k = hearing.lattice, len(verdict.scores)
    if (cells := verdict.rival()) is None:
        if (
            verdict.scores.min() > _SOUND
            or hearing.totals[k + 1 :].max(initial=0) < hearing.totals[k] + _SOUND
        ):
            return ()
        return (
            f"The image shows more than {k} classes, so some were joined, and another answer may "
            "be about as good. Ask for more, or mark the ones that you mean with seeds.",
        )
    at = lattice.at[np.isin(verdict.proposal.cells[lattice.at], cells)]
    values = scene.values(at[spread_evenly(len(at), 999)])
    ranked = values[:, values.sum(axis=0).argsort()]
    low, high = (_shown(ranked[:, int(share * ranked.shape[1])], 3) for share in (0.1, 0.9))
    return (
        f"Another answer is about as good, in which the values from about {low} to {high} are one "
        f"class. Seeds on pixels near {low} and near {high}, and on every other class, would "
        "settle it.",
    )


def shows_fewer(hearing: Hearing, verdict: Verdict) -> bool:
    """Whether one of the classes is probably no real one."""
    k = len(verdict.scores)
    return bool(
        verdict.scores.min() < _WEAK and hearing.totals[k] < hearing.totals[k - 1] + _NO_GAIN
    )


def _shown(value: np.ndarray, digits: int) -> str:
    levels = ", ".join(f"{float(f'{level:.{digits}g}'):g}" for level in value[:_BANDS_SHOWN])
    return levels if len(value) == 1 else f"({levels}{', ...' * (len(value) > _BANDS_SHOWN)})"
