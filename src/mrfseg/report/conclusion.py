"""What a comparison of methods found, in a few sentences."""

from collections.abc import Sequence
from typing import Any

Record = dict[str, Any]

_LARGE_GAP = 0.01


def conclusion(summary: Record) -> str:
    """Which methods are best and which are tied, from the `summary` of a `Study`."""
    if "differences" not in summary:
        return _without_truth(summary)
    best = max(summary["methods"], key=lambda run: run["overall_accuracy"]["value"])
    tests = [test for test in summary["differences"] if test["better"] == best["method"]]
    tied = [test for test in tests if not test["significant"]]
    beaten = [test["worse"] for test in tests if test["significant"]]
    text = f"{best['method']} scores best, with {best['overall_accuracy']['value']:.2%} right"
    if tied:
        text += f"; {_subject([test['worse'] for test in tied])} tied with it"
    if beaten:
        text += f"; {_subject(beaten)} significantly worse"
    if tied and tied[-1]["overall_accuracy"]["value"] >= _LARGE_GAP:
        return f"{text}. {_why_tied(tied[-1], len(summary['differences']))}"
    return f"{text}."


def _without_truth(summary: Record) -> str:
    runs, text = summary["methods"], "Without a truth, no method can be called best."
    if not summary["disputed"]:
        return f"{text} They agree on every pixel."
    odd = max(runs, key=lambda run: run["differs"])
    return (
        f"{text} They disagree on {summary['disputed']:.1%} of the pixels, and {odd['method']} "
        f"differs most from {runs[0]['method']}, on {odd['differs']:.1%}."
    )


def _why_tied(test: Record, pairs: int) -> str:
    gap, low, high = (100 * test["overall_accuracy"][key] for key in ("value", "low", "high"))
    text = f"The gap of {gap:.1f} points to {test['worse']} is not significant"
    if low > 0:
        return f"{text} once {pairs} tests are allowed for, though it would be on its own."
    interval = f", so the true gap could be anywhere from {low:.1f} to {high:.1f}"
    return (
        f"{text}: neighbouring pixels err together, and the difference lies in too few separate "
        f"parts of the image{interval if low < high else ''}."
    )


def _subject(names: Sequence[str]) -> str:
    return f"{names[0]} is" if len(names) == 1 else f"{', '.join(names[:-1])} and {names[-1]} are"
