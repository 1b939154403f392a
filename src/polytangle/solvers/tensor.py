"""Fit any tensor network, by name, to rows of data."""

import numpy as np

from polytangle.base import InputError, Rows, one_of, require_memory, whole_number
from polytangle.networks import draw
from polytangle.networks.mera import Mera
from polytangle.networks.network import NETWORKS, Network
from polytangle.networks.sites import Sites
from polytangle.networks.tree import balanced, chain
from polytangle.solvers import starts
from polytangle.solvers.adapt import RankSearch, fit_tree
from polytangle.solvers.split import Split
from polytangle.solvers.sweeps import SweepState

# Sweeps fit the first three. Only Gauss-Newton can fit these, so their size is limited.
STARTS = {"ring": starts.ring, "shared": starts.shared, "tied": starts.tied, "mera": starts.mera}
MAX_WEIGHTS = 8192
MAX_MERA_SITES = 32
MAX_MERA_WIDTH = 2**20  # on the arrays that contracting one row builds


def fit_tensor_network(
    name: str,
    x: Rows,
    y: Rows,
    *,
    representation: str,
    order: int,
    bond_dim: int | None = None,
    effort: float = 1.0,
    seed: int = 0,
    device: str | None = None,
) -> Network:
    """Fit (rows, outputs) `y` of unit RMS to (rows, variables) `x` in [-1, 1].

    `bond_dim` is a cap: ranks and penalty are chosen on held-out rows. `effort` scales the work,
    which is counted in operations, so a `seed` gives the same network however busy the machine.
    """
    _check(name, representation, order, bond_dim)
    sites, rng = Sites(representation, x.shape[1], order), np.random.default_rng(seed)
    children = (balanced if name in ("tree", "tied", "mera") else chain)(len(sites))
    widest = max(sum(child < len(sites) for child in own) for own in children)
    what = f"A {name!r} over sites of dimension {sites.dim:,}"
    require_memory(512 * sites.dim**widest, what, "Use an 'mps' or dual sites.")
    data = Split.of(x, y, rng, device)
    start = SweepState.zero(sites, children, data, graded=name == "graded")
    if name not in STARTS:
        return fit_tree(start, data, bond_dim or 16, effort, rng)
    cap = largest_affordable_bond(name, sites, bond_dim or 4, y.shape[1])
    guide = RankSearch(data, cap, effort / 2, rng).run(start).network().to_tree()
    rank = max((core.shape[-1] for core in guide.weights[:-1]), default=1)
    candidates = STARTS[name](guide, min(cap, 2 * rank), rng)  # tying cores can double a bond
    return starts.best_of(candidates, data, 3 * effort, precision=3.0).completed(data)


def _check(name: str, representation: str, order: int, bond_dim: int | None) -> None:
    one_of("network", name, NETWORKS)
    one_of(f"With network={name!r}, representation", representation, NETWORKS[name])
    whole_number("order", order, 1)
    if bond_dim is not None:
        whole_number("bond_dim", bond_dim, 1)


def largest_affordable_bond(name: str, sites: Sites, cap: int, n_outputs: int) -> int:
    """The largest bond dimension up to `cap` that Gauss-Newton can afford. It must afford 2."""

    def affordable(bond_dim: int) -> bool:
        if (
            name == "mera"
            and len(sites) > 2
            and (len(sites) > MAX_MERA_SITES or sites.dim**4 > MAX_WEIGHTS)
        ):
            return False
        network = getattr(draw, name)(sites, bond_dim, n_outputs, np.random.default_rng(0))
        too_wide = isinstance(network, Mera) and network.width > MAX_MERA_WIDTH
        return network.n_weights <= MAX_WEIGHTS and not too_wide

    bond_dim = min(cap, 2)
    if not affordable(bond_dim):
        raise InputError(
            f"A {name!r} over {len(sites)} sites of dimension {sites.dim} is too large for "
            f"Gauss-Newton, which takes up to {MAX_WEIGHTS:,} weights, and a MERA of up to "
            f"{MAX_MERA_SITES} sites. "
            "Lower the order, use fewer variables, or fit an 'mps' or a 'tree'."
        )
    while bond_dim < cap and affordable(bond_dim + 1):
        bond_dim += 1
    return bond_dim
