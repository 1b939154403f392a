"""Find the cells that are too gross to fit a first model to, with no model of the dynamics."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.ndimage import median_filter
from scipy.special import pdtrc

from polytangle import constants
from polytangle.base import Array, Indices, Mask
from polytangle.data.holes import blocks, interpolated, runs_of
from polytangle.data.sampling import LONGEST_SEASON
from polytangle.data.series import Scaling, Series, ages
from polytangle.selection.doubtful_inputs import unanswered
from polytangle.solvers.blas import one_blas_thread

LEAST_CELLS = 20  # of a channel; fewer do not show what is usual
NEARBY = 20  # cells on either side, whose changes give the local scale
CONTEXT = np.array([-3, -2, -1, 1, 2, 3])  # the rows by which moments are compared
PROMPT = 3  # rows within which a spike of an output is put down to one of an input


@one_blas_thread()
def suspects(series: Series, longest_lag: int | None) -> Indices:
    """Return cells as row * channels + channel, where the inputs follow the outputs."""
    width, found = series.y.shape[1] + series.u.shape[1], [np.empty(0, int)]
    for rows, block in blocks(series):
        found.append(rows.start * width + np.flatnonzero(_screened(block, longest_lag)))
    return np.concatenate(found)


def _screened(series: Series, longest_lag: int | None) -> Mask:
    gross, stuck = np.zeros((2, *series.y.shape), bool)
    pulses = np.zeros(series.u.shape, bool)
    for k, x in enumerate(series.y.T):
        if channel := Channel.of(x, series.age):
            gross[channel.gross(), k], stuck[channel.stuck(), k] = True, True
    for k, x in enumerate(series.u.T):
        if channel := Channel.of(x, series.age):
            pulses[channel.gross(), k] = True
    prompted = _soon_after(pulses)[:, None]
    y = np.where((gross & ~prompted) | stuck, np.nan, series.y)
    ignored = unanswered(replace(series, y=y), pulses)
    gross[_soon_after(pulses & ~ignored)] = False
    series = replace(series, u=np.where(ignored, np.nan, series.u))
    expected = interpolated(np.where(gross, np.nan, series.y), series.age)
    return np.hstack([without_signal(series, gross, expected, longest_lag) | stuck, ignored])


def without_signal(series: Series, marked: Mask, expected: Array, longest_lag: int | None) -> Mask:
    """Take the mark off the outputs' cells that recur, by the season or at like moments."""
    marked, u = marked.copy(), interpolated(series.u, series.age)
    for k in np.flatnonzero(marked.any(axis=0)):
        x, own = series.y[:, k], marked[:, k]
        usual = np.where(own | np.isnan(x), expected[:, k], x)
        own &= ~_seasonal(np.where(own, x - usual, 0), longest_lag)
        own &= ~_like_other_moments(x, usual, u, own)
    return marked


@dataclass(frozen=True, eq=False)
class Channel:
    """The measured cells of a channel that changes."""

    x: Array
    rows: Indices
    record: Indices

    @classmethod
    def of(cls, x: Array, age: Indices) -> Self | None:
        rows = np.flatnonzero(~np.isnan(x))
        if len(rows) < LEAST_CELLS or not np.ptp(x[rows]):
            return None
        return cls(x[rows], rows, np.cumsum(age == 0)[rows])

    @cached_property
    def steps(self) -> Array:
        """The change into each cell, and out of the last. It is 0 at the ends of a record."""
        return np.pad(np.diff(self.x) * (np.diff(self.record) == 0), 1)

    @cached_property
    def large_step(self) -> float:
        """The size of a large change, unless bad cells make even a tenth of the changes."""
        if not len(sizes := np.abs(self.steps[self.steps != 0])):
            return np.inf
        middle, large = np.quantile(sizes, [0.6, 0.9])
        return float(min(large, max(10 * middle, np.ptp(np.quantile(self.x, [0.25, 0.75])))))

    @cached_property
    def runs(self) -> tuple[Indices, Indices]:
        """Where each run of one value starts and stops."""
        changes = (np.diff(self.x) != 0) | (np.diff(self.record) != 0)
        edges = np.flatnonzero(np.concatenate([[True], changes, [True]]))
        return edges[:-1], edges[1:]

    def gross(self) -> Indices:
        """Return the rows of spikes, and of runs of a sentinel, which jump out and back."""
        heights = np.abs(self.x - median_filter(self.x, 5, mode="mirror"))
        limit, (starts, stops) = constants.GROSS * self.large_step, self.runs
        spikes = np.flatnonzero(heights > limit)
        found = [spikes[heights[spikes] > constants.GROSS * self._local_step(spikes)]]
        into, out = self.steps[starts], self.steps[stops]
        leaps = [(np.abs(step) > limit) | (step == 0) for step in (into, out)]
        sentinel = leaps[0] & leaps[1] & (np.sign(into) != np.sign(out)) & (stops > starts + 1)
        offsets = (self.x[starts] - np.median(self.x)) * np.sign(into - out)
        sentinel &= offsets > np.abs(into - out) / 8  # unlike a good run between bad cells
        found += map(np.arange, starts[sentinel], stops[sentinel])
        return self.rows[self._with_twins(np.concatenate(found))]

    def _with_twins(self, cells: Indices) -> Indices:
        """Add the other cells of any value that is gross in most places: it is a sentinel."""
        if not len(cells := np.unique(cells)):
            return cells
        values, counts = np.unique(self.x[cells], return_counts=True)
        ordered = np.sort(self.x)
        totals = ordered.searchsorted(values, "right") - ordered.searchsorted(values)
        return np.union1d(cells, np.flatnonzero(np.isin(self.x, values[2 * counts > totals])))

    def _local_step(self, cells: Indices) -> Array:
        """A large change near each cell. At an end of a record, a transient may be far steeper."""
        sizes, around = np.abs(self.steps), cells[:, None] + np.arange(-NEARBY, NEARBY + 1)
        nearby = 2 * np.quantile(sizes[np.abs(around).clip(max=len(sizes) - 1)], 0.6, axis=1)
        record = np.pad(self.record, 2)
        outer = np.maximum(sizes.take(cells - 1, mode="clip"), sizes.take(cells + 2, mode="clip"))
        return np.where(record[cells] == record[cells + 4], nearby, np.maximum(nearby, 4 * outer))

    def stuck(self) -> Indices:
        """Return the rows where a sensor that seldom repeats itself stopped short at one value.

        A value at which it stops again, or the highest or lowest, is a real limit.
        """
        starts, stops = self.runs
        repeats = (np.count_nonzero(stops > starts + 1) + 1) / len(starts)
        long = (stops - starts - 1) * -np.log(repeats) > constants.STUCK_EVIDENCE
        if repeats > constants.FEW_REPEATS or not long.any():
            return np.empty(0, int)
        starts, stops, values = starts[long], stops[long], self.x[starts[long]]
        _, kind, visits = np.unique(values, return_inverse=True, return_counts=True)
        inside = (values > self.x.min()) & (values < self.x.max()) & (visits[kind] == 1)
        approach = np.abs(self.steps.take(starts[:, None] - np.arange(3), mode="clip"))
        moving = np.median(approach, axis=1) > np.median(np.abs(self.steps)) / 20
        rows = map(np.arange, starts[inside & moving] + 1, stops[inside & moving])
        return self.rows[np.concatenate([starts[:0], *rows])]


def _seasonal(heights: Array, longest_lag: int | None) -> Mask:
    """Mark the spikes that have a like one a season away, if that is too common for chance."""
    rows, kept = np.flatnonzero(heights), np.zeros(len(heights), bool)
    longest = min(longest_lag or LONGEST_SEASON, LONGEST_SEASON)
    lags = np.arange(len(CONTEXT), longest + 1)
    firsts = rows[heights[rows - 1] == 0]
    ratios = np.pad(heights, (0, longest))[firsts[:, None] + lags] / heights[firsts, None]
    like = (ratios > 0.4) & (ratios < 2.5)
    pairs = like.sum(axis=0) - (ratios < 0).sum(axis=0)
    chance = pdtrc(np.maximum(pairs - 1, 0), len(firsts) * len(rows) / len(heights))
    for k in np.flatnonzero((pairs > 1) & (chance * len(lags) < constants.BY_CHANCE)):
        kept[firsts[like[:, k]]] = kept[firsts[like[:, k]] + lags[k]] = True
    for run in runs_of(rows):
        kept[run] = kept[run].any()
    return kept


def _like_other_moments(x: Array, usual: Array, u: Array, gross: Mask) -> Mask:
    """Mark the spikes whose nearest moments, by the rows around and the inputs, mostly have one."""
    kept, rows = np.zeros(len(x), bool), np.arange(len(x))[:, None]
    z = np.column_stack([usual, u[:, :8]])
    z = Scaling.of(z)(z)
    inputs = z[:, 1:].take(rows - np.arange(len(CONTEXT)), axis=0, mode="clip")
    context = np.hstack([z[:, 0].take(rows + CONTEXT, mode="clip"), inputs.reshape(len(x), -1)])
    peaks = -np.pad(np.diff(np.where(np.isnan(x), usual, x), 2), 1)
    squares = np.where(np.isnan(x), np.inf, (context**2).sum(axis=1))
    for run in runs_of(np.flatnonzero(gross)):
        row = run[np.abs(peaks[run]).argmax()]
        distances = squares - 2 * context @ context[row]
        distances[run] = np.inf
        nearest = np.argpartition(distances, constants.LIKE_MOMENTS)[: constants.LIKE_MOMENTS]
        height = x[row] - usual[row]
        rises = np.sign(height) * np.array([x[nearest] - usual[row], peaks[nearest]])
        kept[run] = np.mean(rises.min(axis=0) > 0.4 * abs(height)) > 0.5
    return kept


def _soon_after(pulses: Mask) -> Mask:
    events = np.logical_or.reduce(pulses, axis=1)
    return (ages(events) < PROMPT) & (events.cumsum() > 0)
