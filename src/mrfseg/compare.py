"""`compare`: every method of `segment` on one image, timed and scored."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations, count
from typing import Any

import numpy as np
from numba.core.event import install_timer

from mrfseg import metrics
from mrfseg.api import outlined, segment
from mrfseg.errors import InputError, withheld_warnings
from mrfseg.io.scan import Scan
from mrfseg.jobs.inputs import checked_scene
from mrfseg.jobs.segment.methods import METHODS
from mrfseg.loop import Progress
from mrfseg.metrics.blocks import holm

Record = dict[str, Any]

_BASELINE = "ml"
_SIGNIFICANT_BELOW = 0.05
_REPEATED_BELOW = 1.0


@dataclass(frozen=True, eq=False)
class Study:
    labels: dict[str, np.ndarray]
    """By method, numbered like the truth, or else like the first method."""
    truth: np.ndarray | None
    """0 where it was not scored."""
    dissent: np.ndarray
    """At each pixel, how many methods differ from the commonest label."""
    summary: Record
    """Plain values, ready for JSON."""


def compare(
    scan: Scan,
    methods: Sequence[str] = tuple(METHODS),
    truth: np.ndarray | None = None,
    progress: Progress | None = None,
    **options: Any,
) -> Study:
    """`options` go to `segment`. The first method settles `n_classes="auto"` for the others."""
    seeds = options.get("seeds")
    seeds = seeds.data if isinstance(seeds, Scan) else seeds
    if options.get("mask") is not None:  # An outline is found once, and is in no method's time.
        options["mask"] = np.asarray(outlined(scan, options["mask"]))
    if truth is not None:
        scored = checked_scene(scan, mask=options.get("mask")).mask
        truth = truth * (scored if seeds is None else scored & (seeds == 0))
        true_codes = _codes_in(truth)
        if len(true_codes) < 2:
            raise InputError(
                "the truth has fewer than two classes outside the seeds and the masked pixels; "
                "if its 0 is a class, add --unscored none"
            )
        methods = [*methods, _BASELINE]
    methods = list(dict.fromkeys(methods))
    labels: dict[str, np.ndarray] = {}
    runs, skipped = [], {}
    for done, method in enumerate(methods, 1):
        try:
            found, run = _timed(scan, method, options)
            if run["seconds"] < _REPEATED_BELOW:  # Imports can be most of a short first run.
                found, run = _timed(scan, method, options)
        except InputError as error:
            if method in (methods[0], _BASELINE):
                raise
            skipped[method] = str(error)
            continue
        first = labels.get(methods[0])
        if first is not None and seeds is None:
            found = _numbered_like(first, found)
        options["n_classes"] = len(run["classes"])
        labelled = int(np.count_nonzero(found))
        run["differs"] = 0.0 if first is None else int(np.count_nonzero(found != first)) / labelled
        labels[method] = found
        runs.append(run)
        if progress:
            progress(done, len(methods) + 1)

    # Before the truth is looked at: it may cover too little to say which classes are the same.
    dissent = _dissent([*labels.values()])
    disputed = int(np.count_nonzero(dissent)) / labelled
    summary: Record = {"methods": runs, "skipped": skipped, "disputed": disputed}
    if truth is not None:
        # Seeds say which class is which, unless the truth goes by other numbers.
        if seeds is None or not {*runs[0]["classes"]} <= true_codes:
            labels = {method: _numbered_like(truth, found) for method, found in labels.items()}
        _add_scores(truth, labels, runs)
        summary["scored_pixels"] = int(np.count_nonzero(truth))
        summary["differences"] = _differences(truth, labels, runs)
    return Study(labels, truth, dissent, summary)


def _timed(scan: Scan, method: str, options: Record) -> tuple[np.ndarray, Record]:
    if not (METHODS[method].potts and METHODS[method].smooths):
        options = options | {"beta": None}
    loading: list[float] = []  # Numba holds this lock while it compiles a kernel, or reads one.
    with (
        withheld_warnings() as warned,
        install_timer("numba:compiler_lock", loading.append),
    ):
        start = time.perf_counter()
        result = segment(scan, method=method, **options)
        seconds = time.perf_counter() - start
    return result.labels, {
        "method": method,
        "seconds": seconds - sum(loading),
        "classes": result.classes.tolist(),
        "beta": result.beta,
        "iterations": len(result.energies),
        "converged": result.converged,
        "warnings": warned,
    }


def _numbered_like(reference: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Pair the classes one to one. Those left over get the lowest codes that are still free."""
    matching = metrics.agreement(reference, labels, match="one-to-one").matching
    known = _codes_in(reference)
    free = (code for code in count(1) if code not in known)
    codes = {
        code: matching[code] if matching.get(code) in known else next(free)
        for code in sorted(_codes_in(labels))
    }
    renumbered = np.zeros(labels.shape, np.min_scalar_type(max(codes.values())))
    for old, new in codes.items():
        np.putmask(renumbered, labels == old, new)
    return renumbered


def _codes_in(labels: np.ndarray) -> set[int]:
    return {*np.unique(labels).tolist()} - {0}


def _dissent(results: list[np.ndarray]) -> np.ndarray:
    against = (sum((one != other).view(np.uint8) for other in results) for one in results)
    return np.asarray(reduce(np.minimum, against))


def _add_scores(truth: np.ndarray, labels: dict[str, np.ndarray], runs: list[Record]) -> None:
    scores = {method: metrics.bootstrap(truth, found) for method, found in labels.items()}
    for run in runs:
        accuracy, kappa, _ = scores[run["method"]]
        run |= {"overall_accuracy": accuracy._asdict(), "kappa": kappa._asdict()}
        run["relative_improvement"] = metrics.relative_improvement(
            accuracy.value, scores[_BASELINE].overall_accuracy.value
        )


def _differences(
    truth: np.ndarray, labels: dict[str, np.ndarray], runs: list[Record]
) -> list[Record]:
    ranked = sorted(runs, key=lambda run: -run["overall_accuracy"]["value"])
    pairs = list(combinations([run["method"] for run in ranked], 2))
    tests = [metrics.compare(truth, labels[one], labels[other]) for one, other in pairs]
    adjusted = holm([test.p_value for test in tests])
    return [
        {
            "better": pair[0],
            "worse": pair[1],
            "overall_accuracy": test.overall_accuracy._asdict(),
            "p_value": p_value,
            "significant": p_value < _SIGNIFICANT_BELOW,
        }
        for pair, test, p_value in zip(pairs, tests, adjusted, strict=True)
    ]
