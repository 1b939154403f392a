"""Make a larger hidden-state model, or one in another network, that starts where a member is."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from polytangle.base import Array, Indices
from polytangle.models.settings import Settings
from polytangle.models.state_space import Recurrent, StateSpace, squash
from polytangle.networks.symmetric import Terms
from polytangle.search.imitation import imitation
from polytangle.search.members import Form, Member, paths
from polytangle.search.sampling import spread
from polytangle.spaces.bases import exponents

REACH = 8.0  # of the squash, in a model that is meant to be a plain polynomial


def reformed(member: Member, form: Form, rng: np.random.Generator) -> Member:
    """Give a member a larger polynomial. New terms start at 0, so its runs do not change."""
    model = member.model
    (linear, projections), n = model.weights, model.n_state
    new = rng.normal(size=(form.projections - len(projections), linear.shape[1]))
    new[:, form.unseen(n)] = 0
    terms = _terms(form.projections, form.order, form.interactions)
    weights = np.zeros((len(linear), len(terms)))
    if (old := model.network) is not None:
        known = np.pad(old.exponents, ((0, 0), (0, len(new))))
        places = (known[:, None] == terms).all(axis=2).argmax(axis=1)
        weights[model.first : model.first + len(old.weights[0]), places] = old.weights[0]
    first, last = {"state": (0, n), "output": (n, None), "both": (0, None)}[form.where]
    projections = np.vstack([projections, 0.7 * form.gain / np.sqrt(n) * new])
    network, reach = Terms(terms, (weights[first:last],)), REACH if form.gain < 1 else 1.0
    model = StateSpace((linear, projections), model.rate, network, first, reach)
    return replace(member, model=model, form=form)


def with_another_state(member: Member, rng: np.random.Generator) -> Member:
    """Add a state that follows the others with a lag and, as yet, affects nothing."""
    assert member.starts is not None
    model, n = member.model, member.model.n_state
    linear, projections = (np.insert(w, n, 0, axis=1) for w in model.weights)
    row = rng.normal(size=linear.shape[1]) / np.sqrt(n)
    row[n], row[-1] = -1, 0
    rate = np.append(model.rate, min(rng.choice(model.rate) * np.exp(rng.normal()), 0.9))
    network, first = model.network, model.first
    if first:
        first += 1
    elif network is not None:
        network = Terms(network.exponents, (np.insert(network.weights[0], n, 0, axis=0),))
    weights = np.insert(linear, n, row, axis=0), projections
    model = StateSpace(weights, rate, network, first, model.reach)
    return replace(member, model=model, starts=np.insert(member.starts, n, 0, axis=1))


def restored(member: Member, settings: Settings) -> Member:
    """Store a trained member's polynomial in the network that the settings ask for."""
    model, (h, u, _) = member.model, _samples(member, 0)
    x = squash(np.hstack([h[:, 0], u, np.ones((len(u), 1))]) @ model.weights[1].T, model.reach)
    network = imitation(settings, member.form.order, x, model.network(x))
    return replace(member, model=replace(model, network=network))


def as_recurrent(member: Member, settings: Settings, lags: int) -> Member:
    """Start eq 6 from a trained member, whose states are shrunk into the range of F."""
    h, u, y = _samples(member, lags)
    scale, one = 0.5 / (np.abs(h).max() or 1), np.ones((len(h), 1))
    new, history = scale * h[:, 0], scale * h[:, 1:].reshape(len(h), -1)
    inside = new / np.sqrt(1 - new**2)
    drive = np.linalg.lstsq(np.hstack([u, history, one]), inside)[0][: u.shape[1]].T
    readout = np.linalg.lstsq(np.hstack([new, u, one]), y)[0].T.astype(float)
    network = imitation(settings, settings.order or 3, history, inside - u @ drive.T)
    starts = np.tile(scale * np.asarray(member.starts), lags)
    return Member(Recurrent((drive, readout), network), Form(strength=0.01), member.course, starts)


def _samples(member: Member, lags: int) -> tuple[Array, Array, Array]:
    """Return (rows, 1 + lags, state) states, newest first, and the u and y beside the second.

    With no lags, u and y are those beside the only state.
    """
    assert member.course is not None
    h = np.concatenate([path.reshape(-1, path.shape[-1]) for path in paths(member)])
    rows = np.concatenate([run.ravel() for run in member.course.runs])
    age = np.concatenate([np.indices(run.shape)[1].ravel() for run in member.course.runs])
    at, series = spread(np.flatnonzero(age >= lags), 3000), member.course.series
    cause = rows[at - min(lags, 1)]
    return h[at[:, None] - np.arange(lags + 1)], series.u[cause], series.y[cause]


def _terms(projections: int, order: int, interactions: int) -> Indices:
    """List the exponents from degree 1 to `order` that join at most `interactions` variables."""
    blocks = []
    for count in range(1, min(interactions, projections, order) + 1):
        own = 1 + exponents(count, order - count)
        for chosen in combinations(range(projections), count):
            blocks.append(own @ np.eye(projections, dtype=int)[list(chosen)])
    return np.concatenate(blocks)
