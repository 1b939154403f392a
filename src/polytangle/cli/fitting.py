"""The commands that fit models."""

import os
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated, cast
from urllib.parse import quote

from typer import Option

import polytangle as pt
from polytangle.base import InputError, checked_tolerance, whole_number
from polytangle.cli.cluster import connected, partitioned
from polytangle.cli.console import say, working
from polytangle.cli.data import Data
from polytangle.cli.options import (
    Choices,
    Cluster,
    Compress,
    Files,
    LawChoices,
    Limits,
    Report,
    Roles,
    as_flags,
)
from polytangle.cli.output import check_no_measurements, check_target, show, write_csv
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
    files: Files,
    model: Annotated[Path, Option(help="Where to save the model.")],
    report: Report = None,
    compress: Compress = None,
    each: Annotated[
        bool, Option("--each", help="Save a model for each record, in a folder.")
    ] = False,
    cluster: Cluster = None,
    *,
    roles: Roles,
    choices: Choices,
    layout: Layout,
) -> None:
    """Fit a model to measurements. What is not set is chosen from the data."""
    if each and (report or compress is not None):
        raise InputError("--report and --compress are for one model. Drop them, or --each.")
    if each:
        return _fit_folder(files, model, cluster, roles, choices, layout)
    check_target(model, Kind.MODEL, *files)
    check_target(report, Kind.REPORT, model, *files)
    forecaster, remote = _forecaster(choices), cluster and len(files) == 1 and files[0].is_dir()
    if compress is not None:
        checked_tolerance(compress)
        if remote or choices.cell:
            raise InputError("--compress takes neither --cell nor a folder on a cluster. Drop it.")
    with connected(cluster) as client:
        y, u = (
            partitioned(files[0], roles, layout)
            if remote
            else Data.read(files, roles, layout).whole()
        )
        with working() as progress:
            forecaster.fit(y, u, progress=progress, client=client)
            if compress is not None and isinstance(forecaster, pt.Forecaster):
                forecaster = pt.compress(forecaster, compress, y, u, progress=progress)
    forecaster.save(model)
    show(forecaster.summary_, model, report)
    say(f"Saved {model}")
    _report(forecaster, report)


def discover(
    files: Files,
    model: Annotated[Path | None, Option(help="Also save the law as a model.")] = None,
    latex: Annotated[bool, Option("--latex", help="Print the equations as LaTeX.")] = False,
    digits: Annotated[int, Option(help="The digits of each coefficient.")] = 4,
    *,
    law: LawChoices,
    roles: Roles,
    layout: Layout,
) -> None:
    """Find the differential equation behind measurements, and print it."""
    from polytangle.analysis.terms import SparseTerms, terms_table

    check_target(model, Kind.MODEL, *files)
    whole_number("--digits", digits, 1, 17)
    forecaster = pt.Forecaster(
        "lags" if law.discrete else "flow",
        order=law.order,
        effort=law.effort,
        features=law.feature or None,
        terms=law.term or None,
    )
    forecaster.checked()
    y, u = Data.read(files, roles, layout).whole()
    with working() as progress:
        forecaster.fit(y, u, progress=progress)
    show(forecaster.equations("latex" if latex else "text", digits=digits), model)
    found = NO_LAW not in forecaster.summary_.choice.notes
    if found and not latex and SparseTerms.of(forecaster.saved_):
        table = terms_table(forecaster.saved_)
        show("\n" + table.to_string(index=False, float_format=f"{{:.{digits}g}}".format), model)
    if model:
        forecaster.save(model)
        say(f"Saved {model}")


def diagnose(
    files: Files,
    report: Report = None,
    *,
    limits: Limits,
    roles: Roles,
    layout: Layout,
) -> None:
    """Find the lags, order and network that a series needs, from its entanglement."""
    check_target(report, Kind.REPORT, *files)
    y, u = Data.read(files, roles, layout).whole()
    with working() as progress:
        found = pt.diagnose(y, u, **vars(limits), progress=progress)
    same = [*as_flags(roles), *as_flags(layout), "--model", "model.ptm"]
    show(f"{found}\n\n{found.command(*files, *same)}", report)
    _report(found, report)


def _fit_folder(
    paths: list[Path], to: Path, address: str | None, roles: Roles, choices: Choices, layout: Layout
) -> None:
    """Save a model for each record, named after its id. The folder appears whole or not at all."""
    if os.path.lexists(to) or not to.parent.is_dir():
        raise InputError(f"Cannot make the folder {to}. Give a new name in a folder that exists.")
    check_target(to, Kind.MODEL)
    model, data = cast(pt.Forecaster, _forecaster(choices)), Data.read(paths, roles, layout)
    if None in data.records:
        raise InputError("--each needs several files, or a column of ids. Name that with --id.")
    with TemporaryDirectory(dir=to.parent) as scratch:
        (folder := Path(scratch, "models")).mkdir()
        files = {key: folder / f"{quote(str(key), safe=' ')}.ptm" for key in data.records}
        for key, file in files.items():
            _reserve(file, key)
        with connected(address) as client, working() as progress:
            models = pt.fit_each(model, *data.whole(long=True), progress=progress, client=client)
        for key, file in files.items():
            if key in models:
                models[key].save(file)
                print(f"{key}: {models[key].summary_.choice}")
            else:
                file.unlink()
        folder.rename(to)
    say(f"Saved {len(models):,} models in {to}")


def backtest(
    files: Files,
    folds: Annotated[int, Option(help="How many times to fit, each on more of the past.")] = 3,
    test: Annotated[float, Option(help="The last share of the rows, which is forecast.")] = 0.3,
    to: Annotated[Path | None, Option(help="Write every forecast here, as CSV.")] = None,
    cluster: Cluster = None,
    *,
    roles: Roles,
    choices: Choices,
    layout: Layout,
) -> None:
    """Score forecasts from rolling origins, beside two baselines."""
    check_target(to, Kind.TABLE, *files)
    model, data = _forecaster(choices), Data.read(files, roles, layout)
    check_no_measurements(to, data.inputs)
    y, u = data.whole()
    with connected(cluster) as client, working() as progress:
        result = pt.backtest(model, y, u, folds=folds, test=test, progress=progress, client=client)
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


def _forecaster(choices: Choices) -> "pt.Forecaster | pt.NeuralForecaster":
    model = pt.NeuralForecaster() if choices.cell else pt.Forecaster()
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
