"""A tree of JSON values and arrays as one safetensors file, with a format number and a checksum."""

import hashlib
import json
from os import PathLike
from typing import TypeAlias

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from polytangle.base import InputError
from polytangle.io.atomic import write_atomically

VERSION = 2
Tree: TypeAlias = object  # dicts and lists of numbers, text, None and arrays


def write(path: str | PathLike[str], root: Tree) -> None:
    arrays: dict[str, np.ndarray] = {}

    def stored(value: np.ndarray | np.generic) -> object:
        if isinstance(value, np.generic):
            return value.item()
        arrays[key := str(len(arrays))] = np.array(value, order="C")
        return {"array": key}

    text = json.dumps(root, default=stored)
    metadata = {"polytangle": str(VERSION), "model": text, "sha256": _digest(text, arrays)}
    write_atomically(path, save(arrays, metadata))


def read(path: str | PathLike[str]) -> tuple[int, Tree]:
    """Return a file's format and its tree."""
    metadata, arrays = _open(path)

    def restored(value: dict[str, Tree]) -> Tree:
        return arrays[str(value["array"])] if value.keys() == {"array"} else value

    return int(metadata["polytangle"]), json.loads(metadata["model"], object_hook=restored)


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
