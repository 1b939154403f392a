"""Files in, an estimator's method, files out."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from polytangle.base import InputError
from polytangle.cli.console import say, working
from polytangle.estimators.forecaster import Forecaster, load
from polytangle.files.atomic import write_atomically
from polytangle.files.tables import CsvFile, to_csv


@dataclass(frozen=True)
class Reader:
    """Reads files as the --time and --decimal options say."""

    time: str | None
    decimal: str | None

    def open(self, path: Path, channels: Sequence[str]) -> tuple[CsvFile, str | None]:
        """Return a file and its time column, which is none of the `channels`."""
        if self.decimal not in (None, ".", ","):
            raise InputError(f"--decimal {self.decimal} is not a decimal mark. Give . or ,")
        file = CsvFile.read(path, self.decimal)
        if self.time is None:
            return file, file.time_column(channels)
        return file, None if self.time.lower() == "none" else file.find(self.time)

    def frames(self, path: Path, *groups: Sequence[str]) -> list[pd.DataFrame | None]:
        """Read each group of columns. An empty group gives None."""
        file, time = self.open(path, [name for group in groups for name in group])
        return [file.frame(group, time) if group else None for group in groups]


def fit(
    model: Forecaster, paths: list[Path], outputs: list[str], inputs: list[str], to: Path,
    reader: Reader,
) -> None:  # fmt: skip
    check_target(to, *paths)
    model.checked()
    opened = [reader.open(path, outputs + inputs) for path in paths]
    first, time = opened[0]
    inputs, outputs = ([first.find(name) for name in names] for names in (inputs, outputs))
    outputs = outputs or [name for name in first.channels() if name not in (*inputs, time)]
    if both := set(inputs) & set(outputs):
        raise InputError(f"{', '.join(both)} cannot be both an input and an output.")
    if not outputs:
        raise InputError(f"{paths[0]} has no column left to predict. Name one with --output.")
    unused = [name for name in first.cells if name not in (*inputs, *outputs, time)]
    parts = {"outputs": outputs, "inputs": inputs, "time": [time] if time else [], "unused": unused}
    roles = "; ".join(f"{role}: {', '.join(names)}" for role, names in parts.items() if names)
    say(f"Read {sum(len(file.cells) for file, _ in opened):,} rows; {roles}")
    y, u = ([file.frame(names, time) for file, time in opened] for names in (outputs, inputs))
    with working() as progress:
        model.fit(y, u if inputs else None, progress=progress)
    model.save(to)
    print(model.summary_)
    say(f"Saved {to}")


def forecast(
    path: Path, steps: int | None, history: Path | None, future: Path | None, to: Path | None,
    reader: Reader,
) -> None:  # fmt: skip
    check_target(to, path, history, future)
    model = load(path)
    outputs, inputs = model.summary_.outputs, model.summary_.inputs
    if bool(inputs) != bool(future):
        raise InputError(
            f"The model has inputs ({', '.join(inputs)}). Give their coming values with --future."
            if inputs
            else "The model has no inputs. Drop --future."
        )
    y, u_history = reader.frames(history, outputs, inputs) if history else (None, None)
    [u] = reader.frames(future, inputs) if future else [None]
    if steps is None:
        if u is None:
            raise InputError("Say how many rows to forecast, with --steps.")
        steps = len(u)
    with working():
        run = model.forecast(steps, y, None if u is None else u[:steps], u_history)
    _write(run, outputs, to)


def simulate(path: Path, data: Path, warmup: int | None, to: Path | None, reader: Reader) -> None:
    check_target(to, path, data)
    model = load(path)
    outputs, inputs = model.summary_.outputs, model.summary_.inputs
    file, time = reader.open(data, outputs + inputs)
    y, u = file.frame(outputs, time), file.frame(inputs, time)
    warmup = model.warmup_ if warmup is None else warmup
    if not model.warmup_ <= warmup < len(y):
        raise InputError(
            f"A warm-up of {warmup} rows does not fit: the model needs at least {model.warmup_}, "
            f"and {data} has {len(y)} in all. Change --warmup."
        )
    with working():
        run = model.simulate(u, y[:warmup])
    _write(run, outputs, to)
    errors = np.sqrt(((run - y)[warmup:] ** 2).mean()).dropna()
    for name, error in errors.items():
        text = f"RMSE of {name} after {warmup} warm-up rows: {error:.4g}"
        print(text, file=sys.stdout if to else sys.stderr)


def parse_lags(text: str | None) -> int | list[int] | None:
    try:
        if text and "," in text:
            return [int(part) for part in text.split(",") if part.strip()]
        return None if text is None else int(text)
    except ValueError:
        raise InputError(f"Cannot read the lags {text!r}. Give 3, or a list like 1,2,24.") from None


def check_target(target: Path | None, *sources: Path | None) -> None:
    """Refuse, before any work, a place that cannot be written or that holds the input."""
    if target is None:
        return
    if target.is_dir() or not target.parent.is_dir():
        raise InputError(f"Cannot write {target}. Give a file name in a folder that exists.")
    if target.exists() and any(s and s.exists() and s.samefile(target) for s in sources):
        raise InputError(f"Writing {target} would replace an input file. Choose another name.")


def _write(run: object, outputs: Sequence[str], to: Path | None) -> None:
    text = to_csv(pd.DataFrame(run).set_axis(outputs, axis=1))
    if to is None:
        sys.stdout.write(text)
    else:
        write_atomically(to, text.encode())
