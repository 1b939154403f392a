"""One model for each of many series."""

import warnings
from dataclasses import replace
from typing import Any

from joblib import Parallel, delayed

from polytangle.base import InputError, PolytangleWarning
from polytangle.estimators.forecaster import Forecaster
from polytangle.estimators.groups import about, paired
from polytangle.search.workers import Progress


def fit_each(
    model: Forecaster, y: Any, u: Any = None, *, progress: Progress | None = None
) -> dict[Any, Forecaster]:
    """Fit the settings of `model` to each record of a list or a long table, on `n_jobs` cores.

    Returns the models by id. A record that cannot be fitted is left out, and a warning names it.
    """
    pairs, cores = paired(y, u), model.checked().n_jobs or -1
    tasks = (delayed(_fit)(replace(model, n_jobs=1), *pair) for pair in pairs.values())
    models: dict[Any, Forecaster] = {}
    notes = []
    results = Parallel(cores, return_as="generator")(tasks)
    for done, (key, (fitted, said)) in enumerate(zip(pairs, results, strict=True), 1):
        models |= {key: fitted} if fitted else {}
        notes += [about(key, note) for note in said]
        if progress:
            progress("a model for each record", done, len(pairs))
    if not models:
        raise InputError(f"No record could be fitted. {notes[0]}")
    if notes:
        warnings.warn("\n".join(notes), PolytangleWarning, stacklevel=2)
    return models


def _fit(model: Forecaster, y: Any, u: Any) -> tuple[Forecaster | None, list[str]]:
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            return model.fit(y, u), [str(warning.message) for warning in caught]
        except InputError as error:
            return None, [f"left out. {error}"]
