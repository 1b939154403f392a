"""The cells that a fit discounted."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from polytangle.base import ID, Array, Indices
from polytangle.data.clock import Clock
from polytangle.data.groups import Key
from polytangle.data.holes import blanked
from polytangle.data.records import Record
from polytangle.data.series import Series


@dataclass(frozen=True, eq=False)
class Outliers:
    rows: Indices
    channels: Indices  # the inputs follow the outputs
    values: Array
    expected: Array
    times: tuple[float | str, ...] | None = None  # dates are text; by default, the rows
    records: tuple[str | int, ...] | None = None  # their ids, if they came as a list or a table

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, int), np.empty(0, int), np.empty(0), np.empty(0))

    @classmethod
    def joined(cls, parts: Sequence["Outliers"], several: bool) -> Self:
        """Join the labelled cells of consecutive parts, which may hold `several` records."""
        arrays = zip(*((x.rows, x.channels, x.values, x.expected) for x in parts), strict=True)
        times = tuple(time for part in parts for time in part.times or ())
        records = tuple(key for part in parts for key in part.records or ())
        rows, channels, values, expected = map(np.concatenate, arrays)
        return cls(rows, channels, values, expected, times, records if several else None)

    def __len__(self) -> int:
        return len(self.rows)

    def in_order(self, rows: Indices) -> Self:
        """Undo a shuffle that took these rows."""
        k = rows[self.rows].argsort(kind="stable")
        return type(self)(rows[self.rows[k]], self.channels[k], self.values[k], self.expected[k])

    def labelled(self, read: dict[Key, Record], places: Indices) -> Self:
        """Name each cell's record and time. `places` are its rows in the records end to end."""
        keys, firsts = list(read), np.cumsum([0, *(len(own.series) for own in read.values())])
        owners = firsts.searchsorted(places, "right") - 1
        pairs = zip(owners, places - firsts[owners], strict=True)
        times = tuple(_plain(read[keys[k]].stamps[row]) for k, row in pairs)
        records = tuple(_plain(keys[k]) for k in owners) if keys != [None] else None
        return replace(self, times=times, records=records)  # type: ignore[arg-type]

    def blanked(self, series: Series, rows: Indices) -> Series:
        """Take the cells out of the last record, in which they have these rows or lie before."""
        cells = rows * (series.y.shape[1] + series.u.shape[1]) + self.channels
        return blanked(series, cells[rows >= 0])

    def table(self, names: tuple[str, ...], clock: Clock | None, label: str) -> pd.DataFrame:
        times = self.rows if self.times is None else list(self.times)
        if clock and clock.kind != "number" and self.times:
            times = [replace(clock, last=t).stamp if isinstance(t, str) else t for t in self.times]
        columns = {
            label: times,
            "channel": [names[k] for k in self.channels],
            "value": self.values,
            "expected": self.expected,
        }
        return pd.DataFrame(columns if self.records is None else {ID: self.records} | columns)


def _plain(label: object) -> float | str:
    label = label.item() if isinstance(label, np.number) else label
    return label if isinstance(label, int | float) else str(label)
