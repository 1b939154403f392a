"""What the rest of a tree contributes to one core, for every row of data.

Each bond carries a message: the value, at each row, of the part of the tree on the far side from
the centre. Messages are (bond, rows), so that the loops over rows are contiguous.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import isqrt, prod

import numpy as np

from polytangle.base import Array
from polytangle.networks.canonical import Move, tour
from polytangle.networks.tree import Tree
from polytangle.solvers.device import block_factor

CACHE_NUMBERS = 2**25  # messages beyond 256 MiB are recomputed
CPU_CACHE_NUMBERS = 2**16  # products of messages are formed in blocks that stay in the CPU's cache


class Environments:
    """The messages towards the centre of a tree. `cores` is shared with the sweep that moves it.

    The root's output leg is treated as one more site, with a column of `outputs` for each output.
    So every (row, output) pair is a row here. The `anchors`, a (dim, anchors) array for each site
    and then for the output, are appended as last rows.
    """

    def __init__(self, tree: Tree, x: Array, outputs: Array, anchors: Sequence[Array]) -> None:
        self.sites, self.cores = tree.sites, list(tree.weights)
        self.x, self.outputs, self.anchors = x, outputs, anchors
        self.bonds = [(*own, len(tree.sites) + k) for k, own in enumerate(tree.children)]
        self.senders = {self._bond(move): move for move, back in tour(tree) if back}
        self.cache: dict[int, Array] = {}

    def messages(self, node: int) -> list[Array]:
        """The messages into each leg of the centre."""
        return [self._message(bond) for bond in self.bonds[node]]

    def beyond(self, move: Move) -> list[Array]:
        """The messages into the other legs of the node that the centre is about to move to."""
        return [self._message(bond) for bond in self._feeding(move.reversed())]

    def follow(self, move: Move) -> None:
        """Turn a bond's message round, once the centre has moved along it."""
        self.senders[self._bond(move)] = move
        self.cache.pop(self._bond(move), None)

    def _bond(self, move: Move) -> int:
        return self.bonds[move.source][move.source_leg]

    def _feeding(self, move: Move) -> list[int]:
        return [bond for bond in self.bonds[move.source] if bond != self._bond(move)]

    def _message(self, bond: int) -> Array:
        if bond not in self.cache:
            missing = [bond]
            for needed in missing:  # grows as it is read: each bond comes before those it needs
                feeding = self._feeding(self.senders[needed]) if needed in self.senders else []
                missing += [b for b in feeding if b in self.senders and b not in self.cache]
            for needed in reversed(missing):
                self._store(needed, self._compute(needed))
        return self.cache[bond]

    def _compute(self, bond: int) -> Array:
        if bond in self.senders:
            move = self.senders[bond]
            core = np.moveaxis(self.cores[move.source], move.source_leg, -1)
            return send(core, [self._message(feeding) for feeding in self._feeding(move)])
        if bond >= len(self.sites):
            ones = self.x[:, :1] ** 0
            tiled = (self.outputs[:, None, :] * ones).reshape(len(self.outputs), -1)
            return np.hstack([tiled, self.anchors[-1]])
        if self.sites.representation == "dual":
            vectors = replace(self.sites, n_variables=1)(self.x[:, [bond]])[0]
        else:
            vectors = self.sites(self.x)[0]
        return np.hstack([np.repeat(vectors.T, len(self.outputs), axis=1), self.anchors[bond]])

    def _store(self, bond: int, message: Array) -> None:
        """Past the budget, keep only every √n-th message and the latest few.

        Any other then lies within √n steps of one that is kept, so a sweep recomputes each once.
        """
        self.cache[bond] = message
        excess = sum(kept.size for kept in self.cache.values()) - CACHE_NUMBERS * block_factor(
            self.x.device
        )
        if excess > 0:
            stride = isqrt(len(self.cores)) + 1
            inner = [b for b in self.cache if b in self.senders and b % stride]
            outer = [b for b in self.cache if b not in self.senders]
            for old in outer[:-3] + inner[: -stride - 1]:
                if excess > 0:
                    excess -= self.cache.pop(old).size


def product(messages: Sequence[Array], rows: slice) -> Array:
    """The outer product of the messages at each of `rows`, as (entries, rows)."""
    result = messages[0][:, rows]
    for message in messages[1:]:
        result = (result[:, None] * message[:, rows]).reshape(-1, result.shape[1])
    return result


def send(core: Array, messages: Sequence[Array]) -> Array:
    """Contract the leading legs of a core with their messages, leaving (the rest, rows)."""
    matrix = core.reshape(len(core), -1).T
    result = np.empty(
        (core.size // prod(map(len, messages)), messages[0].shape[1]), like=messages[0]
    )
    for rows in blocks(result, result.shape[1], len(matrix)):
        part = matrix @ messages[0][:, rows]
        for message in messages[1:]:
            part = part.reshape(len(message), -1, part.shape[-1])
            part = np.einsum("abn,an->bn", part, message[:, rows])
        result[:, rows] = part
    return result


def correlate(left: Sequence[Array], right: Sequence[Array], values: Array) -> Array:
    """Sum `values` times the outer product of all messages over the first rows, as a matrix."""
    width = prod(map(len, left)) + prod(map(len, right))
    weighted = [values[None], *right]
    parts = (
        product(left, rows) @ product(weighted, rows).T
        for rows in blocks(values, len(values), width)
    )
    return np.asarray(sum(parts))


def blocks(like: Array, rows: int, width: int) -> Iterator[slice]:
    size = max(CPU_CACHE_NUMBERS * block_factor(like.device) ** 2 // width, 512)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))
