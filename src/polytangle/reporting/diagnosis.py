"""The sections on a diagnosis: what to fit, and the evidence for it."""

import numpy as np
from matplotlib.colors import LogNorm

from polytangle.diagnosis.result import Diagnosis
from polytangle.models.summary import listed
from polytangle.reporting import canvas, structure
from polytangle.reporting.canvas import BLUE, INK, PALE, Section, plot

HEADLINES = {  # each with its tone
    "noise": ("poor", "The series looks like noise."),
    "linear": ("good", "A linear model is enough for one step ahead."),
    "nonlinear": ("good", "The dynamics are nonlinear."),
    "undetermined": ("mixed", "The data do not determine the structure."),
}


def sections(found: Diagnosis) -> list[Section]:
    shown = [] if found.kind == "noise" else [_recommendation(found)]
    shown += [_search(found), _findings(found)]
    if found.order > 1 and (result := found.entanglement):
        shown += [structure.entropy_profile(result, found.output), structure.spectra(result)]
        shown += [_ranks(found), _interactions(found)]
    if rows := [[name, f"{size:,}"] for name, size in found.sizes.items()]:
        caption = "About how many weights each network needs to reach the target error."
        shown += [Section("sizes", "Sizes", caption, table=[["", "weights"], *rows])]
    return shown


def _recommendation(found: Diagnosis) -> Section:
    columns = [("--output", name) for name in found.outputs]
    columns += [("--input", name) for name in found.inputs]
    command = found.command("data.csv", *sum(columns, ()), "--model", "model.ptm")
    caption = "In Python, or in the shell with your file in place of data.csv."
    return Section("settings", "The lag model to fit", caption, code=f"{found.code}\n\n{command}")


def _findings(found: Diagnosis) -> Section:
    facts = {
        "lags": listed(found.lags),
        "input_lags": listed(found.input_lags) if found.inputs else "",
        "order": str(found.order),
        "error": f"{found.error:.3g}",
        "target error": f"{found.target:.3g}",
        "error reached": f"{found.reached:.3g}",
        "scaling law": f"{found.law}: {found.reason}",
    }
    caption = "The smallest adequate polynomial. Errors are of one step, in standard deviations."
    return Section("findings", "Findings", caption, facts={k: v for k, v in facts.items() if v})


def _search(found: Diagnosis) -> Section:
    (figure, axes), lags = plot(), sorted({lag for lag, _ in found.errors})
    for lag, colour in zip(lags, canvas.shades(len(lags)), strict=True):
        orders = sorted(order for own, order in found.errors if own == lag)
        errors = [max(found.errors[lag, order], 1e-16) for order in orders]
        axes.semilogy(orders, errors, ".-", color=colour, label=str(lag))
    axes.plot(found.order, max(found.error, 1e-16), "o", color=INK, fillstyle="none", markersize=12)
    axes.xaxis.set_major_locator(canvas.whole_ticks())
    axes.set(xlabel="order", ylabel="RMS error / standard deviation", xmargin=0.08)
    axes.set_ylim(max(min(found.errors.values()), 1e-16) / 3, 3 * max(1, *found.errors.values()))
    figure.legend(title="longest lag", loc="outside right upper", ncols=1 + len(lags) // 13)
    caption = "The held-out error of one step, for each polynomial tried. The choice has a ring."
    return Section("search", "Lags and order", caption, figure)


def _ranks(found: Diagnosis) -> Section:
    (figure, axes), places = plot(), np.arange(len(found.ranks)) + 0.5
    axes.bar(places, np.array(found.ceiling, float), 0.6, color=PALE, label="ceiling")
    axes.bar(places, found.ranks, 0.6, color=BLUE, label="rank")
    axes.set_ylim(0, 1.05 * min(max(found.ceiling), 10 * max(found.ranks)))
    axes.yaxis.set_major_locator(canvas.whole_ticks())
    canvas.name_sites(axes, found.sites)
    caption = (
        "The products at each cut that both halves of the data support, beside the most at this "
        "order. To reach the target error, a network may need weaker ones too."
    )
    return Section("ranks", "Ranks", caption, canvas.legend(figure))


def _interactions(found: Diagnosis) -> Section:
    (figure, axes), shares = plot(height=3.3), np.asarray(found.interactions).clip(1e-4)
    image = axes.imshow(shares, cmap="Blues", norm=LogNorm(1e-4, 1), interpolation="none")
    canvas.name_sites(axes, found.sites)
    axes.set_yticks(axes.get_xticks(), [text.get_text() for text in axes.get_xticklabels()])
    scale = figure.colorbar(image, shrink=0.8)
    scale.set_ticks([1e-4, 1e-3, 1e-2, 0.1, 1], labels=["0", "0.1%", "1%", "10%", "100%"])
    scale.minorticks_off()
    caption = "The share of the variance in terms that hold both variables, or one alone."
    return Section("interactions", "Interactions", caption, figure)
