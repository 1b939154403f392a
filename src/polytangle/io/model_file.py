"""Nested dataclasses as one safetensors file: arrays as tensors, and the rest as JSON."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import fields, is_dataclass
from os import PathLike
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from polytangle.base import InputError
from polytangle.io.atomic import write_atomically

VERSION = 1


def write(path: str | PathLike[str], root: object) -> None:
    arrays: dict[str, np.ndarray] = {}

    def encode(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            arrays[key := str(len(arrays))] = np.array(value, order="C")
            return {"array": key}
        if isinstance(value, tuple):
            return list(map(encode, value))
        if is_dataclass(value):
            names = [field.name for field in fields(value) if field.metadata.get("saved", True)]
            parts = {name: encode(getattr(value, name)) for name in names}
            return {"type": type(value).__name__, "fields": parts}
        return value.item() if isinstance(value, np.generic) else value

    text = json.dumps(encode(root))
    metadata = {"polytangle": str(VERSION), "model": text, "sha256": _digest(text, arrays)}
    write_atomically(path, save(arrays, metadata))


def read(path: str | PathLike[str], types: Iterable[type]) -> Any:
    """Rebuild what `write` stored. Only the given types are ever made."""
    metadata, arrays = _open(path)
    by_name = {kind.__name__: kind for kind in types}

    def decode(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(decode, value))
        if isinstance(value, dict) and "array" in value:
            value = arrays[value["array"]]
        if isinstance(value, float | np.ndarray) and not np.isfinite(value).all():
            raise ValueError("a number is not finite")
        if not isinstance(value, dict):
            return value
        return by_name[value["type"]](**{name: decode(v) for name, v in value["fields"].items()})

    return decode(json.loads(metadata["model"]))


def _open(path: str | PathLike[str]) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    foreign = InputError(
        f"{path} is not a polytangle model, or is cut short. Give a file made by `save` or `fit`."
    )
    try:
        with safe_open(path, "numpy") as file:
            metadata = file.metadata() or {}
            if not metadata.get("polytangle", "").isdecimal():
                raise foreign
            if int(metadata["polytangle"]) > VERSION:
                raise InputError(
                    f"{path} has model format {metadata['polytangle']}, and this polytangle reads "
                    f"formats up to {VERSION}. Upgrade polytangle."
                )
            arrays = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}. Check the path.") from None
    except SafetensorError:
        raise foreign from None
    if metadata.get("sha256") != _digest(metadata.get("model", ""), arrays):
        raise InputError(f"{path} is damaged: its checksum is wrong. Restore it, or fit again.")
    return metadata, arrays


def _digest(text: str, arrays: dict[str, np.ndarray]) -> str:
    digest = hashlib.sha256(text.encode())
    for key, array in sorted(arrays.items()):
        digest.update(f"{key} {array.dtype.name} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
