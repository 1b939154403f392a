"""One model for each of many series."""

import warnings
from copy import copy
from dataclasses import replace
from functools import partial

from joblib import Parallel, delayed

from polytangle.analysis.fitting import fit_data
from polytangle.base import InputError, PolytangleWarning
from polytangle.data.frames import Data
from polytangle.data.groups import Key, about, paired
from polytangle.data.records import form_of
from polytangle.models.neural import NeuralSettings
from polytangle.models.saved import AnyEstimator, Saved, settings_of
from polytangle.models.settings import Settings
from polytangle.solvers.workers import Progress, start_workers

WHAT = "a model for each record"


def fit_each(
    model: AnyEstimator,
    y: Data,
    u: Data = None,
    *,
    progress: Progress | None = None,
    client: object = None,
) -> dict[Key, AnyEstimator]:
    """Fit the settings of `model` to each record of a list or a long table.

    Args:
        model: A forecaster, which does not change. Its `n_jobs` processes share the records.
        y: The outputs. A Dask frame is brought into memory.
        u: The inputs, in the same form.
        progress: Called with the stage, the number of records done, and their total.
        client: A Dask client, whose workers then do the fits.

    Returns:
        The models by id. A record that cannot be fitted is left out, and a warning names it.

    Example:
        >>> waves = [np.sin(pace * np.arange(40)) for pace in (0.3, 0.7)]
        >>> models = pt.fit_each(pt.Forecaster("lags", order=1, lags=2, n_jobs=1), waves)
        >>> models[1].forecast(1).round(3)
        array([0.271])
    """
    settings, pairs = settings_of(model, "fit_each"), paired(y, u)
    task = partial(_fit, replace(settings, n_jobs=1))
    with start_workers(1, progress, client) as workers:
        if client:
            results = workers.map(WHAT, task, pairs.values())
        else:
            results = []
            parallel = Parallel(settings.n_jobs or -1, return_as="generator")
            for result in parallel(map(delayed(task), pairs.values())):
                results.append(result)
                workers.progress(WHAT, len(results), len(pairs))
    models, notes = {}, []
    library, resolution = form_of(y)
    for key, (saved, note) in zip(pairs, results, strict=True):
        if note:
            notes.append(about(key, note))
        if saved:
            outputs = replace(saved.outputs, library=library, resolution=resolution)
            models[key] = copy(model)
            vars(models[key]).update(n_jobs=1, saved_=replace(saved, outputs=outputs))
    if not models:
        raise InputError(f"No record could be fitted. {notes[0]}")
    if notes:
        warnings.warn("\n".join(notes), PolytangleWarning, stacklevel=2)
    return models


def _fit(settings: Settings | NeuralSettings, record: tuple[Data, ...]) -> tuple[Saved | None, str]:
    y, u = record
    try:
        return fit_data(settings, y, u)
    except (ValueError, MemoryError) as error:  # bad input, or linear algebra that failed on it
        return None, f"left out. {error}"
