"""Inputs that hold categories: find them, and turn their labels into codes."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Real

import numpy as np
import pandas as pd

from polytangle.base import Array, InputError
from polytangle.data.frames import Data, columns_of, to_pandas
from polytangle.data.transforms import Label, codes_of

MOST_CATEGORIES = 64
Labels = tuple[Label, ...]
Categories = tuple[tuple[int, Labels], ...]  # the columns that hold some, each with its labels


def categories_in(
    records: Collection[Data], letter: str, declared: Mapping[str, object]
) -> Categories:
    """Find the columns that are `declared` to hold categories, or else seem to."""
    try:
        tables = [pd.DataFrame(to_pandas(x), copy=False) for x in records]
    except ValueError:  # it is no table, which the reader will explain
        return ()
    first, found = next(iter(records)), []
    named = bool(columns_of(first)) or getattr(first, "name", None) not in (None, "")
    for k, label in enumerate(tables[0].columns):
        name = str(label) if named else letter + (str(k) if tables[0].shape[1] > 1 else "")
        kind = declared.get(name)
        if isinstance(kind, tuple):
            found.append((k, kind))
        elif kind == "category" or (kind is None and is_categorical(tables[0].iloc[:, k])):
            columns = [x.loc[:, x.columns == label].iloc[:, 0] for x in tables if label in x]
            found.append((k, labels_in(columns, name)))
    return tuple(found)


def with_codes(frame: pd.DataFrame, categories: Categories, what: str) -> pd.DataFrame:
    """Return a frame that has codes in place of labels."""
    frame = frame.copy(deep=False)
    for k, labels in categories:
        if k < frame.shape[1]:
            where = f"Column {frame.columns[k]!r} of {what}"
            frame.isetitem(k, coded(frame.iloc[:, k], labels, where))
    return frame


def is_categorical(column: pd.Series) -> bool:
    """Whether it is declared so, or is text with no number in it. Mixed text is a mistake."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return True
    if column.dtype.kind not in "OU" or pd.api.types.infer_dtype(column) != "string":
        return False
    cells = pd.Series(column.dropna().unique(), dtype=object)
    return bool(len(cells) and pd.to_numeric(cells, errors="coerce").isna().all())


def labels_in(columns: Sequence[pd.Series], name: str) -> Labels:
    """Return the categories that occur in the records: in their declared order, or else sorted."""
    values = pd.concat(columns).dropna().drop_duplicates()
    ordered = isinstance(values.dtype, pd.CategoricalDtype)
    return checked_labels(values.sort_values() if ordered else sorted(values, key=str), name)


def checked_labels(given: Iterable[object], name: str) -> Labels:
    """Return distinct text, or rising numbers."""
    values = list(given)
    numbers = [float(x) for x in values if isinstance(x, Real) and np.isfinite(float(x))]
    found = sorted({*numbers}) if len(numbers) == len(values) else dict.fromkeys(map(str, values))
    if not 0 < len(found) <= MOST_CATEGORIES:
        raise InputError(
            f"The input {name!r} has {len(found):,} categories, and may have 1 to "
            f"{MOST_CATEGORIES}. Merge the rare ones, or leave the column out."
        )
    return tuple(found)


def coded(column: pd.Series, labels: Labels, what: str) -> Array:
    """Return the code of each cell, or NaN where it is missing."""
    places, seen = column.factorize()
    codes = [code_of(label, labels, what) for label in seen]
    return np.array([*codes, np.nan])[places]


def code_of(label: object, labels: Labels, what: str) -> float:
    key = str(label) if isinstance(labels[0], str) else label
    if key not in labels:
        raise InputError(
            f"{what} has the category {str(label)!r}, but the model was fitted to {list(labels)}. "
            "Use one of those, or fit again to rows that have it."
        )
    return float(codes_of(labels)[labels.index(key)])
