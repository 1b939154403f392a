"""The sections on what a model is: its form, network, entanglement and equations."""

import warnings
from contextlib import suppress
from math import comb

import numpy as np

from polytangle.base import InputError
from polytangle.data.sampling import spread
from polytangle.entropy.measure import Entanglement, entanglement
from polytangle.entropy.states import Extrapolation, Model
from polytangle.models.fitted import Fitted
from polytangle.models.narx import Narx
from polytangle.models.summary import listed
from polytangle.networks.bounded import Bounded
from polytangle.networks.convert import degree, is_dual, variable_order
from polytangle.networks.mera import Mera
from polytangle.networks.ring import Ring
from polytangle.networks.sparse import Sparse
from polytangle.networks.symmetric import Powers, Terms
from polytangle.networks.tree import OverSites, Tree, chain
from polytangle.program.weights import parts_of
from polytangle.reporting import canvas, diagrams
from polytangle.reporting.canvas import Section, plot

MAX_TERMS = 5000  # a larger expansion would hold up the page
MAX_WEIGHTS, MAX_LINES, MAX_LETTERS = 200, 12, 1000  # in an equation that is still short
SPECTRA, VALUES = 4, 30  # the most cuts, and the most values at each, that are drawn
DYNAMICS = {
    "lags": "A function of the latest rows gives the next one.",
    "state": "A hidden state carries the past from one step to the next.",
    "rnn": "A recurrent network carries the past from one step to the next.",
    "flow": "A differential equation is integrated from one sample to the next.",
    "the median of state and lags": "Models of a hidden state and of the latest rows run side by "
    "side, and their median is the forecast. The order, states and members are the hidden state's.",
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
    facts |= {"notes": " ".join(summary.choice.notes)} if summary.choice.notes else {}
    facts |= {"weights": f"{summary.n_weights:,}", "fitted to": f"{summary.windows:,} rows"}
    if summary.outliers:
        facts["discounted"] = f"{summary.outliers:,} cells"
    if summary.compressed:
        before, ratio = summary.compressed
        facts["compressed"] = f"from {before:,} weights, at {ratio:.2f} times the error"
    caption = "" if independent else DYNAMICS.get(summary.choice.dynamics, NEURAL)
    return Section("form", "The model", caption, facts=facts)


def network(model: object, fitted: Fitted) -> Section | None:
    """Draw the polynomial. The symmetric space is a single tensor with a leg for each degree."""
    parts = list(parts_of(fitted.model))
    patched = [part for part in parts if isinstance(part, Sparse) and part.patches]
    found = [
        part
        for part in parts
        if isinstance(part, OverSites)
        or (isinstance(part, Terms | Powers | Sparse) and part.order and part not in patched)
    ]
    if not found:
        return None
    first, outputs = found[0], fitted.summary.outputs
    if isinstance(first, OverSites):
        diagram, sites = diagrams.of_network(first), ["s"] * len(first.sites)
        caption = "Each dot is a tensor, and each number is the size of a bond."
        if isinstance(first, Mera | Ring):
            caption += " The two ends join."
        if isinstance(first, Mera):
            caption += " The orange tensors are disentanglers."
    else:
        diagram, sites = diagrams.tree([tuple(range(first.order))], []), ["s"] * first.order
        caption = "One symmetric tensor holds the polynomial, with a leg for each degree."
    if is_dual(first):
        owner = next((p for p in parts if isinstance(p, Bounded) and p.network is first), first)
        sites = np.take(_variables(model, first.n_variables), variable_order(owner)).tolist()
    else:
        caption += f" s is [1, x], for its {first.n_variables:,} variables x."
    if patched:
        caption += " It is added to an output that no few terms describe."
    if len(found) > 1:
        caption += f" This is the first of {len(found)} networks."
    named = len(outputs) == 1 and isinstance(fitted.model.dynamics, Narx)
    figure = diagrams.draw(diagram, sites, outputs[0] if named else "output")
    return Section("network", "Network", caption, figure, shown=isinstance(first, OverSites))


def entangled(model: object, fitted: Fitted, output: int) -> list[Section]:
    """Measure a plain polynomial of several variables, unless that is slow or misleading."""
    if fitted.summary.choice.network == "linear" or not isinstance(model, Model):
        return []
    with (
        suppress(InputError, Extrapolation),
        warnings.catch_warnings(action="error", category=Extrapolation),
    ):
        f = model.plain_polynomial()[0]
        if (count := f.n_variables) == 1:
            return []
        inner = f.network if isinstance(f, Bounded) else f
        is_cheap = isinstance(inner, Tree) and inner.children == chain(count) and is_dual(inner)
        if is_cheap or comb(count + degree(f), count) <= MAX_TERMS:
            result = entanglement(model, output=output)
            return [entropy_profile(result, fitted.summary.outputs[output]), spectra(result)]
    return []


def entropy_profile(result: Entanglement, output: str) -> Section:
    figure, axes = plot()
    axes.bar(np.arange(len(result.spectra)) + 0.5, result.entropies, 0.6, color=canvas.BLUE)
    axes.set(ylabel="entropy (nats)", ylim=(0, max(1.1 * result.entropies.max(), 0.1)))
    canvas.name_sites(axes, result.sites)
    caption = (
        f"Cut the variables of the polynomial for {output} in two. The entropy says how much the "
        "sides are intertwined: at 0, it is a function of one side times a function of the other."
    )
    return Section("entropy", "Entanglement", caption, figure)


def spectra(result: Entanglement) -> Section:
    (figure, axes), cuts = plot(), spread(np.arange(len(result.spectra)), SPECTRA)
    for cut, colour in zip(cuts, canvas.shades(len(cuts)), strict=True):
        values, name = result.spectra[cut][:VALUES], f"after {canvas.label(result.sites[cut], 14)}"
        axes.semilogy(np.arange(len(values)) + 1, values, ".-", color=colour, label=name)
    axes.xaxis.set_major_locator(canvas.whole_ticks())
    axes.set(xlabel="product", ylabel="Schmidt value", ylim=(min(axes.get_ylim()[0], 0.05), 1.5))
    caption = (
        "At each cut the polynomial is a sum of products, with these weights. "
        "The faster they fall, the smaller the network that can hold it."
    )
    return Section("spectra", "Schmidt spectra", caption, canvas.legend(figure, 2))


def equations(model: object, fitted: Fitted) -> Section | None:
    is_small = fitted.summary.n_weights <= MAX_WEIGHTS and (fitted.summary.choice.members or 1) == 1
    if is_small and hasattr(model, "equations"):
        with suppress(InputError):
            lines = model.equations(digits=4, max_terms=60).splitlines()
            code = [line for line in lines if not line.startswith("# ")]
            if 0 < len(code) <= MAX_LINES and sum(map(len, code)) <= MAX_LETTERS:
                caption = "In the data's units, to 4 digits, within the range seen in training."
                return Section("equations", "Equations", caption, code="\n".join(code))
    return None


def _variables(model: object, count: int) -> tuple[str, ...]:
    """Only a plain polynomial has names for its variables."""
    if isinstance(model, Model):
        with suppress(InputError):
            return model.plain_polynomial()[2]
    return tuple(f"x{k + 1}" for k in range(count))
