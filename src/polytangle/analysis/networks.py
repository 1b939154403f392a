"""Any polynomial, fitted model or list of cores as a tensor network."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from polytangle.base import FAR, Array, Indices, InputError
from polytangle.entropy.states import Model
from polytangle.models.fitted import Fitted
from polytangle.models.narx import Narx
from polytangle.models.saved import polynomial_of
from polytangle.networks import chains, convert
from polytangle.networks.bounded import AffineMap, Stack
from polytangle.networks.mapped import MappedTree
from polytangle.networks.network import Network
from polytangle.networks.tree import Tree
from polytangle.spaces.bases import multiplication
from polytangle.spaces.polynomial import Polynomial


def to_network(
    f: Polynomial | Network | Model | Sequence[ArrayLike],
    network: str = "mps",
    representation: str = "dual",
    *,
    output: int | None = None,
) -> Tree:
    """Return `f` exactly as an "mps" or a "tree" over "dual" or "original" sites.

    Dual bonds are the mode ranks. On original sites W is fixed only up to a gauge (eq 42); here
    each term lists its factors in increasing order, which is often far smaller than the symmetric
    W. The cost is polynomial in the number of terms and the bonds.

    A fitted model gives its polynomial without the clamps, in the data's units. That of a
    forecaster maps the lags in `.variables` to the next outputs. The sites keep the fit's order.

    Args:
        f: A `Polynomial`, a network of any form, a fitted regressor or forecaster, or a list of
            the (left, site, right) cores of an MPS over sites of this `representation`.
        network: "mps" for a chain, or "tree" for a balanced binary tree.
        representation: "dual" has a site for each variable, and "original" one for each degree.
        output: The one output of a fitted model to convert. By default, all.

    Returns:
        A network that maps (rows, variables) to (rows, outputs). It has `cores` and `to_quimb()`.

    Example:
        >>> f = pt.Polynomial.from_terms({(1, 1, 0): 2.0, (0, 0, 2): 1.0})
        >>> mps = pt.to_network(f)
        >>> mps.bond_dim, mps(np.array([[1.0, 2.0, 3.0]])).round(9)
        (2, array([[13.]]))
        >>> tuple(core.shape for core in pt.to_network(mps.cores).cores)
        ((1, 3, 2), (2, 3, 2), (2, 3, 1))
    """
    if isinstance(f, Model) and not isinstance(f, type):
        fitted = polynomial_of(f, "to_network").fitted.of_variables()
        f = replace(fitted_mps(fitted, output), variables=f.plain_polynomial()[2])
    elif output is not None:
        raise InputError("output is for a fitted model. Leave it out.")
    if isinstance(f, MappedTree):
        tree = convert.to_network(f.plain, network, representation)
        return replace(f, sites=tree.sites, children=tree.children, weights=tree.weights)
    if isinstance(f, list | tuple):
        f = chains.from_cores(f, representation)
        if isinstance(network, str) and network == "mps":
            return f
    return convert.to_network(f, network, representation)  # type: ignore[arg-type]


def fitted_mps(fitted: Fitted, output: int | None) -> MappedTree:
    """Return a model's polynomial as a dual MPS whose bonds are not yet truncated."""
    f, _, names = fitted.plain_polynomial()
    model = fitted.model
    outputs = convert.ALL if output is None else convert.choose_output(f, output)
    assert isinstance(model.dynamics, Narx)
    tiled, y, u = model.dynamics.window.tiled, model.y_scaling, model.u_scaling
    mean, unit = tiled(y.mean, u.mean), tiled(y.deviation, u.deviation)
    low, high = (tiled(*np.split(end, [len(y.mean)])) for end in fitted.support.range)
    centre, radius = (low + high) / 2, np.where(high > low, (high - low) / 2, unit)
    z = multiplication("legendre", len(names), convert.degree(f))
    shift = ((centre - mean) / unit)[:, None, None] * np.eye(z.shape[-1])
    cores, order = _expanded(f, shift + (radius / unit)[:, None, None] * z, outputs)
    cores[-1] = cores[-1] * model.y_scaling.deviation[outputs]
    constant = np.zeros((1, len(names)), int), model.y_scaling.mean[None, outputs]
    identities = np.tile(np.eye(z.shape[-1]), (len(names), 1, 1))
    mps = chains.as_tree(chains.add(cores, chains.from_entries(*constant, identities)))
    input_map = AffineMap(centre, 1 / radius, np.full(len(names), FAR)).reordered(order)
    return MappedTree(mps.sites, mps.children, mps.weights, input_map, names, (*order.tolist(),))


def _expanded(f: Network, operators: Array, outputs: slice) -> tuple[chains.Cores, Indices]:
    """Expand with the sites in the fit's own order, which for a stack is that of its first."""
    if not isinstance(f, Stack):
        f, order = convert.in_site_order(f)
        size = convert.degree(f) + 1
        cores = convert.expand(f, operators[order, :size, :size], outputs)
        padding = (0, 0), (0, operators.shape[-1] - size), (0, 0)
        return [np.pad(core, padding) for core in cores], order
    parts = [_expanded(own, operators, convert.ALL) for own in f.functions[outputs]]
    order, terms = parts[0][1], []
    for (cores, own), place in zip(parts, np.eye(len(parts)), strict=True):
        *cores, last = chains.reorder(cores, np.argsort(own)[order].tolist())
        terms.append([*cores, last * place])
    return reduce(chains.add, terms), order
