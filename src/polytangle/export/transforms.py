"""Schedules made from a schedule: its Jacobian, a check for NaN, and bounds that suit float32."""

from dataclasses import replace
from typing import cast

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from polytangle.base import Array, Indices, require_memory
from polytangle.export.operations import OPERATIONS, SELECTIONS
from polytangle.export.schedule import Schedule, Stage, block

ZERO = -1  # in place of the address of a derivative that is always 0


class Extension:
    """A schedule to which stages are being added."""

    def __init__(self, schedule: Schedule) -> None:
        self.schedule, self.stages, self.size = schedule, list(schedule.stages), schedule.size
        self.memory = [schedule.constants, np.zeros(self.size - len(schedule.constants))]

    def __getitem__(self, addresses: Indices) -> "Values":
        return Values(self, addresses)

    def store(self, value: object) -> Indices:
        """Find the addresses of `Values`, or give a constant some."""
        if isinstance(value, Values):
            return value.addresses
        value = np.asarray(value, float)
        self.memory.append(value.ravel())
        self.size += value.size
        return block(self.size - value.size, *value.shape)

    def apply(self, op: np.ufunc, *operands: object) -> Indices:
        addresses = [self.store(operand) for operand in operands]
        a, b = addresses[0], addresses[-1]
        if op is np.matmul:
            out = self.store(np.zeros((len(a), b.shape[1])))
            self.stages.append(Stage(op, out, a, b))
        else:
            a, b = np.broadcast_arrays(a, b)
            out = self.store(np.zeros(a.shape))
            self.stages.append(Stage(op, out.ravel(), a.ravel(), b.ravel()))
        return out

    def finished(self, results: Indices) -> Schedule:
        s = self.schedule
        return Schedule.pruned(
            np.concatenate(self.memory), self.stages, s.given, s.n_state, results
        )


class Values(NDArrayOperatorsMixin):
    """Addresses whose arithmetic adds stages to an extension."""

    def __init__(self, extension: Extension, addresses: Indices) -> None:
        self.extension, self.addresses = extension, addresses

    def __array_ufunc__(self, op: np.ufunc, method: str, *operands: object) -> "Values":
        return self.extension[self.extension.apply(op, *operands)]


def passing_nan(s: Schedule) -> Schedule:
    """Make each result NaN if it depends on a given number that is not finite.

    A clamp would hide such a number, so 0 times their sum is added to the result.
    """
    sources = np.zeros(s.size, object)  # for each address, a bit for each given number
    sources[s.given] = [1 << k for k in range(len(s.given))]
    for op, out, a, b in s.stages:
        x, y = sources[a], sources[b]
        if op is np.matmul:
            x, y = np.bitwise_or.reduce(x, 1, keepdims=True), np.bitwise_or.reduce(y, 0)
        sources[out] = x | y
    v, results = Extension(s), s.results.copy()
    masks = np.where(np.isin(results, s.given), 0, sources[results])
    for mask in dict.fromkeys(masks[masks != 0]):
        read = s.given[(sources[s.given] & np.array(mask, object)) != 0]
        total = np.ones((1, len(read))) @ v[read[:, None]]
        results[masks == mask] = v.store(v[results[masks == mask]] + 0 * total).ravel()
    return v.finished(results)


def bounded(s: Schedule, largest: float) -> Schedule:
    """Bring the bounds of all clamps within ±largest."""
    constants = s.constants.copy()
    for op, _, _, b in s.stages:
        if op in SELECTIONS:
            bounds = b[b < len(constants)]
            constants[bounds] = constants[bounds].clip(-largest, largest)
    return replace(s, constants=constants)


def jacobian(s: Schedule, columns: int) -> tuple[Schedule, np.ndarray]:
    """Differentiate the results by the first of the given numbers, in reverse mode.

    Returns a schedule of the entries that are not always 0, and their (results, columns) mask.
    """
    require_memory(len(s.results) * s.size, "The Jacobian", "Export the model without it.")
    v, adjoint = Extension(s), np.full((len(s.results), s.size), ZERO, np.int32)
    adjoint[np.arange(len(s.results)), s.results] = v.store(1.0)
    for stage in reversed(s.stages):
        (_reverse_matmul if stage.op is np.matmul else _reverse_scalars)(v, adjoint, stage)
    entries = adjoint[:, s.given[:columns]]
    return v.finished(entries[entries != ZERO]), entries != ZERO


def _reverse_scalars(v: Extension, adjoint: Indices, stage: Stage) -> None:
    rows, cells = np.nonzero(adjoint[:, stage.out] != ZERO)
    a, b, out = stage.a[cells], stage.b[cells], stage.out[cells]
    values = (cast(Array, v[x]) for x in (adjoint[rows, out], a, b, out))
    for to, terms in zip((a, b), OPERATIONS[stage.op].pullback(*values), strict=False):
        _accumulate(v, adjoint, rows, to, v.store(terms))


def _reverse_matmul(v: Extension, adjoint: Indices, stage: Stage) -> None:
    for row in np.flatnonzero((adjoint[:, stage.out] != ZERO).any(axis=(1, 2))):
        g = adjoint[row, stage.out]
        i, j = (g != ZERO).any(axis=1), (g != ZERO).any(axis=0)
        g, a, b = np.where(g != ZERO, g, v.store(0.0))[i][:, j], stage.a[i], stage.b[:, j]
        for to, terms in (a, v[g] @ v[b.T]), (b, v[a.T] @ v[g]):
            _accumulate(v, adjoint, np.full(to.size, row), to.ravel(), v.store(terms).ravel())


def _accumulate(v: Extension, adjoint: Indices, rows: Indices, to: Indices, terms: Indices) -> None:
    """Add terms to the derivatives by the addresses `to`, which may repeat."""
    left = np.flatnonzero(to >= len(v.schedule.constants))
    while len(left):
        _, firsts = np.unique(rows[left] * adjoint.shape[1] + to[left], return_index=True)
        now, left = left[firsts], np.delete(left, firsts)
        old, new = adjoint[rows[now], to[now]], terms[now]
        new[old != ZERO] = v.apply(np.add, v[old[old != ZERO]], v[new[old != ZERO]])
        adjoint[rows[now], to[now]] = new
