"""`classify` on families whose law is known from closed forms, free fermions or construction."""

from functools import cache, partial, reduce
from math import comb

import numpy as np
import pytest

from polytangle.base import InputError
from polytangle.entropy.laws import classify
from polytangle.entropy.measure import Entanglement, entanglement
from polytangle.networks import draw
from polytangle.networks.sites import Sites
from polytangle.spaces.polynomial import Polynomial


def from_weights(weights, n):
    """A chain whose Schmidt weights with k sites on the left are `weights(k)`."""
    spectra = [np.sort(np.sqrt(np.array(weights(k), float)))[::-1] for k in range(1, n)]
    spectra = [s[s > 1e-10 * s[0]] / np.linalg.norm(s) for s in spectra]
    return Entanglement(spectra, tuple(map(str, range(n))), "mode", "legendre", False, 0, False)


def fermions(coupling, n):
    """The ground state of Majorana modes a, b with H = i sum coupling[j, k] a[j] b[k]."""
    u, _, v = np.linalg.svd(coupling)

    def weights(k):
        block = (u @ v)[:k, :k] if 2 * k <= n else (u @ v)[k:, k:]
        modes = np.sort(np.linalg.svd(block, compute_uv=False).clip(0, 1))[:12]
        return reduce(np.kron, np.column_stack([1 + modes, 1 - modes]))

    return from_weights(weights, n)


def xy(field, anisotropy, n, ring=False):
    hop = np.eye(n, k=1) - ring * np.eye(n, k=1 - n)
    coupling = field * np.eye(n) - (1 + anisotropy) / 2 * hop - (1 - anisotropy) / 2 * hop.T
    return fermions(coupling, n)


def hopping(dimerisation, stagger, n):
    signs = (-1.0) ** np.arange(n)
    hop = np.diag(1 + dimerisation * signs[:-1], 1)
    return fermions(hop + hop.T + stagger * np.diag(signs), n)


def dicke(degree, n):
    m = degree(n)
    return from_weights(lambda k: [comb(k, j) * comb(n - k, m - j) for j in range(m + 1)], n)


def power_of_sum(degree, n):
    p = degree(n)
    return from_weights(lambda k: [comb(p, j) * k**j * (n - k) ** (p - j) for j in range(p + 1)], n)


def motzkin(steps, n):
    def paths(length):
        heights = np.eye(n + 1)[0]
        for _ in range(length):
            heights = np.convolve(heights, steps, "same")
        return heights

    return from_weights(lambda k: paths(k) * paths(n - k), n)


def rainbow(weight, n):
    return from_weights(lambda k: reduce(np.kron, [[1, weight]] * min(k, n - k)), n)


def haar(n):
    state = np.random.default_rng(0).normal(size=2**n)
    blocks = {k: state.reshape(2**k, -1) for k in range(1, n // 2 + 1)}
    weights = {k: np.linalg.eigvalsh(block @ block.T).clip(0) for k, block in blocks.items()}
    return from_weights(lambda k: weights[min(k, n - k)], n)


def measured(terms, n, **options):
    """`terms` makes rows of exponents from the identity matrix. Each has coefficient 1."""
    powers = np.array(terms(np.eye(n, dtype=int)))
    return entanglement(Polynomial.from_arrays(powers, np.ones(len(powers))), **options)


def quadratic(decay, n):
    i, j = np.triu_indices(n, 1)
    eye = np.eye(n, dtype=int)
    return entanglement(Polynomial.from_arrays(eye[i] + eye[j], decay(j - i)))


def random_mps(bond_dim, n, **options):
    mps = draw.mps(Sites("dual", n, 2), bond_dim, 1, np.random.default_rng(bond_dim))
    return entanglement(mps, **options)


FAMILIES = {
    "disentangled": {
        "monomial": partial(measured, lambda eye: [eye.sum(axis=0)]),
        "ghz, a product plus 1": partial(measured, lambda eye: [0 * eye[0], eye.sum(axis=0)]),
        "centred product": partial(random_mps, 1, center=True),
    },
    "area": {
        "sum": partial(measured, lambda eye: eye),
        "sum of squares": partial(measured, lambda eye: 2 * eye),
        "neighbours": partial(measured, lambda eye: eye[1:] + eye[:-1]),
        "ring of neighbours": partial(measured, lambda eye: eye + np.roll(eye, 1, axis=0)),
        "triples": partial(measured, lambda eye: eye[2:] + eye[1:-1] + eye[:-2]),
        "exponential quadratic": partial(quadratic, lambda distance: 0.8**distance),
        **{f"mps {bond}": partial(random_mps, bond) for bond in (2, 4, 8)},
        **{f"dicke {m}": partial(dicke, lambda n, m=m: m) for m in (2, 3)},
        **{f"sum to the {p}": partial(power_of_sum, lambda n, p=p: p) for p in (3, 6)},
        **{f"ising {h}": partial(xy, h, 1) for h in (0.5, 0.8, 1.05, 1.2, 1.5, 2)},
        **{f"dimerised {d}": partial(hopping, d, 0) for d in (0.2, 0.5)},
        **{f"staggered {m}": partial(hopping, 0, m) for m in (0.5, 1)},
    },
    "log": {
        "critical ising": partial(xy, 1, 1),
        "critical ising ring": partial(xy, 1, 1, ring=True),
        "critical xy": partial(xy, 1, 0.5),
        "xx": partial(hopping, 0, 0),
        "xx ring": partial(xy, 0, 0, ring=True),
        "dicke half": partial(dicke, lambda n: n // 2),
        "sum to the L": partial(power_of_sum, lambda n: n),
        "sum to the L/2": partial(power_of_sum, lambda n: n // 2),
        "motzkin": partial(motzkin, [1, 1, 1]),
        "dyck": partial(motzkin, [1, 0, 1]),
    },
    "volume": {
        **{f"rainbow {weight}": partial(rainbow, weight) for weight in (1, 0.3, 0.02)},
        "haar": haar,
    },
}


@cache
def member(law, name, n):
    return FAMILIES[law][name](n)


def verdicts(sizes, skip=()):
    return {
        name: (law, classify([member(law, name, n) for n in sizes]).law)
        for law, families in FAMILIES.items()
        for name in families
        if name not in skip
    }


@pytest.mark.parametrize(
    ("sizes", "share"),
    [((12,), 0.4), ((16,), 0.5), ((20,), 2 / 3), ((4, 8, 16), 0.5), ((8, 16, 32), 2 / 3)],
)
def test_none_wrong_and_most_decided(sizes, share):
    found = verdicts(sizes, skip=("haar",) * (sizes[-1] > 20))
    assert {
        name: pair for name, pair in found.items() if pair[1] not in (pair[0], "undetermined")
    } == {}
    right = sum(truth == law for truth, law in found.values())
    print(f"{sizes}: {right} of {len(found)} decided")
    assert len(found) >= 30 and right >= share * len(found)


@pytest.mark.parametrize("n", [4, 8])
def test_a_short_chain_is_never_guessed(n):
    for truth, law in verdicts([n]).values():
        assert law == ("disentangled" if truth == "disentangled" else "undetermined")


@pytest.mark.parametrize(
    "options", [{"partition": "particle"}, {"inner_product": "fock"}, {"subset": [3]}]
)
def test_only_chains_are_classified(options):
    assert classify(measured(lambda eye: 2 * eye, 20, **options)).law == "undetermined"


def test_bad_input_is_refused():
    mixed = [random_mps(2, 4), random_mps(2, 8, center=True)]
    for bad in ([], 3.0, mixed):
        with pytest.raises(InputError):
            classify(bad)
