"""Finding a backbone on the Hugging Face hub or in a folder, and telling it from others."""

import hashlib
import json
import logging
import os
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

from mrfseg.errors import InputError, require
from mrfseg.features.pretrained.transformer import Transformer
from mrfseg.resources import check_memory

DEFAULT_BACKBONE = "facebook/dinov2-small"

_FAMILY = ("dinov2", "dinov2_with_registers")
_CONFIG, _WEIGHTS = "config.json", "model.safetensors"


class Identity(NamedTuple):
    """What a saved model records of its backbone."""

    name: str
    """The name on the hub, or the folder's path."""
    revision: str
    """The commit on the hub. It is empty for a folder."""
    sha256: str
    """The digest of the weights, by which a copy in a folder is known to be the same."""


@dataclass(frozen=True, eq=False)
class Backbone:
    name: str
    revision: str
    folder: Path
    network: Transformer

    @cached_property
    def identity(self) -> Identity:
        with (self.folder / _WEIGHTS).open("rb") as weights:
            digest = hashlib.file_digest(weights, "sha256").hexdigest()
        return Identity(self.name, self.revision, digest)


def load_backbone(
    source: str | os.PathLike[str] | None = None, trained_with: Identity | None = None
) -> Backbone:
    """Load a DINOv2 model from a folder, or by its name on the hub, where `@revision` may follow.

    Without a `source`, it is the one that a saved model was `trained_with`, or else the default.
    Any other weights than those that the saved model was trained with are refused.
    """
    if source is None:
        source = _full_name(trained_with) if trained_with else DEFAULT_BACKBONE
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"backbone must be a model's name or a folder, not {source!r}")
    if (folder := Path(source).expanduser()).is_dir():
        backbone = _read(str(folder.resolve()), "", folder.resolve())
    else:
        backbone = _from_hub(os.fspath(source))
    if trained_with and backbone.identity.sha256 != trained_with.sha256:
        raise InputError(
            f"the model was trained with the backbone {_full_name(trained_with)}, and "
            f"{_full_name(backbone.identity)} has other weights: use that backbone, or train again"
        )
    return backbone


def _full_name(identity: Identity) -> str:
    return f"{identity.name}@{identity.revision}" if identity.revision else identity.name


def _from_hub(source: str) -> Backbone:
    name, _, revision = source.partition("@")
    _checked_config(_fetched(name, revision, _CONFIG), name)  # Before the large download.
    folder = _fetched(name, revision, _WEIGHTS).parent
    return _read(name, folder.name, folder)


def _fetched(name: str, revision: str, file: str) -> Path:
    """The path of a file in the hub's cache. The network is used only if it is not there yet."""
    hub = require("huggingface_hub", "pretrained")
    wanted = {"repo_id": name, "filename": file, "revision": revision or None}
    try:
        if isinstance(cached := hub.try_to_load_from_cache(**wanted), str):
            return Path(cached)
        if file == _WEIGHTS:
            logging.getLogger("mrfseg").warning(
                "Downloading %s (%.0f MB) from the Hugging Face hub into %s. This happens once.",
                name,
                hub.get_hf_file_metadata(hub.hf_hub_url(**wanted)).size / 1e6,
                hub.constants.HF_HUB_CACHE,
            )
        return Path(hub.hf_hub_download(**wanted))
    except Exception as error:  # The client passes on the errors of whichever HTTP library it has.
        raise InputError(
            f"the backbone {name} is not a folder, and its {file} could not be downloaded from the "
            f"Hugging Face hub. To work without a network, copy the model's {_CONFIG} and "
            f"{_WEIGHTS} into a folder, and give it as backbone=FOLDER or --backbone FOLDER. "
            f"The hub's client said: {' '.join(str(error).split())}"
        ) from error


def _checked_config(path: Path, name: str) -> dict:
    try:
        config = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"the backbone {name} has no readable {_CONFIG}: {error}") from error
    if (kind := config.get("model_type")) not in _FAMILY:
        raise InputError(
            f"the backbone must be a DINOv2 model such as {DEFAULT_BACKBONE}, "
            f"but {name} is of type {kind!r}"
        )
    return config


@lru_cache(maxsize=2)
def _read(name: str, revision: str, folder: Path) -> Backbone:
    safetensors = require("safetensors", "pretrained")
    config, path = _checked_config(folder / _CONFIG, name), folder / _WEIGHTS
    if not path.is_file():
        raise InputError(f"the backbone {name} has no {_WEIGHTS}, and no other format is loaded")
    check_memory(2 * path.stat().st_size, f"the backbone {name}")
    try:
        network = Transformer(config, require("safetensors.numpy", "pretrained").load_file(path))
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} does not hold the weights of {name}: {error!r}") from error
    return Backbone(name, revision, folder, network)
