"""The four scaling laws of entanglement (eq 28-31), told apart only where the evidence allows."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polytangle.base import InputError
from polytangle.entropy.measure import Entanglement
from polytangle.entropy.states import WITH_SITE_0

SHORTEST = 12  # below this, area and log laws pass for volume laws
SHORTEST_LOG = 20  # below this, a chain with a small gap passes for a critical one


@dataclass(frozen=True)
class Classification:
    law: str  # "disentangled", "area", "log", "volume" or "undetermined"
    reason: str


def classify(result: Entanglement | Sequence[Entanglement]) -> Classification:
    """Name the scaling law of a chain, or of one family of chains measured at several sizes.

    Sizes L, 2L and 4L, with L a multiple of 4, are compared with each other. Otherwise the longest
    chain is judged by its own profile. A correlation length near the chain's own length looks
    critical to any such rule.

    Args:
        result: What `entanglement` returned, or a list of such results for one family.

    Returns:
        The `law`, one of "disentangled", "area", "log", "volume" and "undetermined", and its
        `reason`.

    Example:
        >>> neighbours = np.eye(15, 16, dtype=int) + np.eye(15, 16, 1, dtype=int)
        >>> f = pt.Polynomial.from_arrays(neighbours, np.ones(15))
        >>> pt.classify(pt.entanglement(f))
        Classification(law='area', reason='the rank levels off at 3')
    """
    family = list(result) if isinstance(result, Sequence) else [result]
    if not family or not all(isinstance(member, Entanglement) for member in family):
        raise InputError("classify takes the result of entanglement(), or a list of such results.")
    if len({(e.partition, e.inner_product, e.center) for e in family}) > 1:
        raise InputError("These results mix inner products. Measure every size in the same way.")
    by_size = {len(member.sites): member for member in family}
    longest = by_size[size := max(by_size)]
    if any(member.subset for member in family):
        return undetermined("a subset gives one cut, and a law needs every cut of a chain")
    if longest.is_product or (longest.entropies < 1e-9).all():
        return Classification("disentangled", "the polynomial is a product, up to a constant")
    if longest.inner_product in WITH_SITE_0:
        return undetermined("the rules hold for the mode partition only, and without site 0")
    if size < SHORTEST:
        return undetermined(f"{size} sites are too few to tell the laws apart; {SHORTEST} can")
    if size % 16 == 0 and {size // 4, size // 2} <= set(by_size):
        found = _across_sizes(by_size[size // 4], by_size[size // 2], longest)
    else:
        found = _along_chain(longest)
    if found.law == "log" and size < SHORTEST_LOG:
        return undetermined(
            f"{found.reason}, but an area law can look so on fewer than {SHORTEST_LOG} sites"
        )
    return found


def _along_chain(result: Entanglement) -> Classification:
    """Compare the slope of the entropy near the ends of the chain with that near its middle."""
    size, rank = len(result.sites), max(result.ranks)
    if result.ranks.count(rank) >= 4 and rank <= size / 2:
        if rank <= size / 4:
            return Classification("area", f"the rank levels off at {rank}")
        return undetermined(f"the rank levels off at {rank}, too high to judge on {size} sites")
    length = np.arange(1, size // 2 + 1)
    entropy = (result.entropies + result.entropies[::-1])[: size // 2] / 2
    profile = np.stack([entropy, np.log(np.sin(np.pi * length / size)), length])
    smooth = (profile[:, 1:] + profile[:, :-1]) / 2  # cancels odd-even oscillation
    rise, log_chord, run = np.diff(smooth[:, [0, (smooth.shape[1] - 1) // 2, -1]])
    (outer, inner), (outer_log, inner_log) = rise / run, rise / log_chord
    if outer > 0 and inner >= max(0.02, 0.7 * outer):
        return Classification("volume", f"the entropy still gains {inner:.2f} a site at the middle")
    if abs(inner_log) <= min(0.03, max(abs(outer_log) / 2, 0.001)):
        return Classification("area", f"the entropy levels off at {entropy[-1]:.3g}")
    if outer_log >= 0.06 and 0.8 <= inner_log / outer_log <= 1.6:
        return Classification("log", f"the entropy grows as {inner_log:.2f} log(length)")
    return undetermined(
        f"the slope against log(length) goes from {outer_log:.2f} to {inner_log:.2f}, "
        "which fits no law"
    )


def _across_sizes(*family: Entanglement) -> Classification:
    """Compare what two doublings add at the middle: the same for a log law, twice for a volume."""
    middles = [np.convolve(e.entropies, [0.25, 0.5, 0.25])[len(e.sites) // 2] for e in family]
    first, second = np.diff(middles)
    if (rank := max(family[2].ranks)) == max(family[1].ranks):
        return Classification("area", f"the rank stays at {rank} as the chain doubles")
    reason = f"two doublings add {first:.3f} and {second:.3f} to the entropy"
    ratio = second / first if first > 0 and second >= 0 else np.nan
    if abs(second) < 0.01 or ratio <= 0.5:
        return Classification("area", reason)
    if 0.8 <= ratio <= 1.25:
        return Classification("log", reason)
    if ratio >= 1.7:
        return Classification("volume", reason)
    return undetermined(f"{reason}, which fits no law")


def undetermined(reason: str) -> Classification:
    return Classification("undetermined", reason)
