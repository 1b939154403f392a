"""Exact algebra on an MPS: building, adding, reordering, and changing to and from a tree.

Here an MPS is a list of (left, site, right) cores. The first left leg has size 1 and the last right
leg is the output.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from polytangle.base import Array, Indices, InputError, one_of, real_array, require_memory
from polytangle.networks.canonical import ROUNDING, canonical, svd, truncate
from polytangle.networks.sites import Sites
from polytangle.networks.tree import Tree, open_chain
from polytangle.spaces.polynomial import distinct_rows

Cores = list[Array]
MOST_RANK = 256  # of an MPS that is made from a sum of products
TOO_ENTANGLED = "Lower the order, or truncate the network first."


def as_tree(cores: Cores) -> Tree:
    """Wrap cores as an MPS over dual sites."""
    sites = Sites("dual", len(cores), cores[0].shape[1] - 1)
    return open_chain(sites, np.ones(1), cores)


def normalised(cores: Cores, centre: int = -1) -> tuple[Cores, float]:
    """Return unit-norm cores that are canonical about `centre`, and the log of the old norm."""
    mps, log_norm = canonical(as_tree(cores), centre)
    return mps.cores, log_norm


def from_entries(index: Indices, values: Array, changes: Array) -> Cores:
    """Build from the (entries, sites) positions and (entries, outputs) values of a sparse tensor.

    `changes[site]` is applied to each leg. Only the distinct endings of the positions are held, so
    a site costs O(entries * (bond * site)^2) at most.
    """
    if not len(index):  # zero is held as one entry
        index, values = np.zeros((1, len(changes)), np.int64), np.zeros((1, values.shape[1]))
    cores, rest = [], values[None]  # (bond, ending, output)
    for change in changes:
        first, ending = distinct_rows(np.where(np.arange(index.shape[1]) > 0, index, 0))
        shape = (len(rest), len(change), len(first), values.shape[1])
        require_memory(int(np.prod(shape)), f"An MPS of {len(values):,} terms", TOO_ENTANGLED)
        block = np.zeros(shape)
        block[:, index[:, 0], ending] = rest
        basis, rest = factor(change @ block.reshape(*shape[:2], -1))
        cores.append(basis)
        index, rest = index[first, 1:], rest.reshape(-1, *shape[2:])
    return [*cores[:-1], cores[-1] @ rest[:, 0]]


def from_diagonals(diagonals: list[Array], values: Array) -> Cores:
    """Build from the (site, terms) factors and (terms, outputs) values of a sum of products.

    Each bond spans the tensor's contractions with random vectors on its right (Al Daas and others,
    "Randomized algorithms for rounding in the tensor-train format"). So a site costs O(terms *
    site * bond^2), and the result is exact if no rank passes `MOST_RANK`.
    """
    rng, width = np.random.default_rng(0), min(len(values) + 8, MOST_RANK)
    sketches = [values @ rng.normal(size=(values.shape[1], width))]
    for diagonal in diagonals[:0:-1]:
        probes = np.vstack([np.ones(width), rng.normal(size=(len(diagonal) - 1, width))])
        sketch = sketches[-1] * (diagonal.T @ probes)
        sketches.append(sketch / (np.abs(sketch).max(axis=0) + 1e-300))
    cores, rest = [], np.ones((1, len(values)))
    for diagonal, sketch in zip(diagonals[:-1], sketches[:0:-1], strict=True):
        block = (rest[:, None] * diagonal).reshape(-1, len(values))
        basis, _ = factor(block @ sketch)
        cores.append(basis.reshape(len(rest), len(diagonal), -1))
        rest = basis.T @ block
    return [*cores, (rest[:, None] * diagonals[-1]) @ values]


def from_cores(given: Sequence[ArrayLike], representation: str) -> Tree:
    """Check the caller's (left, site, right) cores. Shorter dual sites are padded with zeros."""
    cores = [real_array("A core", core) for core in given]
    shapes = [core.shape for core in cores]
    sound = all(core.ndim == 3 and core.size and np.isfinite(core).all() for core in cores)
    if not (cores and sound) or [s[0] for s in shapes] != [1, *(s[2] for s in shapes[:-1])]:
        raise InputError(
            f"Cores of shapes {shapes[:8]} make no MPS. Give finite (left, site, right) arrays: "
            "the first left leg is 1, and each other is the right leg before it."
        )
    dims = {shape[1] for shape in shapes}
    size = max(*dims, 2)
    if one_of("representation", representation, ("dual", "original")) == "dual":
        return as_tree([np.pad(c, ((0, 0), (0, size - c.shape[1]), (0, 0))) for c in cores])
    if dims != {size}:
        raise InputError(
            f"The site legs are {sorted(dims)}. Make each 1 + the number of variables."
        )
    return open_chain(Sites("original", size - 1, len(cores)), np.ones(1), [*map(np.copy, cores)])


def entries(cores: Cores, cutoff: float) -> tuple[Indices, Array]:
    """Invert `from_entries`, following only the branches above `cutoff` times the norm."""
    cores, log_norm = normalised(cores, 0)
    index, values = np.zeros((1, 0), np.int64), np.ones((1, 1))
    for site, (_, dim, right) in enumerate(core.shape for core in cores):
        what = f"Listing the terms of this network, at site {site} of {len(cores)},"
        require_memory(len(index) * dim * (right + len(cores)), what, "Keep it as a network.")
        values = np.tensordot(values, cores[site], 1)
        kept = np.nonzero(np.linalg.norm(values, axis=-1) > cutoff)
        index, values = np.column_stack([index[kept[0]], kept[1]]), values[kept]
    return index, values * np.exp(log_norm)


def dense(cores: Cores) -> Array:
    """Contract to a tensor with a leg for each site and one for the last bond."""
    numbers = max(core.shape[1] ** k * core.shape[2] for k, core in enumerate(cores, 1))
    require_memory(numbers, f"The dense tensor of {len(cores)} sites", "Use fewer sites.")
    tensor = np.ones(1)
    for core in cores:
        tensor = np.tensordot(tensor, core, 1)
    return tensor


def add(first: Cores, second: Cores) -> Cores:
    """The sum. Its bonds are the sums of theirs."""
    cores = []
    for a, b in zip(first, second, strict=True):
        core = np.zeros((len(a) + len(b), a.shape[1], a.shape[2] + b.shape[2]))
        core[: len(a), :, : a.shape[2]], core[len(a) :, :, a.shape[2] :] = a, b
        cores.append(core)
    cores[0] = cores[0].sum(axis=0, keepdims=True)
    cores[-1] = sum(np.split(cores[-1], 2, axis=2), np.zeros(1))
    return cores


def reorder(cores: Cores, order: Sequence[int]) -> Cores:
    """Put site `order[k]` at position k. Each site that moves left costs one truncation."""
    places = list(range(len(cores)))
    for target, site in enumerate(order):
        if (source := places.index(site)) > target:
            left, dim, _ = cores[target].shape
            opening = np.eye(dim * left).reshape(dim, left, -1).swapaxes(0, 1)
            *passed, last = _carry(dim, cores[target:source])
            last = last @ cores[source].swapaxes(0, 1).reshape(last.shape[2], -1)
            cores = _trim([*cores[:target], opening, *passed, last, *cores[source + 1 :]])
            places.insert(target, places.pop(source))
    return cores


def apply_gate(cores: Cores, site: int, gate: Array) -> Cores:
    """Apply (new, new, old, old) to the site before `site`, and to it. Before 0 comes the last."""
    if site:
        pair = np.einsum("lam,mbr,cdab->lcdr", *cores[site - 1 : site + 1], gate, optimize=True)
        left, right = factor(pair.reshape(*pair.shape[:2], -1))
        return [*cores[: site - 1], left, right.reshape(-1, *pair.shape[2:]), *cores[site + 1 :]]
    ending, start = factor(gate.swapaxes(1, 2).reshape(len(gate), gate.shape[2], -1))
    first = np.einsum("mdb,lbr->ldmr", start.reshape(-1, *gate.shape[1::2]), cores[0])
    last = np.einsum("cam,lar->mlcr", ending, cores[-1])
    middle = _carry(len(start), cores[1:-1])
    return _trim([first.reshape(*first.shape[:2], -1), *middle, last.reshape(-1, *last.shape[2:])])


def flatten(tree: Tree) -> Cores:
    """Turn any tree into an MPS. A bond of the MPS carries every bond of the tree that it cuts."""
    n_sites = len(tree.sites)
    parts = [([site], [np.eye(tree.sites.dim)[None]]) for site in range(n_sites)]
    for core, children in zip(truncate(tree)[0].weights, tree.children, strict=True):
        order, cores = parts[children[0]]
        for child in children[1:]:
            order = order + parts[child][0]
            cores = cores + _carry(cores[-1].shape[2], parts[child][1])
        cores = [*cores[:-1], cores[-1] @ core.reshape(-1, core.shape[-1])]
        cores = _trim(cores) if max(children[1:], default=0) >= n_sites else cores
        parts.append((order, cores))
    return reorder(cores, np.argsort(order).tolist())


def regroup(cores: Cores, children: tuple[tuple[int, ...], ...]) -> tuple[Array, ...]:
    """Return the cores of a tree whose nodes each join a run of neighbouring sites."""
    parts, weights = list(cores), []  # each part is (left, own leg, right)
    for own in children:
        legs = [parts[child].shape[1] for child in own]
        numbers = len(parts[own[0]]) * int(np.prod(legs)) * parts[own[-1]].shape[2]
        require_memory(numbers, "A node of this tree", 'Use network="mps".')
        block = parts[own[0]]
        for child in own[1:]:
            block = np.tensordot(block, parts[child], 1)
        basis, rest = factor(np.moveaxis(block, 0, -2).reshape(*legs, -1))
        parts.append(rest.reshape(len(rest), len(block), -1).swapaxes(0, 1))
        weights.append(basis)
    return (*weights[:-1], weights[-1] @ parts[-1][0])


def factor(block: Array) -> tuple[Array, Array]:
    """Split off an orthonormal basis of the leading legs that keeps every column to rounding."""
    matrix = block.reshape(-1, block.shape[-1])
    sizes = np.abs(matrix).max(axis=0)
    basis, values, _ = svd(np.transpose(np.linalg.qr((matrix / np.where(sizes, sizes, 1)).T, "r")))
    basis = basis[:, values >= ROUNDING * values[0]] if values[0] else basis[:, :1]
    return basis.reshape(*block.shape[:-1], -1), basis.T @ matrix


def _carry(size: int, cores: Cores) -> Cores:
    """Run one more leg of `size` alongside the bonds, as their slower index."""
    numbers = size**2 * sum(core.size for core in cores)
    require_memory(numbers, "An MPS with the sites in this order", TOO_ENTANGLED)
    return [np.asarray(np.kron(np.eye(size)[:, None], core), float) for core in cores]


def _trim(cores: Cores) -> Cores:
    return truncate(as_tree(cores))[0].cores
