"""Polytangle's entrants. The peers' entrants take the same data and return the same functions."""

import polytangle as pt
import polytangle.selection.fitting
from polytangle import Forecaster


def forecaster(y, **settings):
    """Fit a series; return `forecast(histories, steps)`, which makes one run from each history."""
    model = Forecaster(**settings).fit(y)
    return lambda histories, steps: [model.forecast(steps, history=past) for past in histories]


def simulator(records, warmup, **settings):
    """Fit `(u, y)` records; return `simulate(u, y0)`, whose run begins with the rows of `y0`."""
    inputs, outputs = map(list, zip(*records, strict=True))
    return Forecaster(warmup=warmup, **settings).fit(outputs, inputs).simulate


def law(t, y):
    """Fit a trajectory; return `run(start, steps)`. A law that needs more rows makes no run."""
    model = Forecaster("flow").fit(y, t=t)
    if model.warmup_ > 1:
        return lambda start, steps: float("nan")
    return lambda start, steps: model.forecast(steps, history=start[None])


def model(y, **settings):
    """Fit a series, and return the model itself."""
    return Forecaster(**settings).fit(y)


def regressor(x, y, **settings):
    """Fit independent rows; return `predict(x)`."""
    return pt.PolynomialRegressor(**settings).fit(x, y).predict


def compressed(records, warmup):
    """Fit `(u, y)` records; return the model, and the same compressed."""
    inputs, outputs = map(list, zip(*records, strict=True))
    model = Forecaster(warmup=warmup).fit(outputs, inputs)
    return model, pt.compress(model, 0.1, outputs, inputs)
