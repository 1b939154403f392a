"""The trainable numbers of a model, as one vector.

A model is a frozen dataclass. Its trainable arrays are the tuple in its field `weights`, followed
by those of the models in its other fields. Every other array is a constant.
"""

from collections.abc import Callable
from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

import numpy as np

from polytangle.base import Array

Model = TypeVar("Model")


def _map_weights(model: Any, change: Callable[[Array], Array]) -> Any:
    if isinstance(model, tuple):
        return tuple(_map_weights(part, change) for part in model)
    if not is_dataclass(model) or isinstance(model, type):
        return model
    own = {"weights": tuple(map(change, model.weights))} if hasattr(model, "weights") else {}
    parts = {f.name: _map_weights(getattr(model, f.name), change) for f in fields(model)}
    return replace(model, **parts | own)


def weights_of(model: object) -> Array:
    """Concatenate the trainable arrays."""
    found = [np.empty(0)]

    def note(array: Array) -> Array:
        found.append(array.ravel())
        return array

    _map_weights(model, note)
    return np.concatenate(found)


def with_weights(model: Model, vector: Array) -> Model:
    """Return a copy of `model` whose trainable arrays are cut from `vector`."""
    used = 0

    def take(array: Array) -> Array:
        nonlocal used
        used += array.size
        return vector[used - array.size : used].reshape(array.shape)

    return _map_weights(model, take)
