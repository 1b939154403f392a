"""The page for a diagnosis: what to fit, and the evidence for it."""

from dataclasses import replace
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.ticker import MaxNLocator

from polytangle.diagnosis.result import Diagnosis
from polytangle.reporting import cuts, model, structure
from polytangle.reporting.canvas import BLUE, INK, PALE, Plot, name_sites
from polytangle.reporting.content import Content, Section, Verdict, listed
from polytangle.reporting.evidence import gather
from polytangle.reporting.verdict import judge

VERDICTS = {
    "noise": Verdict("poor", "The series looks like noise.", ""),
    "linear": Verdict("good", "A linear model is enough for the next step.", ""),
    "nonlinear": Verdict("good", "The dynamics are nonlinear.", ""),
    "undetermined": Verdict("mixed", "The data do not determine the structure.", ""),
}


def content(found: Diagnosis, y: Any, u: Any) -> Content:
    evidence = gather(found.model, y, u)
    run, trial = model.figures(evidence)[0], judge(evidence)
    caption = f"{trial.headline} {trial.reasons}"
    tried = "The held-out error of one step, for each polynomial tried. The ring marks the choice."
    sections = [
        *([] if found.kind == "noise" else [_recommendation(found)]),
        Section("search", "Lags and order", tried, _search(found)),
        _findings(found),
        *(_structure(found) if found.order > 1 else []),
        *structure.network(evidence.fitted),
        *_sizes(found),
        replace(run, title=f"{run.title} of the recommended model", caption=caption),
        *structure.equations(found.model, evidence.fitted),
    ]
    title = f"Diagnosis of {model.channels(evidence.fitted.summary)}"
    return Content(title, VERDICTS[found.kind]._replace(reasons=found.verdict), sections)


def _recommendation(found: Diagnosis) -> Section:
    columns = [("--output", name) for name in found.outputs]
    columns += [("--input", name) for name in found.inputs]
    command = found.command("data.csv", *sum(columns, ()), "--model", "model.ptm")
    caption = "In Python, or in the shell with your file in place of data.csv."
    return Section("settings", "What to fit", caption, code=f"{found.code}\n\n{command}")


def _findings(found: Diagnosis) -> Section:
    facts = {
        "lags": listed(found.lags),
        "input_lags": listed(found.input_lags) * bool(found.inputs),
        "order": str(found.order),
        "error": f"{found.error:.3g}",
        "target error": f"{found.target:.3g}",
        "error reached": f"{found.reached:.3g}",
        "scaling law": f"{found.law}: {found.reason}",
    }
    caption = "The smallest adequate polynomial. Errors are of one step, in standard deviations."
    return Section("findings", "Findings", caption, facts={k: v for k, v in facts.items() if v})


def _structure(found: Diagnosis) -> list[Section]:
    sections = []
    if found.entanglement:
        sections += cuts.sections(found.entanglement, f"the polynomial for {found.output}")
        caption = "The bond that each cut needs, beside the most that it could need at this order."
        sections += [Section("ranks", "Ranks", caption, _ranks(found))]
    if found.interactions is not None and len(found.sites) > 1:
        caption = "The share of the variance in terms that hold both variables, or one alone."
        sections += [Section("interactions", "Interactions", caption, _interactions(found))]
    return sections


def _sizes(found: Diagnosis) -> list[Section]:
    rows = [
        [name, f"{found.sizes[name]:,}"]
        for name in sorted(found.sizes, key=found.sizes.__getitem__)
    ]
    caption = "About how many weights each network needs to reach the target error."
    return [Section("sizes", "Sizes", caption, table=[["", "weights"], *rows])] * bool(rows)


def _search(found: Diagnosis) -> Plot:
    figure, lags = Plot.of(), sorted({lag for lag, _ in found.errors})
    axes, colours = figure.subplots(), colormaps["viridis"](np.linspace(0.2, 0.85, len(lags)))
    for lag, colour in zip(lags, colours, strict=True):
        orders = sorted(order for own, order in found.errors if own == lag)
        errors = [max(found.errors[lag, order], 1e-16) for order in orders]
        axes.semilogy(orders, errors, ".-", color=colour, label=str(lag))
    axes.plot(found.order, max(found.error, 1e-16), "o", color=INK, fillstyle="none", markersize=12)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="order", ylabel="RMS error / standard deviation")
    axes.set_ylim(max(min(found.errors.values()), 1e-16) / 3, 3 * max(1, *found.errors.values()))
    axes.margins(x=0.08)
    figure.legend(title="longest lag", loc="outside right upper", ncols=1 + len(lags) // 13)
    return figure


def _ranks(found: Diagnosis) -> Plot:
    figure, places = Plot.of(), np.arange(len(found.ranks)) + 0.5
    axes = figure.subplots()
    axes.bar(places, np.array(found.ceiling, float), 0.6, color=PALE, label="ceiling")
    axes.bar(places, found.ranks, 0.6, color=BLUE, label="rank")
    axes.set_ylim(0, 1.05 * min(max(found.ceiling), 10 * max(found.ranks)))
    axes.yaxis.set_major_locator(MaxNLocator(integer=True))
    name_sites(axes, found.sites)
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def _interactions(found: Diagnosis) -> Plot:
    figure = Plot.of(height=3.3)
    axes, shares = figure.subplots(), np.asarray(found.interactions).clip(1e-4)
    image = axes.imshow(shares, cmap="Blues", norm=LogNorm(1e-4, 1), interpolation="none")
    name_sites(axes, found.sites)
    axes.set_yticks(axes.get_xticks(), [text.get_text() for text in axes.get_xticklabels()])
    scale = figure.colorbar(image, shrink=0.8)
    scale.set_ticks([1e-4, 1e-3, 1e-2, 0.1, 1], labels=["0", "0.1%", "1%", "10%", "100%"])
    scale.minorticks_off()
    return figure
