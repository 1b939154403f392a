"""Several records at once: a list, or a long table with a column of ids."""

from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeAlias

import pandas as pd

from polytangle.base import ID, InputError
from polytangle.data.frames import TIME, Data, collected, columns_of, indexed, is_foreign, to_pandas
from polytangle.data.stamps import is_sorted

Key: TypeAlias = Hashable  # an id, a place in a list, or None for a lone record


def is_long(data: Data) -> bool:
    return ID in columns_of(data)


def is_list(data: Data) -> bool:
    """Whether this is a list of records, rather than of rows."""
    if not isinstance(data, list | tuple):
        return False
    return any(getattr(part, "ndim", 0) or is_foreign(part) for part in data[:1])


def split(data: Data) -> dict[Key, Data]:
    """Return the records by id. Those of a list are numbered, and a lone one has the id None."""
    if is_list(data):
        return dict(enumerate(map(indexed, data)))
    if not is_long(data := collected(data)):
        return {None: indexed(data)}
    data = to_pandas(data)
    if data[ID].isna().any() or data.empty:
        raise InputError(f"A long table needs rows, each with its {ID}. Fill in or drop the rest.")
    groups = indexed(data).groupby(ID, sort=False, observed=True)
    return {key: _in_order(part.drop(columns=ID)) for key, part in groups}


def paired(y: Data, *others: Data) -> dict[Key, tuple[Data, ...]]:
    """Give each record of `y` the matching record of each of the `others`, or None."""
    parts = [split(y)]
    parts += [dict.fromkeys(parts[0]) if other is None else split(other) for other in others]
    for part in parts:
        absent = [key for key in parts[0] if key not in part]
        if absent or (len(part) > len(parts[0]) and not is_long(y)):
            which = f", and lack {absent[0]!r}" if absent and absent[0] is not None else ""
            raise InputError(
                f"The outputs have {len(parts[0])} records; the inputs have {len(part)}{which}. "
                "Give both in the same form: single records, lists, or long tables."
            )
    return {key: tuple(part[key] for part in parts) for key in parts[0]}


def gathered(results: Mapping[Key, Data], long: bool) -> Data:
    """Undo `split`."""
    if not long:
        return results[None] if None in results else list(results.values())
    table = pd.concat({key: pd.DataFrame(part) for key, part in results.items()}, names=[ID])
    time = table.index.names[1] or TIME
    return table.rename_axis([ID, time]).reset_index([ID, TIME] if time == TIME else ID)


@contextmanager
def naming(key: Key) -> Iterator[None]:
    """Say which record an error concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(about(key, error)) from None


def about(key: Key, message: object) -> str:
    return str(message) if key is None else f"Record {key!r}: {message}"


def _in_order(record: pd.DataFrame) -> pd.DataFrame:
    """Sort one record of a long table by its times, or else number its rows."""
    if record.index.name is None and record.index.dtype.kind in "iu":
        return record.reset_index(drop=True)
    return record if is_sorted(record.index) else record.sort_index(kind="stable")
