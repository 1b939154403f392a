"""The step of stamps that are evenly spaced, but for rounding, jitter and missing rows."""

from collections.abc import Iterator, Sequence
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from polytangle.base import Array

TOLERANCE = 0.2  # of a step, by which a stamp may be off
RECENT = 9  # the last stamps, which together say where the next is due
LONGEST = 100_000  # the most stamps that the length of a step is measured on


class Spacing(NamedTuple):
    counts: Array  # of steps from each stamp to the next; NaN where that is no whole number
    step: float
    late: float  # how long after its due time the last stamp came


def spacing(intervals: Array, usual: float | None = None, units: Sequence[float] = ()) -> Spacing:
    """Measure the positive `intervals` between stamps.

    The step is the `usual` one if the stamps allow it, or else the simplest that they allow: a
    whole number of one of the `units`, or a fraction.
    """
    if not len(intervals):
        return Spacing(intervals, usual or 1, 0)
    median = np.quantile(intervals, 0.5, method="lower")
    ratio, tolerance = intervals / median, TOLERANCE
    typical = usual or median
    run = _longest_run(intervals, np.abs(intervals - typical) < 0.55 * typical)
    if _is_rounded(run, usual):
        ratio = intervals / run.mean()
        tolerance = max(1.05 * np.ptp(run) / run.mean(), TOLERANCE)
    counts = np.maximum(ratio.round(), 1)
    # After a long pause, a logger may start again at any moment.
    counts[(ratio < 4) & (np.abs(ratio - counts) > tolerance)] = np.nan
    if not len(run := _longest_run(intervals, counts == 1)):
        return Spacing(counts, float(median), 0)
    if len(run) > RECENT:  # a late stamp at either end would bias the mean
        run = min(run, run[1:-1], key=lambda own: np.ptp(own) / len(own))
    step = float(run.mean())
    error = np.ptp(run) / len(run) + 1e-12 * step
    if usual and abs(step - usual) <= error + TOLERANCE * usual / len(run):
        step = usual
    else:
        step = next((x for x in _simple(step, units) if x and abs(x - step) <= error), step)
    recent = intervals[-RECENT + 1 :][::-1]
    recent = recent[np.logical_and.accumulate(counts[-RECENT + 1 :][::-1] == 1)]
    late = lateness(-np.append(0, np.cumsum(recent - step))[::-1])
    return Spacing(counts, step, late if abs(late) > 1e-9 * step else 0)


def lateness(offsets: Array) -> float:
    """Compare the last of the stamps' offsets from a regular grid with those just before it."""
    return float(offsets[-1] - np.quantile(offsets[-RECENT:], 0.5, method="lower"))


def _longest_run(intervals: Array, chosen: np.ndarray) -> Array:
    breaks = np.concatenate([[-1], np.flatnonzero(~chosen), [len(chosen)]])
    k = np.diff(breaks).argmax()
    return intervals[breaks[k] + 1 : breaks[k + 1]][-LONGEST:]


def _is_rounded(intervals: Array, usual: float | None) -> bool:
    """Whether the stamps are a straight line, rounded to a unit that is shorter than its step."""
    if not len(intervals) or (unit := np.ptp(intervals)) < 1e-6 * intervals[0]:
        return False
    multiples = intervals / unit
    if np.abs(multiples - multiples.round()).max() > 0.05:
        return False
    longer = multiples > multiples.min() + 0.5
    recurs = min(longer.sum(), (~longer).sum()) > 2 and np.median(multiples) > 1.9
    expected = usual and np.abs(multiples - usual / unit).max() < 0.99
    stamps, rows = np.append(0, np.cumsum(multiples)), np.arange(len(multiples) + 1)
    errors = stamps - np.polyval(np.polyfit(rows, stamps, 1), rows)
    return bool((recurs or expected) and np.ptp(errors) < 1.3)


def _simple(step: float, units: Sequence[float]) -> Iterator[float]:
    """Yield values near `step`, from the simplest to the nearest."""
    yield from (unit * round(step / unit) for unit in units)
    yield from (float(Fraction(step).limit_denominator(10**k)) for k in range(10))
