"""The commands that fit models."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import cast
from urllib.parse import quote

import polytangle as pt
from polytangle.analysis import backtests
from polytangle.analysis.compress import checked_tolerance, compress
from polytangle.analysis.each import fit_each
from polytangle.analysis.terms import SparseTerms, terms_table
from polytangle.base import InputError, whole_number
from polytangle.cli.cluster import connected, partitioned
from polytangle.cli.console import say, working
from polytangle.cli.data import Data
from polytangle.cli.options import Choices, LawChoices, Limits, Roles, as_flags
from polytangle.cli.output import check_no_measurements, check_target, show, write_csv
from polytangle.estimators.forecaster import Forecaster
from polytangle.estimators.neural import NeuralForecaster
from polytangle.io.atomic import Kind
from polytangle.io.layout import Layout
from polytangle.models.summary import NO_LAW

SETTINGS = {
    "jobs": "n_jobs",
    "seed": "random_state",
    "channel": "channels",
    "integrating": "integrator",
}


def fit(
    paths: list[Path],
    to: Path,
    page: Path | None,
    tolerance: float | None,
    address: str | None,
    roles: Roles,
    choices: Choices,
    layout: Layout,
) -> None:
    check_target(to, Kind.MODEL, *paths)
    check_target(page, Kind.REPORT, to, *paths)
    model, remote = _forecaster(choices), address and len(paths) == 1 and paths[0].is_dir()
    if tolerance is not None:
        checked_tolerance(tolerance)
        if remote or choices.cell:
            raise InputError("--compress takes neither --cell nor a folder on a cluster. Drop it.")
    with connected(address) as client:
        y, u = (
            partitioned(paths[0], roles, layout)
            if remote
            else Data.read(paths, roles, layout).whole()
        )
        with working() as progress:
            model.fit(y, u, progress=progress, client=client)
            if tolerance is not None and isinstance(model, Forecaster):
                model = compress(model, tolerance, y, u, progress=progress)
    model.save(to)
    show(model.summary_, to, page)
    say(f"Saved {to}")
    _report(model, page)


def discover(
    paths: list[Path],
    to: Path | None,
    form: str,
    digits: int,
    law: LawChoices,
    roles: Roles,
    layout: Layout,
) -> None:
    check_target(to, Kind.MODEL, *paths)
    whole_number("--digits", digits, 1, 17)
    model = Forecaster(
        "lags" if law.discrete else "flow",
        order=law.order,
        effort=law.effort,
        features=law.feature or None,
        terms=law.term or None,
    )
    model.checked()
    y, u = Data.read(paths, roles, layout).whole()
    with working() as progress:
        model.fit(y, u, progress=progress)
    show(model.equations(form, digits=digits), to)
    if (
        form == "text"
        and SparseTerms.of(model.saved_)
        and NO_LAW not in model.summary_.choice.notes
    ):
        table = terms_table(model.saved_)
        show("\n" + table.to_string(index=False, float_format=f"{{:.{digits}g}}".format), to)
    if to:
        model.save(to)
        say(f"Saved {to}")


def diagnose(
    paths: list[Path], page: Path | None, limits: Limits, roles: Roles, layout: Layout
) -> None:
    check_target(page, Kind.REPORT, *paths)
    y, u = Data.read(paths, roles, layout).whole()
    with working() as progress:
        found = pt.diagnose(y, u, **vars(limits), progress=progress)
    same = [*as_flags(roles), *as_flags(layout), "--model", "model.ptm"]
    show(f"{found}\n\n{found.command(*paths, *same)}", page)
    _report(found, page)


def fit_folder(
    paths: list[Path], to: Path, address: str | None, roles: Roles, choices: Choices, layout: Layout
) -> None:
    """Save a model for each record, named after its id. The folder appears whole or not at all."""
    if os.path.lexists(to) or not to.parent.is_dir():
        raise InputError(f"Cannot make the folder {to}. Give a new name in a folder that exists.")
    check_target(to, Kind.MODEL)
    model, data = cast(Forecaster, _forecaster(choices)), Data.read(paths, roles, layout)
    if None in data.records:
        raise InputError("--each needs several files, or a column of ids. Name that with --id.")
    with TemporaryDirectory(dir=to.parent) as scratch:
        (folder := Path(scratch, "models")).mkdir()
        files = {key: folder / f"{quote(str(key), safe=' ')}.ptm" for key in data.records}
        for key, file in files.items():
            _reserve(file, key)
        with connected(address) as client, working() as progress:
            models = fit_each(model, *data.whole(long=True), progress=progress, client=client)
        for key, file in files.items():
            if key in models:
                models[key].save(file)
                print(f"{key}: {models[key].summary_.choice}")
            else:
                file.unlink()
        folder.rename(to)
    say(f"Saved {len(models):,} models in {to}")


def backtest(
    paths: list[Path],
    folds: int,
    test: float,
    to: Path | None,
    address: str | None,
    roles: Roles,
    choices: Choices,
    layout: Layout,
) -> None:
    check_target(to, Kind.TABLE, *paths)
    model, data = _forecaster(choices), Data.read(paths, roles, layout)
    check_no_measurements(to, data.inputs)
    y, u = data.whole()
    with connected(address) as client, working() as progress:
        result = backtests.backtest(
            model, y, u, folds=folds, test=test, progress=progress, client=client
        )
    show(result, to)
    if to:
        write_csv(result.forecasts, to, layout)


def _reserve(file: Path, key: object) -> None:
    """Find out before the fit if a name is too long, or differs from another only in case."""
    try:
        file.touch(exist_ok=False)
    except OSError as error:
        raise InputError(f"Cannot name a file for {key!r}: {error.strerror}. Rename it.") from None


def _report(subject: object, page: Path | None) -> None:
    if page:
        pt.report(subject).save(page)
        say(f"Saved {page}")


def _forecaster(choices: Choices) -> Forecaster | NeuralForecaster:
    model = NeuralForecaster() if choices.cell else Forecaster()
    usual = vars(Choices())
    if choices.integrating and choices.integrator is False:
        raise InputError("--integrating does not go with --no-integrator. Drop one of them.")
    for option, value in vars(choices).items():
        name, flag = SETTINGS.get(option, option), f"--{option.replace('_', '-')}"
        if value in (usual[option], []):
            continue
        if name not in model.get_params():
            rule = "does not go with" if choices.cell else "needs"
            raise InputError(f"{flag} {rule} --cell. Change one of them.")
        if name == "channels":
            value = _named(flag, value, "NAME=KIND, as in heading=angle")
        elif name == "grid":
            value = _numbers(name, value)
        elif name in ("lags", "input_lags", "dead_time") and "=" not in "".join(value):
            value = _numbers(name, value[-1])
        elif name in ("lags", "input_lags", "dead_time"):
            named = _named(flag, value, "a name with each, as in valve=3")
            value = {channel: _numbers(name, text) for channel, text in named.items()}
        setattr(model, name, value)
    model.checked()
    return model


def _named(flag: str, texts: list[str], form: str) -> dict[str, str]:
    if wrong := [text for text in texts if "=" not in text]:
        raise InputError(f"Cannot read {flag} {wrong[0]}. Give {form}.")
    return dict(text.rsplit("=", 1) for text in texts)


def _numbers(name: str, text: str) -> int | list[int]:
    try:
        if "," in text:
            return [int(part) for part in text.split(",") if part.strip()]
        return int(text)
    except ValueError:
        example = {"dead_time": "3", "grid": "128, or 32,32"}.get(name, "3, or a list like 1,2,24")
        raise InputError(f"Cannot read the {name} {text!r}. Give {example}.") from None
