"""One model for each of many series."""

from dataclasses import replace
from functools import partial
from typing import Any

from joblib import Parallel, delayed

from polytangle.base import InputError
from polytangle.data.groups import about, paired
from polytangle.estimators.estimator import warn
from polytangle.estimators.forecaster import Forecaster
from polytangle.solvers.workers import Progress, start_workers

WHAT = "a model for each record"


def fit_each(
    model: Forecaster, y: Any, u: Any = None, *, progress: Progress | None = None,
    client: Any = None,
) -> dict[Any, Forecaster]:  # fmt: skip
    """Fit the settings of `model` to each record of a list or a long table.

    The work goes to `n_jobs` processes, or to the workers of a Dask `client`. Returns the models by
    id. A record that cannot be fitted is left out, and a warning names it.
    """
    pairs, cores = paired(y, u), model.checked().n_jobs
    task = partial(_fit, replace(model, n_jobs=1))
    with start_workers(1, progress, client) as workers:
        if client:
            results = workers.map(WHAT, task, pairs.values())
        else:
            results = []
            for result in Parallel(cores or -1, return_as="generator")(
                map(delayed(task), pairs.values())
            ):
                results.append(result)
                workers.progress(WHAT, len(results), len(pairs))
    by_id = dict(zip(pairs, results, strict=True))
    notes = [about(key, note) for key, (_, note) in by_id.items() if note]
    models = {key: fitted for key, (fitted, _) in by_id.items() if fitted}
    if not models:
        raise InputError(f"No record could be fitted. {notes[0]}")
    warn("\n".join(notes))
    return models


def _fit(settings: Forecaster, record: tuple[Any, Any]) -> tuple[Forecaster | None, str]:
    model = replace(settings)
    try:
        model.saved_, note = model.fit_quietly(*record, None, None, None)
    except (ValueError, MemoryError) as error:  # bad input, or linear algebra that failed on it
        return None, f"left out. {error}"
    return model, note
