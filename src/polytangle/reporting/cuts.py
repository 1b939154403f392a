"""Figures of entanglement, cut by cut."""

import numpy as np
from matplotlib import colormaps
from matplotlib.ticker import MaxNLocator

from polytangle.entropy.measure import Entanglement
from polytangle.reporting.canvas import BLUE, Plot, label, name_sites
from polytangle.reporting.content import Section
from polytangle.search.holdout import spread

SPECTRA, VALUES = 4, 30  # the most cuts, and the most values at each, that are drawn


def sections(result: Entanglement, whose: str) -> list[Section]:
    entropy = (
        f"Cut the variables of {whose} in two. The entropy says how much the two sides are "
        "intertwined: at 0, it is a function of one side times a function of the other."
    )
    spectra = (
        "At each cut the polynomial is a sum of products, with these weights. "
        "The faster they fall, the smaller the network that can hold it."
    )
    return [
        Section("entropy", "Entanglement", entropy, entropy_profile(result)),
        Section("spectra", "Schmidt spectra", spectra, schmidt_spectra(result)),
    ]


def entropy_profile(result: Entanglement) -> Plot:
    figure = Plot.of()
    axes, cuts = figure.subplots(), np.arange(len(result.spectra)) + 0.5
    axes.bar(cuts, result.entropies, 0.6, color=BLUE)
    axes.set(ylabel="entropy (nats)", ylim=(0, max(1.1 * result.entropies.max(), 0.1)))
    name_sites(axes, result.sites)
    return figure


def schmidt_spectra(result: Entanglement) -> Plot:
    figure, cuts = Plot.of(), spread(np.arange(len(result.spectra)), SPECTRA)
    axes, colours = figure.subplots(), colormaps["viridis"](np.linspace(0.2, 0.85, len(cuts)))
    for cut, colour in zip(cuts, colours, strict=True):
        values, name = result.spectra[cut][:VALUES], f"after {label(result.sites[cut], 14)}"
        axes.semilogy(np.arange(len(values)) + 1, values, ".-", color=colour, label=name)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="product", ylabel="Schmidt value", ylim=(min(axes.get_ylim()[0], 0.05), 1.5))
    figure.legend(loc="outside upper right", ncols=2)
    return figure
