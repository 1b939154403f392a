"""Settings that are given by name, such as `channels`, which says what a channel is."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Protocol, TypeAlias

from polytangle.base import InputError, one_of
from polytangle.data.categories import Labels, checked_labels
from polytangle.data.frames import Data
from polytangle.data.records import Channels

OUTPUT_KINDS = ("real", "positive", "log", "angle", "degrees", "radians")
INPUT_KINDS = ("real", "category", "angle", "degrees", "radians")

Kind: TypeAlias = str | Labels  # a word, or the categories of an input
Declared: TypeAlias = Mapping[str, str | Sequence[str | float]] | tuple[tuple[str, Kind], ...]


class Declaring(Protocol):
    channels: Declared | None


def by_name(given: object) -> dict[str, object] | None:
    """Read a mapping, or the pairs that stand for one in checked settings and in a model file."""
    if (
        isinstance(given, tuple)
        and given
        and all(isinstance(x, tuple) and len(x) == 2 for x in given)
    ):
        given = dict(given)
    return {str(name): own for name, own in given.items()} if isinstance(given, Mapping) else None


def require_names(setting: str, given: Iterable[str], names: Sequence[str], role: str) -> None:
    if unknown := [name for name in given if name not in names]:
        raise InputError(
            f"{setting} names {unknown[0]!r}, but the {role} are {list(names)}. Correct the name."
        )


def checked_channels(given: Declared | None) -> tuple[tuple[str, Kind], ...] | None:
    """Return pairs of a name and a kind, which a model file can hold."""
    if given is None:
        return None
    if (kinds := {} if isinstance(given, tuple) and not given else by_name(given)) is None:
        raise InputError(
            f"channels={given!r:.60} is no mapping of names. Give one like {{'heading': 'angle'}}."
        )
    return tuple((name, _kind(name, kind)) for name, kind in kinds.items())


def read_channels(settings: Declaring, y: Data, u: Data) -> tuple[Channels, Channels]:
    """Describe the outputs and the inputs of a fit, given the checked settings."""
    wide = getattr(settings, "grid", None) is not None
    return Channels.of("y", y, None, wide), Channels.of("u", u, dict(settings.channels or ()), wide)


def with_categories(declared: Declared | None, inputs: Channels) -> Declared | None:
    """Add the categories that were found in the inputs to the checked setting."""
    found = {inputs.names[k]: labels for k, labels in inputs.categories}
    return checked_channels(dict(declared or ()) | found)


def _kind(name: str, kind: object) -> Kind:
    if isinstance(kind, Iterable) and not isinstance(kind, str):
        return checked_labels(kind, name)
    return one_of(f"channels[{name!r}]", kind, dict.fromkeys(OUTPUT_KINDS + INPUT_KINDS))
