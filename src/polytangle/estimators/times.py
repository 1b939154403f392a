"""Times that the caller gives beside the rows, and which may be uneven."""

from typing import Any

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError
from polytangle.estimators.groups import split
from polytangle.estimators.records import read_table


def read_times(t: Any, lengths: list[int], kept: np.ndarray) -> tuple[Array | None, float]:
    """Return the time from each kept row to the next in median steps, or None if it is always 1.

    Also returns the median step.
    """
    records = [read_table(np.asarray(part), "t").values for part in split(t).values()]
    if [times.shape for times in records] != [(length, 1) for length in lengths]:
        raise InputError(f"t needs one number for each row of y, whose records have {lengths}.")
    steps = [np.diff(times[:, 0]) for times in records]
    for own in steps:
        if len(wrong := np.flatnonzero(~(own > 0))):
            raise InputError(f"t does not increase at row {wrong[0] + 2}. Sort the rows by time.")
    span = float(np.median(np.concatenate(steps))) if max(lengths) > 1 else 1.0
    gaps = np.concatenate([np.append(own / span, 1) for own in steps])[kept]
    return None if np.allclose(gaps, 1, rtol=0, atol=1e-6) else gaps, span


def unstamped(data: Any) -> Any:
    """Drop the index of pandas objects, since given times take its place."""
    if isinstance(data, pd.Series | pd.DataFrame):
        return data.reset_index(drop=True)
    return list(map(unstamped, data)) if isinstance(data, list) else data
