"""What every layer shares: array types, checks of input, and the limits on size."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from importlib import import_module
from math import inf, log10
from numbers import Real
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array = NDArray[np.float64]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]

ID = "unique_id"  # the column that tells the records of a long table apart
FAR = 1e100  # a clamp this wide only stops an unstable run short of overflow
MAX_NUMBERS = 2**28  # the largest single array that is ever built: 2 GiB of float64
MAX_HOURS = 2  # of one core, for a single least-squares fit or free run
BLOCK_NUMBERS = 2**21  # the size of a block of rows: 16 MiB


class InputError(ValueError):
    """Data, a setting or a file cannot be used. The message gives the cause and the remedy.

    Example:
        >>> pt.Forecaster(order=0).checked()
        Traceback (most recent call last):
        polytangle.base.InputError: order=0 is not allowed. Give a whole number, 1 or more.
    """


class PolytangleWarning(UserWarning):
    """The result is sound, but rests on something that the caller should know.

    Example:
        >>> import warnings
        >>> with warnings.catch_warnings(action="ignore", category=pt.PolytangleWarning):
        ...     far = pt.Forecaster(order=1, lags=1).fit(np.arange(50.0)).forecast(100)
    """


def whole_number(name: str, value: object, least: int, most: int = 2**31) -> int:
    """Return `value` as an int, if it is one and lies in range."""
    if isinstance(value, bool) or not isinstance(value, int | np.integer) or value < least:
        raise InputError(f"{name}={value!r} is not allowed. Give a whole number, {least} or more.")
    if value > most:
        raise InputError(f"{name}={value:,} is past the limit of {most:,}. Lower it.")
    return int(value)


def one_of(name: str, value: object, allowed: Collection[str]) -> str:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name}={value!r} is not available. Choose from: {', '.join(allowed)}.")
    return value


def real_number(name: str, value: object, least: float = 0, below: float = inf) -> float:
    """Return `value` as a float, if it is a number and `least <= value < below`."""
    if isinstance(value, bool) or not isinstance(value, Real) or not least <= float(value) < below:
        span = f"{least:g} or more" if below == inf else f"from {least:g} to below {below:g}"
        raise InputError(f"{name}={value!r} is not allowed. Give a number, {span}.")
    return float(value)


def checked_tolerance(tolerance: float) -> float:
    real = isinstance(tolerance, Real) and not isinstance(tolerance, bool)
    if not real or not 0 <= tolerance < inf:
        raise InputError(f"tolerance={tolerance!r} is not allowed. Give 0.1 for 10% more error.")
    return float(tolerance)


def real_array(name: str, value: ArrayLike) -> Array:
    try:
        if not np.iscomplexobj(value):
            return np.asarray(value, dtype=float)
    except (TypeError, ValueError):
        pass
    raise InputError(f"{name} is no array of real numbers: {value!r:.60}. Give such an array.")


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Append underscores to a name that is empty or already in use."""
    used, found = {"", *taken}, []
    for name in names:
        while name in used:
            name += "_"
        used.add(name)
        found.append(name)
    return found


def extra(name: str, what: str) -> ModuleType:
    """Import the optional library that the extra of the same name installs."""
    try:
        return import_module(name)
    except ImportError:
        raise InputError(f'{what} needs an extra: pip install "polytangle[{name}]"') from None


def require_memory(numbers: int, what: str, remedy: str) -> None:
    """Refuse to build an array of more than `MAX_NUMBERS` numbers."""
    if numbers > MAX_NUMBERS:
        count = f"{numbers:,}" if numbers < 10**15 else f"about 1e{log10(numbers):.0f}"
        limit = f"the limit is {MAX_NUMBERS:,} (2 GiB)"
        raise InputError(f"{what} needs {count} numbers in memory; {limit}. {remedy}")


def require_time(seconds: float, what: str, remedy: str) -> None:
    """Refuse work whose estimate passes `MAX_HOURS`. It counts operations, and reads no clock."""
    if (hours := seconds / 3600) > MAX_HOURS:
        estimate = f"{what} needs about {hours:,.1f} hours; the limit is {MAX_HOURS}"
        raise InputError(f"{estimate}. {remedy}")


@dataclass(frozen=True, eq=False)
class Lazy:
    """Stands in for a tall array, and builds only the rows that are asked for."""

    count: int
    build: Callable[[slice | Indices], np.ndarray]

    @property
    def shape(self) -> tuple[int, ...]:
        return self.count, *self[:1].shape[1:]

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, rows: slice | Indices) -> np.ndarray:
        return self.build(rows)


Rows = Array | Lazy


def no_bounds(count: int, width: float = FAR) -> Array:
    """Return (2, count) lower and upper bounds that only stop an overflow."""
    return np.outer([-width, width], np.ones(count))


def row_blocks(rows: int, width: int, least: int = 1) -> Iterator[slice]:
    """Split `rows` into blocks that stay small when each row takes `width` numbers."""
    size = max(BLOCK_NUMBERS // max(width, 1), least)
    return (slice(start, min(start + size, rows)) for start in range(0, rows, size))
