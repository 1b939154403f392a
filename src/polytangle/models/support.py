"""What the training data covered, so that a run can be told where it leaves them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polytangle.base import Array
from polytangle.data.series import Scaling, Series

MARGIN = 0.1  # of a channel's range
MIN_WINDOWS = 3
CALMER = 3  # how many times less than any window of the data a run must vary to count as at rest


@dataclass(frozen=True, eq=False)
class Support:
    """Each channel's range and, for a deterministic series, the statistics of its attractor."""

    range: Array  # (2, outputs + inputs): the lowest and the highest value
    smallest: Array  # (outputs,): the deviation, or the RMS of the smallest stretch if that is less
    window: int = 0  # the rows that the statistics span; 0 if there are none
    statistics: Array | None = (
        None  # (3, outputs): the least deviation, the least and greatest mean
    )

    @classmethod
    def of(cls, series: Series, window: int) -> Self:
        """Summarise a series, with the statistics of windows of this length if it has a few."""
        ends = np.array([[*end(series.y, 0), *end(series.u, 0)] for end in (np.min, np.max)])
        deviation = Scaling.of(series.y).deviation
        stretches = [series.y[rows] for rows in series.records()] + np.array_split(series.y, 10)
        sizes = np.array([((y / deviation) ** 2).mean(axis=0) for y in stretches if len(y)]) ** 0.5
        smallest = deviation * sizes.min(axis=0, where=sizes > 0, initial=1)
        starts = series.run_starts(0, window)[:: window // 4] if window else np.empty(0, int)
        if len(starts) < 4 * (MIN_WINDOWS - 1):
            return cls(ends, smallest)
        windows = [series.y[start : start + window] for start in starts]
        means, deviations = (np.array([f(y, 0) for y in windows]) for f in (np.mean, np.std))
        statistics = np.stack([deviations.min(axis=0), means.min(axis=0), means.max(axis=0)])
        return cls(ends, smallest, window, statistics)

    def holds(self, y: Array) -> bool:
        """Whether a run with no inputs keeps to the range and to the attractor."""
        names = ("",) * y.shape[1]
        return not (self.excursion(y, y[:, :0], names) or self.departure(y))

    def excursion(self, y: Array, u: Array, names: tuple[str, ...]) -> tuple[int, str] | None:
        """Find the first row that is well outside the range, and describe it."""
        low, high = self.range
        margin = MARGIN * (high - low) + 1e-9 * np.abs(high)
        columns = [*y.T, *u.T]
        found = [
            (int(((x < a) | (x > b)).argmax()), k)
            for k, (x, a, b) in enumerate(zip(columns, low - margin, high + margin, strict=True))
            if np.fmin.reduce(x, initial=a) < a or np.fmax.reduce(x, initial=b) > b
        ]
        if not found:
            return None
        row, k = min(found)
        return row, f"{names[k]} is {columns[k][row]:.4g}, against {low[k]:.4g} to {high[k]:.4g}"

    def departure(self, y: Array) -> tuple[int, int, str] | None:
        """Find where a run stays in range but comes to rest, or keeps to one part of the range.

        Returns the first row of that window, the output, and what it does.
        """
        if self.statistics is None or len(y) < self.window:
            return None
        windows = y[: len(y) // self.window * self.window].reshape(-1, self.window, y.shape[1])
        least, low, high = self.statistics
        means, margin = windows.mean(axis=1), np.maximum((high - low) / 2, least / CALMER)
        resting = windows.std(axis=1) < least / CALMER
        shifted = (means < low - margin) | (means > high + margin)
        if not (resting | shifted).any():
            return None
        window, k = np.argwhere(resting | shifted)[0]
        how = "comes to rest" if resting[window, k] else "keeps to one part of its range"
        return int(window * self.window), int(k), how
