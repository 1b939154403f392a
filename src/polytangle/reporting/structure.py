"""The sections on what a model is: its form, network, entanglement and equations."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields, is_dataclass
from math import comb
from typing import Any

import numpy as np

from polytangle.base import InputError, PolytangleWarning
from polytangle.dynamics.lags import Lags
from polytangle.entropy.measure import entanglement
from polytangle.estimators.fitted import Fitted
from polytangle.networks.bounded import Bounded
from polytangle.networks.convert import degree
from polytangle.networks.mera import Mera
from polytangle.networks.ring import Ring
from polytangle.networks.sites import OverSites
from polytangle.networks.sparse import Sparse
from polytangle.networks.symmetric import Powers, Terms
from polytangle.networks.tree import Tree, chain
from polytangle.reporting import cuts, diagrams
from polytangle.reporting.content import Section, listed

MOST_TERMS = 5000  # a larger expansion would hold up the page
MOST_WEIGHTS, MOST_LINES, MOST_LETTERS = 200, 12, 1000  # in an equation that is still short
DYNAMICS = {
    "lags": "A function of the latest rows gives the next one.",
    "state": "A hidden state carries the past from one step to the next.",
    "rnn": "A recurrent network carries the past from one step to the next.",
    "flow": "A differential equation is integrated from one sample to the next.",
}
NEURAL = "A neural layer reads the latest rows, and is then fed its own outputs."


def form(fitted: Fitted, independent: bool) -> Section:
    summary = fitted.summary
    hidden = ("ridge", "dynamics", "input_lags") if independent else ("ridge",)
    facts = {
        name: listed(value) if isinstance(value, tuple) else str(value)
        for name, value in vars(summary.choice).items()
        if value and name not in hidden
    }
    facts |= {"weights": f"{summary.n_weights:,}", "fitted to": f"{summary.windows:,} rows"}
    caption = "" if independent else DYNAMICS.get(summary.choice.dynamics.split()[0], NEURAL)
    return Section("form", "The model", caption, facts=facts)


def network(fitted: Fitted) -> list[Section]:
    """Draw the polynomial. The symmetric space is a single tensor with a leg for each degree."""
    if not (found := list(_networks(fitted.model))):
        return []
    first, outputs = found[0], fitted.summary.outputs
    if isinstance(first, OverSites):
        diagram, sites = diagrams.of_network(first), _sites(fitted, first)
        caption = "Each dot is a tensor, and each number is the size of a bond."
        caption += " The two ends join." * isinstance(first, Mera | Ring)
        caption += " The orange tensors are disentanglers." * isinstance(first, Mera)
    else:
        diagram, sites = diagrams.tree([tuple(range(first.order))], []), ["s"] * first.order
        caption = "One symmetric tensor holds the polynomial, with a leg for each degree."
    caption += f" s is [1, x], for its {first.n_variables:,} variables x." * (sites[0] == "s")
    caption += f" This is the first of {len(found)} members." * (len(found) > 1)
    named = len(outputs) == 1 and isinstance(fitted.model.dynamics, Lags)
    figure = diagrams.draw(diagram, sites, outputs[0] if named else "output")
    return [Section("network", "Network", caption, figure)]


def entangled(model: Any, fitted: Fitted, output: int) -> list[Section]:
    """Measure a plain polynomial of several variables, unless that is slow or misleading."""
    if fitted.summary.choice.network == "linear" or not hasattr(model, "plain_polynomial"):
        return []
    with suppress(InputError, PolytangleWarning), warnings.catch_warnings():
        warnings.simplefilter("error", PolytangleWarning)
        f, _, names = model.plain_polynomial()
        if len(names) == 1:
            return []
        if _is_dual_mps(f) or comb(len(names) + degree(f), len(names)) <= MOST_TERMS:
            whose = f"the polynomial for {fitted.summary.outputs[output]}"
            return cuts.sections(entanglement(model, output=output), whose)
    caption = "It is not measured for this model. To measure it from the data, run diagnose."
    return [Section("entropy", "Entanglement", caption)]


def equations(model: Any, fitted: Fitted) -> list[Section]:
    if fitted.summary.n_weights <= MOST_WEIGHTS and hasattr(model, "equations"):
        with suppress(InputError):
            lines = model.equations(digits=4, max_terms=60).splitlines()
            code = [line for line in lines if not line.startswith("# ")]
            if 0 < len(code) <= MOST_LINES and sum(map(len, code)) <= MOST_LETTERS:
                caption = "In the data's units, to 4 digits, within the range seen in training."
                return [Section("equations", "Equations", caption, code="\n".join(code))]
    return []


def _networks(part: Any) -> Iterator[OverSites | Terms | Powers | Sparse]:
    if isinstance(part, OverSites | Terms | Powers | Sparse):
        yield from [part] if isinstance(part, OverSites) or part.order else []
    elif isinstance(part, tuple):
        for inner in part:
            yield from _networks(inner)
    elif is_dataclass(part):
        yield from _networks(tuple(getattr(part, field.name) for field in fields(part)))


def _sites(fitted: Fitted, network: OverSites) -> list[str]:
    """Name dual sites by their variables, in the order that the fit gave them."""
    dynamics, summary, count = fitted.model.dynamics, fitted.summary, len(network.sites)
    if network.sites.representation == "original":
        return ["s"] * count
    if not isinstance(dynamics, Lags) or not isinstance(dynamics.function, Bounded):
        return [f"x{k + 1}" for k in range(count)]
    names = dynamics.window.names(summary.outputs, summary.inputs)
    matrix = dynamics.function.frame.matrix
    return list(names) if matrix.ndim == 1 else [names[k] for k in np.abs(matrix).argmax(axis=0)]


def _is_dual_mps(f: Any) -> bool:
    """Whether measuring is cheap at any length. Reordered sites are expanded term by term."""
    if not isinstance(f, Bounded) or f.frame.matrix.ndim > 1 or not isinstance(f.network, Tree):
        return False
    return f.network.sites.representation == "dual" and f.network.children == chain(f.n_variables)
