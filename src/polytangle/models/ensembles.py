"""The median of several models."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from polytangle.models.dynamics import Delayed, Dynamics, Ensemble
from polytangle.models.field import Field
from polytangle.models.filtering import Filtered
from polytangle.models.narx import Narx
from polytangle.networks.bounded import MedianEnsemble


def joinable(model: Dynamics) -> bool:
    """Members that run apart need an input to keep them together. A law is to stay one equation."""
    if isinstance(model, Narx):
        return not isinstance(model.function, Field)
    return model.n_inputs > 0 and not isinstance(model, Filtered)


def median_of(models: Sequence[Dynamics]) -> Dynamics:
    """Join models, with as much of their state in common as they allow."""
    narx = [model for model in models if isinstance(model, Narx)]
    delayed = [model for model in models if isinstance(model, Delayed)]
    if len(narx) == len(models) and len({model.window.summed for model in narx}) == 1:
        return _feeding_back(narx)
    if len(delayed) == len(models) and len({model.delays for model in delayed}) == 1:
        return Delayed(Ensemble(tuple(model.dynamics for model in delayed)), delayed[0].delays)
    return Ensemble(tuple(models))


def _feeding_back(models: Sequence[Narx]) -> Narx:
    """NARX models all read the median, so that in chaos they keep to one trajectory."""
    places, outputs = {place for model in models for place in model.places}, models[0].n_outputs
    first = models[0].with_places(sorted(places, key=lambda place: (place[1] >= outputs, place)))
    column = {place: k for k, place in enumerate(first.places)}
    columns = tuple(np.array([column[place] for place in model.places]) for model in models)
    function = MedianEnsemble(tuple(model.function for model in models), columns)
    bounds = np.median([model.bounds for model in models], axis=0)
    return replace(first, function=function, bounds=bounds)
