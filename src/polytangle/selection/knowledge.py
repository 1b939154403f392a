"""Put what the caller knows of the channels in the search's terms, and take the dead time out."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from itertools import compress
from typing import cast

import numpy as np

from polytangle.base import Indices, InputError
from polytangle.data.series import Series
from polytangle.data.transforms import Encoded
from polytangle.models.declarations import by_name, require_names
from polytangle.models.dynamics import Delayed
from polytangle.models.fitted import Fitted, Names
from polytangle.models.narx import Narx
from polytangle.models.settings import Lags, Settings, input_lags_from, lags_from
from polytangle.selection.channels import Transforms


def fit_informed(
    fit: Callable[[Settings, Series], Fitted], settings: Settings, series: Series, names: Names
) -> Fitted:
    """Fit to inputs that are shifted by their dead times, and put those before the model."""
    if not (settings.knowledge or settings.by_channel):
        return fit(settings, series)
    _require_channels(settings, names)
    named = by_name(settings.dead_time) or dict.fromkeys(names[1], settings.dead_time)
    dead = [cast(int, named.get(name) or 0) for name in names[1]]
    strict = int(settings.feedthrough is False and not all(dead))  # the model adds the last row
    delays = tuple(max(rows - strict, 0) for rows in dead)
    inner = replace(
        _by_channel(settings, names, delays, strict),
        feedthrough=settings.feedthrough if strict or not all(dead) else None,
        warmup=None if settings.warmup is None else settings.warmup - max(delays, default=0),
    )
    listed = by_name(inner.input_lags) or {}
    prompt = (listed.get(name) for name, rows in zip(names[1], dead, strict=True) if not rows)
    if settings.feedthrough and not any(x is None or 0 in cast(tuple[int], x) for x in prompt):
        raise InputError(
            "feedthrough=True, but every input has a dead time or leaves out lag 0. Drop it."
        )
    kept = series.age >= max(delays, default=0)  # earlier rows follow inputs that were not logged
    needed = max(delays, default=0) + max(inner.least_warmup, 1)
    if settings.warmup is not None and settings.warmup < needed and (any(delays) or strict):
        raise InputError(
            f"With {settings.knowledge}, a run needs {needed} past rows, and "
            f"warmup={settings.warmup} allows fewer. Raise warmup."
        )
    if not kept.any():
        raise InputError(f"No record is longer than a dead_time of {max(dead)} rows. Lower it.")
    fitted = fit(inner, series.delayed(delays).select(kept))
    if settings.integrator:  # its polynomial is no map of the lags
        fitted = replace(fitted, marginals=None)
    return _delayed(fitted, delays, np.flatnonzero(kept)) if any(delays) else fitted


def of_variables(settings: Settings, transforms: Transforms) -> Settings:
    """Say of each variable what was said of its channel, such as a category or an angle."""
    variables: dict[str, tuple[str, ...]] = {}
    encodings = transforms.outputs, transforms.inputs
    for encoding, channels, own in zip(
        encodings, transforms.names, transforms.variables, strict=True
    ):
        variables |= {name: own[part[2]] for name, part in zip(channels, encoding, strict=True)}

    def spread(lags: object) -> Lags:
        named = by_name(lags) or {}
        found = {x: own for name, own in named.items() for x in variables[name]}
        return _pairs(found) if found else cast(Lags, lags)

    settings = replace(settings, lags=spread(settings.lags), input_lags=spread(settings.input_lags))
    outputs = transforms.names[0]
    if settings.grid and len(transforms.variables[0]) > len(outputs):
        raise InputError("A grid has no angles. Give a field of cosines, and then one of sines.")
    summed = list(compress(outputs, settings.summed(outputs)))
    if angles := [name for name in summed if variables[name][1:]]:
        raise InputError(f"{angles[0]!r} is an angle that wraps, so no integrator. Unwrap it.")
    if settings.states and settings.states < len(summed):
        raise InputError(
            f"{len(summed)} integrators need more than states={settings.states}. Raise it."
        )
    return replace(
        settings, integrator=tuple(variables[x][0] for x in summed) or settings.integrator
    )


def _require_channels(settings: Settings, names: Names) -> None:
    if not names[1] and (settings.dead_time or settings.feedthrough is not None):
        raise InputError("dead_time and feedthrough concern inputs, and there are none. Pass u.")
    require_names("lags", by_name(settings.lags) or (), names[0] + names[1], "channels")
    require_names("input_lags", by_name(settings.input_lags) or (), names[1], "inputs")
    require_names("dead_time", by_name(settings.dead_time) or (), names[1], "inputs")
    if isinstance(settings.integrator, tuple):
        require_names("integrator", settings.integrator, names[0], "outputs")


def _by_channel(settings: Settings, names: Names, delays: tuple[int, ...], strict: int) -> Settings:
    """List the lags of every channel, or None. Those of an input count from its delay."""
    named, of_inputs = by_name(settings.lags) or {}, by_name(settings.input_lags) or {}
    shared = () if of_inputs or settings.input_lags is None else names[1]
    if twice := [name for name in named if name in (*of_inputs, *shared)]:
        raise InputError(f"Both lags and input_lags give the lags of {twice[0]!r}. Drop one.")
    if named:
        lags = {name: lags_from(f"lags[{name!r}]", named.get(name), 1) for name in names[0]}
        settings = replace(settings, lags=_pairs(lags))
    input_lags, listed = {}, settings.lags_of_inputs
    for name, delay in zip(names[1], delays, strict=True):
        given = (named | of_inputs).get(name)
        if shared:  # each input takes those that its dead time allows
            given = [lag for lag in listed if lag >= delay + strict] or list(listed)
        own = input_lags_from(f"input_lags[{name!r}]", given, delay + strict)
        input_lags[name] = own and tuple(lag - delay for lag in own)
    return replace(settings, input_lags=_pairs(input_lags)) if input_lags else settings


def _pairs(lags: Mapping[str, object]) -> Lags:
    """Write lags by name as checked settings hold them."""
    return cast(Lags, tuple(lags.items())) if {*lags.values()} != {None} else None


def _delayed(fitted: Fitted, delays: tuple[int, ...], rows: Indices) -> Fitted:
    """A model of lags takes older inputs. Any other gets a queue for each."""
    model, summary, found = fitted.model, fitted.summary, fitted.outliers
    shifts = np.append(np.zeros(len(summary.outputs), int), delays)
    found = replace(found, rows=rows[found.rows] - shifts[found.channels])
    if isinstance(model.u_scaling, Encoded):
        widths = [len(own.names("")) for own in model.u_scaling.encoding.transforms]
        delays = tuple(np.repeat(delays, widths).tolist())
    if isinstance(narx := model.dynamics, Narx):
        by_channel = (0,) * narx.n_outputs + delays
        narx = narx.with_places([(lag + by_channel[k], k) for lag, k in narx.places])
        choice = replace(summary.choice, input_lags=narx.window.input_lags)
        model, summary = replace(model, dynamics=narx), replace(summary, choice=choice)
    else:
        model = replace(model, dynamics=Delayed(model.dynamics, delays))
    errors = fitted.uncertainty
    errors = errors and replace(errors, memory=errors.memory + max(delays))
    return replace(fitted, model=model, summary=summary, outliers=found, uncertainty=errors)
