"""The saved form of a model: JSON that holds plain data only, with a version and its migrations."""

import base64
import json
from collections.abc import Callable
from dataclasses import fields
from pkgutil import resolve_name
from typing import Any

import numpy as np

from mrfseg.errors import InputError
from mrfseg.models import SAVED_PARTS

Stored = dict[str, Any]
FORMAT, VERSION = "mrfseg model", 2


def _from_version_1(stored: Stored) -> Stored:
    """Its classes were their means and covariances alone, and padding took the nearest class."""
    return stored | {"likelihood": None, "padding": [], "temperature": None, "rim_width": 0}


_MIGRATIONS: dict[int, Callable[[Stored], Stored]] = {1: _from_version_1}
"""Each takes the fields of one version to those of the next."""


def encode(model: Stored) -> str:
    """The text for a model's fields. Those that people read are lists, and the rest is packed."""
    stored = {"format": FORMAT, "version": VERSION, **model}
    stored["likelihood"] = _packed(stored["likelihood"])
    return json.dumps(stored, default=lambda array: array.tolist(), indent=1) + "\n"


def decode(text: str | bytes) -> Stored:
    """The fields of a model of any version up to this one, as this version has them."""
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"this is not a model file: it is not JSON ({error})") from error
    if not isinstance(stored, dict) or stored.pop("format", None) != FORMAT:
        raise InputError("this JSON is not an mrfseg model")
    if (version := stored.pop("version", None)) not in range(1, VERSION + 1):
        raise InputError(f"this model has format version {version!r}: upgrade mrfseg to read it")
    for older in range(int(version), VERSION):
        stored = _MIGRATIONS[older](stored)
    try:
        return stored | {"likelihood": _unpacked(stored["likelihood"])}
    except (KeyError, TypeError, ValueError, AttributeError, IndexError) as error:
        raise InputError(f"the model is damaged: {error}") from error


def _packed(value: Any) -> Any:
    """Arrays, tuples, plain values and the dataclasses of `SAVED_PARTS`, fit for JSON."""
    if isinstance(value, np.ndarray):
        little = value.astype(value.dtype.newbyteorder("<"))
        data = base64.b64encode(little.tobytes()).decode()
        return {"dtype": little.dtype.str, "shape": value.shape, "base64": data}
    if isinstance(value, tuple | list):
        return [_packed(each) for each in value]
    home = f"{type(value).__module__}:{type(value).__qualname__}"
    for kind, listed in SAVED_PARTS.items():
        if listed == home:
            return {"kind": kind} | {f.name: _packed(getattr(value, f.name)) for f in fields(value)}
    return value


def _unpacked(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(_unpacked(each) for each in value)
    if not isinstance(value, dict):
        return value
    if "kind" not in value:
        if (dtype := np.dtype(value["dtype"])).kind not in "biuf":
            raise ValueError(f"an array holds {dtype}, not numbers")
        array = np.frombuffer(base64.b64decode(value["base64"], validate=True), dtype)
        return array.reshape(value["shape"]).astype(dtype.newbyteorder("="))
    if value["kind"] not in SAVED_PARTS:
        raise ValueError(f"it has a part of the unknown kind {value['kind']!r}")
    parts = {name: _unpacked(each) for name, each in value.items() if name != "kind"}
    return resolve_name(SAVED_PARTS[value["kind"]])(**parts)
