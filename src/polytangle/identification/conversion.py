"""Store a function, known by samples, in the network that the caller asked for."""

from dataclasses import replace
from math import comb

import numpy as np

from polytangle.base import Array
from polytangle.data.sampling import spread
from polytangle.models.settings import SYMMETRIC, Settings
from polytangle.networks.network import NETWORKS, Network
from polytangle.networks.symmetric import Powers, Terms
from polytangle.solvers.least_squares import RidgePath
from polytangle.solvers.tensor import fit_tensor_network
from polytangle.spaces.bases import exponents


def converted_function(settings: Settings, order: int, x: Array, y: Array) -> Network:
    """Fit the network that the settings ask for, by default an MPS, to samples of a function."""
    n, one = x.shape[1], np.ones((len(x), 1))
    symmetric: Terms | Powers = Terms(exponents(n, order))
    if settings.network == "powers":
        centres = np.hstack([one, x])[spread(np.arange(len(x)), 2 * comb(n + order, order))]
        symmetric = Powers((centres / np.linalg.norm(centres, axis=1)[:, None]).T, order, False)
    if settings.network in SYMMETRIC:
        path = RidgePath(symmetric.features, x, y, np.eye(symmetric.features(x[:1]).size))
        return replace(symmetric, weights=(path.solve(1e-5),))
    name = settings.tensor_network or "mps"
    return fit_tensor_network(
        name,
        x,
        y,
        order=order,
        bond_dim=settings.bond_dim or 6,
        effort=0.3 * settings.work,
        representation=settings.representation.replace("auto", NETWORKS[name][0]),
        seed=settings.random_state or 0,
        device=settings.device,
    )
