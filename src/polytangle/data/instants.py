"""Read the values of one instant, as a control loop gives them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError
from polytangle.data.categories import code_of
from polytangle.data.frames import Data
from polytangle.data.records import LARGEST, Channels
from polytangle.data.transforms import codes_of


def _coded(channels: Channels, values: object) -> list[object]:
    """Turn labels into codes. A sample may also hold the codes, as an export takes them."""
    row = np.array(values, object).reshape(channels.count).tolist()
    for k, labels in channels.categories:
        if not (pd.isna(row[k]) or row[k] in codes_of(labels).tolist()):
            row[k] = code_of(row[k], labels, f"The input {channels.names[k]!r}")
    return row


def read_sample(channels: Channels, values: Data, missing: bool = False) -> Array:
    """Read one sample: a number, a sequence in the model's order, or values by name."""
    try:
        named = isinstance(values, Mapping | pd.Series)
        ordered = [values[key] for key in channels.labels or channels.names] if named else values
        ordered = _coded(channels, ordered) if channels.categories else ordered
        row = np.array(ordered, float).reshape(channels.count)
        if all(abs(x) <= LARGEST or (missing and x != x) for x in row.tolist()):
            return row
    except InputError:
        raise
    except (KeyError, TypeError, ValueError):
        pass
    raise InputError(
        f"{channels.letter}={values!r} is not one sample. Give a finite number for each of "
        f"{list(channels.names)}."
    )
