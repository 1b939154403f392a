"""Make a larger hidden-state model, or one in another network, that starts where another is."""

from dataclasses import replace
from itertools import combinations

import numpy as np
from scipy.linalg import block_diag

from polytangle.base import Array, Indices
from polytangle.data.sampling import spread
from polytangle.identification.conversion import converted_function
from polytangle.identification.shooting import Form, Iterate, Segments, paths
from polytangle.models.settings import Settings
from polytangle.models.state_space import Recurrent, StateSpace, squash
from polytangle.networks.symmetric import Terms
from polytangle.spaces.bases import exponents

MAX_WEIGHTS = 700
REACH = 8.0  # of the squash, in a model that is meant to be a plain polynomial


def children(parent: Iterate, settings: Settings, rng: np.random.Generator) -> list[Iterate]:
    """The ways to enlarge a trained model, whose order and states may be fixed."""
    form, found = parent.form, [] if settings.states else [with_another_state(parent, rng)]
    if form.projections:
        order = settings.order or form.order + max(form.order // 2, 2)
        joined = min(form.interactions + 1, form.projections)
        larger = (
            replace(form, order=order, strength=form.strength / 5),
            replace(form, projections=form.projections + 1, sees="both"),
            replace(form, interactions=joined, where="both", strength=form.strength / 3),
        )
        found += [reformed(parent, own, rng) for own in larger]
    if form.gain == 1 and 1 < form.order <= 4:
        found.append(_straightened(parent))
    return [child for child in found if child.size <= MAX_WEIGHTS]


def reformed(iterate: Iterate, form: Form, rng: np.random.Generator) -> Iterate:
    """Give a model a larger polynomial. New terms start at 0, so its runs do not change."""
    model = iterate.model
    assert isinstance(model, StateSpace)
    (linear, projections), n = model.weights, model.n_state
    new = rng.normal(size=(form.projections - len(projections), linear.shape[1]))
    if form.sees == "velocity" and not len(projections):
        new = _velocities(model)[: len(new)]
    new[:, form.unseen(n)] = 0
    terms = _terms(form.projections, form.order, form.interactions)
    weights = np.zeros((len(linear), len(terms)))
    if isinstance(old := model.network, Terms):
        known = np.pad(old.exponents, ((0, 0), (0, len(new))))
        places = (known[:, None] == terms).all(axis=2).argmax(axis=1)
        weights[model.first : model.first + len(old.weights[0]), places] = old.weights[0]
    first, last = {"state": (0, n), "output": (n, None), "both": (0, None)}[form.where]
    projections = np.vstack([projections, 0.7 * form.gain / np.sqrt(n) * new])
    network, reach = Terms(terms, (weights[first:last],)), REACH if form.gain < 1 else 1.0
    model = replace(model, weights=(linear, projections), network=network, first=first, reach=reach)
    return replace(iterate, model=model, form=form)


def _velocities(model: StateSpace) -> Array:
    """The projections that give the outputs' changes in a linear model, as long as random ones."""
    linear, n, levels = model.weights[0], model.n_state, sum(model.summed)
    readout = linear[n:, :n].copy()
    readout[np.flatnonzero(model.summed), np.arange(levels)] = 1
    changes = readout * model.rate @ linear[:n]
    return changes * np.sqrt(n) / (np.linalg.norm(changes[:, :n], axis=1, keepdims=True) + 1e-100)


def _straightened(iterate: Iterate) -> Iterate:
    """Widen F until the update is a plain polynomial, which may hold beyond the data."""
    assert isinstance(iterate.model, StateSpace)
    linear, projections = iterate.model.weights
    model = replace(iterate.model, weights=(linear, 0.6 * projections), reach=REACH)
    return replace(iterate, model=model, form=replace(iterate.form, gain=0.5))


def with_another_state(iterate: Iterate, rng: np.random.Generator) -> Iterate:
    """Add a state that follows the others with a lag and, as yet, affects nothing."""
    assert iterate.starts is not None and isinstance(iterate.model, StateSpace)
    model, n = iterate.model, iterate.model.n_state
    linear, projections = (np.insert(w, n, 0, axis=1) for w in model.weights)
    row = rng.normal(size=linear.shape[1]) / np.sqrt(n)
    row[n], row[-1] = -1, 0
    rate = np.append(model.rate, min(rng.choice(model.rate) * np.exp(rng.normal()), 0.9))
    network, first = model.network, model.first
    if first:
        first += 1
    elif isinstance(network, Terms):
        network = Terms(network.exponents, (np.insert(network.weights[0], n, 0, axis=0),))
    weights = np.insert(linear, n, row, axis=0), projections
    model = replace(model, weights=weights, rate=rate, network=network, first=first)
    starts, moments = np.insert(iterate.starts, n, 0, axis=1), iterate.moments
    moments = moments and (np.append(moments[0], 0), block_diag(moments[1], 1))
    return replace(iterate, model=model, starts=starts, moments=moments)


def converted(iterate: Iterate, segments: Segments, settings: Settings) -> Iterate | None:
    """Move a trained model into the cell or the network that the settings ask for, if it can be."""
    model = iterate.model
    assert isinstance(model, StateSpace)
    if settings.dynamics == "rnn":
        return _as_recurrent(iterate, segments, settings)
    if model.network is None:
        return None
    h, u, _ = _samples(iterate, segments, 0)
    x = squash(model.variables(h[:, 0], u) @ model.weights[1].T, model.reach)
    network = converted_function(settings, iterate.form.order, x, model.network(x))
    return replace(iterate, model=replace(model, network=network))


def _as_recurrent(iterate: Iterate, segments: Segments, settings: Settings) -> Iterate:
    """Start eq 6 from a trained model, whose states are shrunk into the range of F."""
    lags = max(settings.output_lags, default=1)
    h, u, y = _samples(iterate, segments, lags)
    scale, one = 0.5 / (np.abs(h).max() or 1), np.ones((len(h), 1))
    new, history = scale * h[:, 0], scale * h[:, 1:].reshape(len(h), -1)
    inside = new / np.sqrt(1 - new**2)
    drive = np.linalg.lstsq(np.hstack([u, history, one]), inside)[0][: u.shape[1]].T
    readout = np.linalg.lstsq(np.hstack([new, u, one]), y)[0].T.astype(float)
    network = converted_function(settings, settings.order or 3, history, inside - u @ drive.T)
    starts = np.tile(scale * np.asarray(iterate.starts), lags)
    model = Recurrent((drive, readout), network)
    return replace(iterate, model=model, form=Form(strength=0.01), starts=starts, moments=None)


def _samples(iterate: Iterate, segments: Segments, lags: int) -> tuple[Array, Array, Array]:
    """Return (rows, 1 + lags, state) states, newest first, and the u and y beside the second.

    With no lags, u and y are those beside the only state.
    """
    h = np.concatenate([path.reshape(-1, path.shape[-1]) for path in paths(iterate, segments)])
    age = np.concatenate([np.indices(run.shape)[1].ravel() for run in segments.runs])
    cause = np.roll(segments.rows, min(lags, 1))
    at = spread(np.flatnonzero((age >= lags) & segments.weights[cause].all(axis=1)), 3000)
    series = segments.series
    return h[at[:, None] - np.arange(lags + 1)], series.u[cause[at]], series.y[cause[at]]


def _terms(projections: int, order: int, interactions: int) -> Indices:
    """List the exponents from degree 1 to `order` that join at most `interactions` variables."""
    blocks = []
    for count in range(1, min(interactions, projections, order) + 1):
        own = 1 + exponents(count, order - count)
        for chosen in combinations(range(projections), count):
            blocks.append(own @ np.eye(projections, dtype=int)[list(chosen)])
    return np.concatenate(blocks)
