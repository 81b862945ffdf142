"""The units of the time between a film's frames."""

import re

_UNITS = {
    "us": (1e-6, "[u\N{MICRO SIGN}]s(ec)?|microseconds?"),
    "ms": (1e-3, "ms(ec)?|milliseconds?"),
    "s": (1.0, "s|secs?|seconds?"),
    "min": (60.0, "m|mins?|minutes?"),
    "h": (3600.0, "h|hrs?|hours?"),
    "d": (86400.0, "d|days?"),
}


def unit_named(text: object) -> str:
    """Return our name for a unit however a file spells it, or the file's own if it is unknown."""
    spelt = (unit for unit, (_, forms) in _UNITS.items() if re.fullmatch(forms, str(text), re.I))
    return next(spelt, str(text))


def seconds(interval: tuple[float, str] | None) -> float | None:
    """Convert a `Geometry.interval`, if there is one and its unit is known."""
    return interval[0] * _UNITS[interval[1]][0] if interval and interval[1] in _UNITS else None
