"""Units of length and of time: their sizes, and the ways in which files spell them."""

import re

ANGSTROM = "\N{LATIN CAPITAL LETTER A WITH RING ABOVE}"
MILLIMETRES = {
    "pm": 1e-9,
    ANGSTROM: 1e-7,
    "nm": 1e-6,
    "um": 1e-3,
    "mm": 1.0,
    "cm": 10.0,
    "inch": 25.4,
    "dm": 100.0,
    "ft": 304.8,
    "US survey foot": 1_200_000 / 3937,
    "m": 1e3,
    "km": 1e6,
}
_METRE = "met(er|re)s?"
_SPELLINGS = {
    "pm": f"pm|pico{_METRE}",
    ANGSTROM: f"{ANGSTROM}|[a{ANGSTROM}]ngstr..?ms?",
    "nm": f"nm|nano{_METRE}",
    "um": f"[u\N{MICRO SIGN}]m|microns?|micro{_METRE}",
    "mm": f"mm|milli{_METRE}",
    "cm": f"cm|centi{_METRE}",
    "inch": "in|inch(es)?",
    "dm": f"dm|deci{_METRE}",
    "ft": "ft|foot|feet",
    "US survey foot": "us survey f(oo|ee)t",
    "m": f"m|{_METRE}",
    "km": f"km|kilo{_METRE}",
    None: "|pixels?|reference frame",
}
_TIME_UNITS = {
    "us": (1e-6, "[u\N{MICRO SIGN}]s(ec)?|microseconds?"),
    "ms": (1e-3, "ms(ec)?|milliseconds?"),
    "s": (1.0, "s|secs?|seconds?"),
    "min": (60.0, "m|mins?|minutes?"),
    "h": (3600.0, "h|hrs?|hours?"),
    "d": (86400.0, "d|days?"),
}


def unit_named(text: object) -> str | None:
    """Our name for a unit however a file spells it, or None where it stands for pixels."""
    plain = re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), str(text)).strip()
    spelt = (unit for unit, forms in _SPELLINGS.items() if re.fullmatch(forms, plain, re.I))
    return next(spelt, plain)


def unit_ratio(unit: str | None, to: str | None) -> float:
    """How many of `to` make one `unit`; 1 if either is unknown."""
    known = unit in MILLIMETRES and to in MILLIMETRES
    return MILLIMETRES[str(unit)] / MILLIMETRES[str(to)] if known else 1.0


def time_unit_named(text: object) -> str:
    """Return our name for a unit however a file spells it, or the file's own if it is unknown."""
    spelt = (
        unit for unit, (_, forms) in _TIME_UNITS.items() if re.fullmatch(forms, str(text), re.I)
    )
    return next(spelt, str(text))


def in_seconds(interval: tuple[float, str] | None) -> float | None:
    """Convert a `Geometry.interval`, if there is one and its unit is known."""
    return (
        interval[0] * _TIME_UNITS[interval[1]][0]
        if interval and interval[1] in _TIME_UNITS
        else None
    )
