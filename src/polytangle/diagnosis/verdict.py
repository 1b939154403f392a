"""A diagnosis in plain words."""

from polytangle.diagnosis.result import Diagnosis
from polytangle.models.summary import percent

FULL = "The search reached its limit on terms, so a higher order or more lags may do better."
PLANT = (
    "This judges lag models by one step. In free runs a plant may do far better with a hidden "
    "state, which a default fit also tries."
)
LAWS = {
    "disentangled": "It is disentangled",
    "area": "It obeys an area law, so its bonds stay small however long the chain",
    "log": "It obeys a log law, so its bonds grow with the chain",
    "volume": "It obeys a volume law, so no tensor network holds it cheaply",
    "undetermined": "Its scaling law is undetermined",
}


def verdict(d: Diagnosis, sufficient: bool, full: bool) -> str:
    """The polynomial is `sufficient` if it met the error, and `full` if it ran out of terms."""
    depth, order = (max(tried) for tried in zip(*d.errors, strict=True))
    subject = d.outputs[0] if len(d.outputs) == 1 else "the system"
    if d.kind == "noise":
        return (
            f"This looks like noise. A search up to order {order} and lag {depth} found nothing "
            f"that predicts {subject} better than its mean. Terms of high degree in many "
            "variables can escape it."
        )
    if d.kind == "undetermined":
        return f"The answer is undetermined: {d.reason}. {_advice(d)}"
    form = "is linear in" if d.kind == "linear" else f"needs a polynomial of order {d.order} in"
    variables = ", ".join(d.sites) if len(d.sites) <= 6 else f"{len(d.sites)} variables"
    longest = max((0, *d.lags, *d.input_lags))
    scope = "One step ahead" if longest else "Row by row"
    surplus = sufficient or depth > longest
    lags = f"No lag beyond {longest} is needed." if surplus else "Longer lags may help."
    if full and not sufficient:
        lags = FULL
    elif not depth:
        lags = ""
    additive = d.order > 1 and d.interactions is not None and len(d.sites) > 1 and not d.pairs
    sentences = [
        f"{scope}, {subject} {form} {variables}, to within {percent(d.error)} of its deviation.",
        lags,
        "No two variables share even 0.1% of the variance." if additive else "",
        f"{LAWS[d.law]}: {d.reason}.",
        _advice(d),
        PLANT if d.inputs and longest else "",
    ]
    return " ".join(filter(None, sentences))


def _advice(d: Diagnosis) -> str:
    summary = d.model.summary_
    name = {"terms": "a dense polynomial", "linear": "a linear model"}.get(
        summary.choice.network, f"the {summary.choice.network} with bond {summary.choice.bond_dim}"
    )
    found = f"{name}, of {summary.n_weights:,} weights, comes within {percent(d.reached)}"
    if d.reached <= d.target:
        return f"Fitted as recommended, {found}."
    return f"No network that was tried reached {percent(d.target)}. At best, {found}."
