"""The records in the files that a command is given."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from polytangle.base import InputError
from polytangle.cli.console import say
from polytangle.cli.options import Roles
from polytangle.io.layout import Layout
from polytangle.models.summary import Summary

if TYPE_CHECKING:
    import pandas as pd

    from polytangle.io.tables import Table


@dataclass(frozen=True, eq=False)
class Data:
    """Frames of outputs and inputs, by id. A lone record has the id None."""

    records: dict[Hashable, pd.DataFrame]
    outputs: list[str]
    inputs: list[str]
    long: bool  # whether the ids come from a column, not from the names of files

    @classmethod
    def read(
        cls,
        paths: Sequence[Path],
        roles: Roles,
        layout: Layout,
        model: Summary | None = None,
        outputs: bool = True,
    ) -> Self:
        """Read the columns that `roles` names. For a `model`, they stand in for its channels."""
        import pandas as pd

        from polytangle.data.groups import split
        from polytangle.io.tables import Table

        tables = [Table.open(path, layout) for path in paths]
        if len(tables) == 2 and (joined := tables[0].beside(tables[1])):
            tables = [joined]
        y, u = _columns(tables[0], roles, model, outputs)
        names = [[*model.outputs][: len(y)], [*model.inputs]] if model else [y, u]
        records: dict[Hashable, pd.DataFrame] = {}
        for table in (table.keeping(y + u) for table in tables):
            frame = table.frame(y + u, labelled=u).rename(
                columns=dict(zip(y + u, names[0] + names[1], strict=True))
            )
            say(_description(table, len(frame), y, u))
            for key, part in split(frame).items():
                key = table.source if key is None and len(tables) > 1 else key
                records[key] = pd.concat([records[key], part]) if key in records else part
        return cls(records, names[0], names[1], bool(tables[0].id))

    def pair(self, key: Hashable) -> tuple[pd.DataFrame, pd.DataFrame | None]:
        """Return the outputs and inputs of one record."""
        if key not in self.records:
            raise InputError(f"The files have the records {list(self.records)[:6]}, not {key!r}.")
        frame = self.records[key]
        return frame[self.outputs], frame[self.inputs] if self.inputs else None

    def whole(self, long: bool = False) -> tuple[object, object]:
        """Return all the outputs and all the inputs, in a form that the estimators take."""
        from polytangle.data.groups import gathered

        y, u = ({key: self.pair(key)[k] for key in self.records} for k in (0, 1))
        long = long or self.long
        return gathered(y, long), gathered(u, long) if self.inputs else None


def _columns(
    table: Table, roles: Roles, model: Summary | None, outputs: bool
) -> tuple[list[str], list[str]]:
    """Return the file's names for the outputs, if they are wanted, and for the inputs."""
    y, u = roles.output or [], roles.input or []
    if model:
        y, u = y or [*model.outputs], u or [*model.inputs]
        if (len(y), len(u)) != (len(model.outputs), len(model.inputs)):
            raise InputError(
                f"The model has outputs {[*model.outputs]} and inputs {[*model.inputs]}. "
                "Give --output and --input a column for each, in that order."
            )
    y, u = ([table.find(name) for name in names] for names in (y if outputs else [], u))
    if outputs and not (y := y or [name for name in table.keeping(u).channels if name not in u]):
        raise InputError(f"{table.source} has no column left to predict. Name one with --output.")
    if twice := [name for name in y + u if (y + u).count(name) > 1]:
        raise InputError(f"{twice[0]} is named twice. Make it one input or one output.")
    return y, u


def _description(table: Table, rows: int, outputs: list[str], inputs: list[str]) -> str:
    parts = {"outputs": outputs, "inputs": inputs, "time": table.times}
    parts["id"] = [table.id] if table.id else []
    parts["unused"] = [x for x in table.columns if not any(x in part for part in parts.values())]
    roles = "; ".join(f"{role}: {', '.join(names)}" for role, names in parts.items() if names)
    return f"Read {rows:,} rows of {table.source} ({table.how})\n  {roles}"
