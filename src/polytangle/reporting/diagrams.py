"""Draw a tensor network: its sites in a row, and its tensors above them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from matplotlib.collections import LineCollection

from polytangle.networks.mera import Mera
from polytangle.networks.ring import Ring
from polytangle.networks.tree import OverSites, chain
from polytangle.reporting import canvas
from polytangle.reporting.canvas import BLUE, GREY, INK, NARROW, ORANGE, WIDE, Plot

Point = tuple[float, float]


@dataclass
class Diagram:
    """Site k lies at (k, 0). A bond that reaches beyond either end comes in again at the other."""

    nodes: dict[Point, str] = field(default_factory=dict)  # colours; the last is the root
    bonds: list[tuple[Point, Point, int]] = field(default_factory=list)  # a size of 0 is not shown

    def join(self, node: Point, legs: list[tuple[Point, int]], colour: str = BLUE) -> Point:
        self.nodes[node] = colour
        self.bonds += [(end, node, size if end[1] else 0) for end, size in legs]
        return node


def tree(children: Sequence[tuple[int, ...]], bonds: Sequence[int]) -> Diagram:
    """Lay out nodes as `Tree` lists them, each with the size of the bond to its parent."""
    n_sites, diagram = sum(map(len, children)) - len(children) + 1, Diagram()
    legs: list[tuple[Point, int]] = [((site, 0), 0) for site in range(n_sites)]
    in_line = tuple(children) == chain(n_sites)
    for k, own in enumerate(children):
        xs, ys = zip(*(legs[child][0] for child in own), strict=True)
        node = (k, 1) if in_line else (sum(xs) / len(xs), max(ys) + 1)
        legs.append((diagram.join(node, [legs[child] for child in own]), [*bonds, 0][k]))
    return diagram


def of_network(network: OverSites) -> Diagram:
    if isinstance(network, Mera):
        return _mera(network)
    if isinstance(network, Ring):
        diagram = Diagram()
        for k, core in enumerate(network.weights):
            diagram.join((k, 1), [((k, 0), 0), ((k - 1, 1), len(core))])
        return diagram
    flat = network.to_tree()
    return tree(flat.children, [core.shape[-1] for core in flat.weights])


def _mera(network: Mera) -> Diagram:
    diagram, n_sites, weights = Diagram(), len(network.sites), iter(network.weights)
    legs: list[tuple[Point, int]] = [((site, 0), 0) for site in range(n_sites)]
    while len(legs) > 2:
        (x, y), size = legs[-1]
        pairs = [legs[k - 1 : k + 1] for k in range(2, len(legs), 2)]
        pairs.insert(0, legs[:1] if len(legs) % 2 else [((x - n_sites, y), size), legs[0]])
        xs = [max(sum(end[0] for end, _ in pair) / len(pair), 0) for pair in pairs]
        for x, pair in zip(xs, pairs, strict=True):
            diagram.join((x, y + 1), pair, ORANGE)
            next(weights)
        legs = []
        for a, b in zip(xs, [*xs[1:], xs[0] + n_sites], strict=True):
            below = [((x, y + 1), 0) for x in (a, b)]
            legs.append((diagram.join(((a + b) / 2, y + 2), below), next(weights).shape[-1]))
    diagram.join((sum(x for (x, _), _ in legs) / len(legs), legs[0][0][1] + 1), legs)
    return diagram


def draw(diagram: Diagram, sites: Sequence[str], output: str) -> Plot:
    n_sites, (x, y) = len(sites), list(diagram.nodes)[-1]
    figure, axes = canvas.plot(
        WIDE if len(diagram.nodes) > 12 else NARROW, min(1.6 + 0.35 * y, 3.6)
    )
    segments = np.array([bond[:2] for bond in diagram.bonds], float)
    wrapped = [segments + np.array([shift, 0]) for shift in (-n_sites, 0, n_sites)]
    lines = [*np.concatenate(wrapped), np.array([(x, y), (x, y + 0.6)])]
    axes.add_collection(LineCollection(lines, colors=GREY, linewidths=min(1.2, 40 / n_sites)))
    size = 170 if len(diagram.nodes) < 13 else max(1200 / len(diagram.nodes), 2)
    xs, ys = np.array([*diagram.nodes]).T
    axes.scatter(xs, ys, size, [*diagram.nodes.values()], zorder=3, linewidths=0)
    box = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
    for (a, b), (_, _, bond) in zip(segments, diagram.bonds, strict=True):
        if bond and n_sites <= 24 and min(a[0], b[0]) >= 0:
            height = a[1] + 0.22 if a[1] == b[1] else (a[1] + b[1]) / 2  # above a level bond
            axes.text((a[0] + b[0]) / 2, height, str(bond), ha="center", va="center", bbox=box)
    axes.text(x, y + 0.7, canvas.label(output), ha="center", color=INK)
    canvas.name_sites(axes, sites)
    axes.tick_params(length=0, labelcolor=INK)
    axes.set(ylim=(0, y + 1.1), yticks=[], frame_on=False)
    return figure
