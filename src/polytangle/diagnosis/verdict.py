"""A diagnosis in plain words."""

from polytangle.diagnosis.result import Diagnosis

LAWS = {
    "disentangled": "It is disentangled",
    "area": "It obeys an area law, so its bonds stay small however long the chain",
    "log": "It obeys a log law, so its bonds grow with the chain",
    "volume": "It obeys a volume law, so no tensor network holds it cheaply",
    "undetermined": "Its scaling law is undetermined",
}


def verdict(d: Diagnosis) -> str:
    depth, order = (max(tried) for tried in zip(*d.errors, strict=True))
    subject = d.outputs[0] if len(d.outputs) == 1 else "the system"
    if d.kind == "noise":
        return (
            f"Nothing predicts {subject} better than its mean, among polynomials up to order "
            f"{order} and lags up to {depth}. It looks like noise."
        )
    if d.kind == "undetermined":
        return f"The answer is undetermined: {d.reason}. {_advice(d)}"
    form = "is linear in" if d.kind == "linear" else f"needs a polynomial of order {d.order} in"
    variables = ", ".join(d.sites) if len(d.sites) <= 6 else f"{len(d.sites)} variables"
    longest = max((0, *d.lags, *d.input_lags))
    sentences = [
        f"{subject.replace('the system', 'The system')} {form} {variables}, which leaves "
        f"{_share(d.error)} of its deviation unexplained.",
        f"Lags beyond {longest} are not needed." * (depth > longest or longest > 0),
        "No variables interact." * (d.interactions is not None and not d.pairs),
        f"{LAWS[d.law]}: {d.reason}.",
        _advice(d),
    ]
    return " ".join(filter(None, sentences))


def _advice(d: Diagnosis) -> str:
    summary = d.model.summary_
    name = {"terms": "a dense polynomial", "linear": "a linear model"}.get(
        summary.choice.network, f"the {summary.choice.network} with bond {summary.choice.bond_dim}"
    )
    found = f"{name}, of {summary.n_weights:,} weights, has an error of {_share(d.reached)}"
    if d.reached <= d.target:
        return f"Fitted as recommended, {found}."
    return f"No network that was tried reached {_share(d.target)}. The best, {found}."


def _share(error: float) -> str:
    return "under 0.0001%" if error < 1e-6 else f"{100 * error:.3g}%"
