"""The trainable numbers of a model, as one vector.

A model is a frozen dataclass. Its trainable arrays are the tuple in its field `weights`, followed
by those of the models in its other fields. Every other array is a constant.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from dataclasses import fields, is_dataclass, replace
from hashlib import sha256
from typing import TYPE_CHECKING, TypeVar, cast

import numpy as np

from polytangle.base import Array

if TYPE_CHECKING:
    from _typeshed import DataclassInstance as Part

Model = TypeVar("Model")


def map_parts(model: Model, change: Callable[[Part], Part]) -> Model:
    """Rebuild a model, with `change` applied to it and then to each dataclass within it."""
    if isinstance(model, tuple):
        return cast(Model, tuple(map_parts(part, change) for part in model))
    if not is_dataclass(model) or isinstance(model, type):
        return model
    new = change(model)
    parts = {field.name: map_parts(getattr(new, field.name), change) for field in fields(new)}
    return cast(Model, replace(new, **parts))


def parts_of(model: object) -> Iterator[object]:
    """Yield a model and each dataclass within it, in the order of `map_parts`."""
    if is_dataclass(model):
        yield model
        model = tuple(getattr(model, field.name) for field in fields(model))
    for part in model if isinstance(model, tuple) else ():
        yield from parts_of(part)


def structure_of(model: object) -> Hashable:
    """Return a key that is equal for two models whose steps differ only in their weights."""
    model = getattr(model, "stepper", model)
    if isinstance(model, np.ndarray):
        return model.shape, model.dtype, sha256(model.tobytes()).digest()
    if isinstance(model, tuple | list):
        return tuple(map(structure_of, model))
    if not is_dataclass(model) or isinstance(model, type):
        return model
    parts = [getattr(model, field.name) for field in fields(model) if field.name != "weights"]
    shapes = [array.shape for array in getattr(model, "weights", ())]
    return structure_of([type(model), shapes, parts])


def weights_of(model: object) -> Array:
    """Concatenate the trainable arrays."""
    arrays = (array.ravel() for part in parts_of(model) for array in getattr(part, "weights", ()))
    return np.concatenate([np.empty(0), *arrays])


def with_weights(model: Model, vector: Array) -> Model:
    """Return a copy of `model` whose trainable arrays are cut from `vector`."""
    used = 0

    def take(array: Array) -> Array:
        nonlocal used
        used += array.size
        return vector[used - array.size : used].reshape(array.shape)

    def filled(part: Part) -> Part:
        if not hasattr(part, "weights"):
            return part
        return replace(part, weights=tuple(map(take, part.weights)))

    return map_parts(model, filled)
