"""Measured plants with spoilt training outputs: the test error over that of the clean fit."""

from functools import partial
from itertools import product
from pkgutil import resolve_name

import numpy as np

from benchmarks import plants

KINDS = ("spikes", "sentinels", "stuck", "missing", "drift")


def spoilt(clean, kind, rng, marked):
    """Outputs with one kind of dirt. If `marked`, the bad cells are NaN, as if found by hand."""
    y, cells, scale = clean.copy(), rng.random(clean.shape), clean.std(axis=0)
    if kind == "drift":
        walk = rng.normal(size=y.shape).cumsum(axis=0)
        return y + 0.2 * scale * (walk - walk.mean(axis=0)) / walk.std(axis=0)
    if kind == "spikes":
        sizes = scale * rng.choice([-1, 1], y.shape) * rng.uniform(3, 30, y.shape)
        y += np.where(cells < 0.01, sizes, 0)
    elif kind == "sentinels":
        y[rng.integers(len(y), size=2), 0] = -999
    elif kind == "stuck":
        first = rng.integers(len(y) - 40)
        y[first : first + 40, 0] = y[first, 0]
    else:
        y[cells < 0.2] = np.nan
    return np.where(y == clean, y, np.nan) if marked else y


def score(fit, clean_score, kind, marked=False, **arguments):
    """The figures of the function named `clean_score`, whose test records stay clean."""

    def fit_spoilt(records, warmup):
        rng = np.random.default_rng(0)
        return fit([(u, spoilt(y, kind, rng, marked)) for u, y in records], warmup)

    return resolve_name(clean_score)(fit_spoilt, **arguments)


def entrants(runner, key, case, kind):
    """`plants.entrants` on a spoilt case. Only the peers are told which cells are bad."""
    if kind == "clean":
        return plants.entrants(runner, key, case)
    name = f"{case.func.__module__}:{case.func.__name__}"
    case = partial(score, clean_score=name, kind=kind, **case.keywords)
    return plants.entrants(runner, f"{key}/{kind}", case, marked=True)


def rows(runner):
    """A row for each test record and entrant."""
    for plant in runner.chosen(plants.PLANTS):
        kinds, (_, unit, scale, _) = runner.options.dirt or KINDS, plants.PLANTS[plant]
        case = plants.case(runner, plant)
        clean, *dirty = (entrants(runner, *case, kind) for kind in ("clean", *kinds))
        for test, name in product(plants.split(runner.measured(plant))[1], clean):
            first, *errors = (
                np.median([fit[test] for fit in found.get(name, [{test: np.nan}])])
                for found in (clean, *dirty)
            )
            row = {"Record": f"{plant}/{test}", "Unit": unit, "Entrant": name}
            yield row | {"Clean": scale * first} | dict(zip(kinds, errors / first, strict=True))
