"""Several records at once: a list, or a long table with a column of ids."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import pandas as pd

from polytangle.base import ID, InputError

TIME = "ds"


def is_long(data: Any) -> bool:
    return isinstance(data, pd.DataFrame) and ID in data


def split(data: Any) -> dict[Any, Any]:
    """Return the records by id. Those of a list are numbered, and a lone one has the id None."""
    if isinstance(data, list | tuple) and any(getattr(part, "ndim", 0) for part in data[:1]):
        return dict(enumerate(map(_timed, data)))
    if not is_long(data):
        return {None: _timed(data)}
    if data[ID].isna().any() or data.empty:
        raise InputError(f"A long table needs rows, each with its {ID}. Fill in or drop the rest.")
    data = _timed(data)
    timed = data.index.name is not None or data.index.dtype.kind not in "iu"
    return {
        key: part.drop(columns=ID).sort_index()
        if timed
        else part.drop(columns=ID).reset_index(drop=True)
        for key, part in data.groupby(ID, sort=False, observed=True)
    }


def paired(y: Any, *others: Any) -> dict[Any, Any]:
    """Give each record of `y` the matching record of each of the `others`, or None."""
    parts = [split(y)]
    parts += [dict.fromkeys(parts[0]) if other is None else split(other) for other in others]
    for part in parts:
        if (absent := [key for key in parts[0] if key not in part]) or (
            len(part) > len(parts[0]) and not is_long(y)
        ):
            which = f", and lack {absent[0]!r}" if absent and absent[0] is not None else ""
            raise InputError(
                f"The outputs have {len(parts[0])} records; the inputs have {len(part)}{which}. "
                "Give both in the same form: single records, lists, or long tables."
            )
    return {key: tuple(part[key] for part in parts) for key in parts[0]}


def gathered(results: dict[Any, Any], long: bool) -> Any:
    """Undo `split`."""
    if not long:
        return results[None] if None in results else list(results.values())
    table = pd.concat({key: pd.DataFrame(part) for key, part in results.items()}, names=[ID])
    time = table.index.names[1] or TIME
    return table.rename_axis([ID, time]).reset_index([ID, TIME] if time == TIME else ID)


@contextmanager
def naming(key: Any) -> Iterator[None]:
    """Say which record an error concerns."""
    try:
        yield
    except InputError as error:
        raise InputError(about(key, error)) from None


def about(key: Any, message: object) -> str:
    return str(message) if key is None else f"Record {key!r}: {message}"


def _timed(data: Any) -> Any:
    """Index a table by its column of dates or times, and read dates that are text."""
    if not isinstance(data, pd.Series | pd.DataFrame) or isinstance(data.index, pd.DatetimeIndex):
        return data
    kinds = data.dtypes.items() if data.ndim == 2 else ()
    times = [name for name, kind in kinds if name == TIME or kind.kind == "M"]
    data = data.set_index(times[0]) if times else data
    if data.index.inferred_type not in ("string", "date"):
        return data
    with suppress(ValueError):
        return data.set_axis(pd.to_datetime(data.index, format="ISO8601"))
    if times:
        raise InputError(f"{TIME} holds text that is not YYYY-MM-DD. Convert it to dates.")
    return data
