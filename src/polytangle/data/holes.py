"""Cells that were not measured: where they split a record, and what stands in for them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from polytangle import constants
from polytangle.base import Array, Indices, Mask
from polytangle.data.sampling import timescale
from polytangle.data.series import Series, ages

BLOCK = 16_384  # rows


def has_holes(x: Array) -> bool:
    return bool(np.isnan(x.max(initial=0)))  # unlike a mask, this takes no memory


def complete_rows(series: Series) -> Mask:
    return np.asarray(~(np.isnan(series.y).any(axis=1) | np.isnan(series.u).any(axis=1)))


def outside_long_holes(series: Series) -> Mask:
    """Mark the rows to keep: those in no long hole of an input, or of all outputs at once."""
    empty = np.asarray(np.isnan(series.y).all(axis=1))
    kept = ~_in_long_hole(empty, series.age, constants.OUTPUT_HOLE)
    for column in series.u.T:
        kept &= ~_in_long_hole(np.isnan(column), series.age, constants.INPUT_HOLE)
    return kept


def _in_long_hole(missing: Mask, age: Indices, longest: int) -> Mask:
    """A channel that is logged at a lower rate may also skip two of its own samples."""
    if not missing.any() or missing.all():
        return missing
    hole = np.cumsum(~missing | (age == 0), dtype=np.int32)
    lengths = np.bincount(hole[missing])[hole * missing]
    spacings = np.diff(np.flatnonzero(~missing))
    usual = np.median(spacings) if len(spacings) else 1
    record = np.cumsum(age == 0, dtype=np.int32)
    unmeasured = np.bincount(record[~missing], minlength=record[-1] + 1)[record] == 0
    return unmeasured | (lengths > max(longest, 3 * usual))


def blanked(series: Series, cells: Indices) -> Series:
    """Make holes of cells, given as row * channels + channel. The inputs follow the outputs."""
    if not len(cells):
        return series
    both = np.hstack([series.y, series.u])
    both.flat[cells] = np.nan
    y, u = map(np.ascontiguousarray, np.hsplit(both, [series.y.shape[1]]))
    return replace(series, y=y, u=u)


def runs_of(rows: Indices) -> list[Indices]:
    """Split rising rows into those that are consecutive."""
    return np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1) if len(rows) else []


def blocks(series: Series) -> Iterator[tuple[slice, Series]]:
    """Cut a series into equal parts, each short enough to be searched for bad cells at once."""
    edges = np.linspace(0, len(series), -(-len(series) // BLOCK) + 1).astype(int)
    for rows in map(slice, edges[:-1], edges[1:]):
        age = np.minimum(series.age[rows], np.arange(rows.stop - rows.start))
        yield rows, Series(series.y[rows], series.u[rows], age)


def held(x: Array) -> Array:
    """Carry each value forward through the holes after it, and the first one back."""
    return pd.DataFrame(x).ffill().bfill().to_numpy(float) if has_holes(x) else x


def interpolated(x: Array, age: Indices) -> Array:
    """Fill holes by straight lines. At either end of a record, its nearest value stands in."""
    if not has_holes(x):
        return x
    x, place = x.copy(), np.arange(len(x)) + 1e9 * np.cumsum(age == 0)
    for column in x.T:
        known = ~np.isnan(column)
        column[~known] = np.interp(place[~known], place[known], column[known]) if known.any() else 0
    return x


class Filled(NamedTuple):
    """A series with a stand-in for each missing cell, to serve as a regressor or in a start."""

    series: Series
    targets: Mask  # (rows, outputs): the cells that may be trained on and scored

    @classmethod
    def of(cls, series: Series) -> Self:
        """Outputs that answer to a bridged input are no targets either, while few are lost so."""
        if not (has_holes(series.y) or has_holes(series.u)):
            return cls(series, np.broadcast_to(True, series.y.shape))
        y, u = (interpolated(x, series.age) for x in (series.y, series.u))
        filled, targets = replace(series, y=y, u=u), ~np.isnan(series.y)
        if (bridged := np.isnan(series.u).any(axis=1)).any():
            affordable = int(constants.BRIDGE_SHARE * len(series) / bridged.sum())
            response = min(constants.BRIDGE_TIMESCALES * timescale(filled), affordable)
            since = ages(np.asarray(bridged))
            targets[(since < response) & (since <= series.age) & (bridged.cumsum() > 0)] = False
        return cls(filled, targets)


def intact_rows(complete: Mask, age: Indices) -> Indices:
    """Count the complete rows that come straight before each row, in its record."""
    return ages((age == 0) | np.append(True, ~complete[:-1]))


def best_starts(starts: Indices, intact: Indices, warmup: int) -> Indices:
    """Keep the starts whose warm-up has no hole, or else the half that are furthest from one."""
    before = intact[starts]
    return starts[before >= min(warmup, np.median(before))] if len(starts) else starts
