"""Every tensor network against its dense tensor, which is built here by `einsum`."""

from dataclasses import dataclass
from itertools import count

import numpy as np
import pytest
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose

from polytangle.networks import draw
from polytangle.networks.mera import Mera
from polytangle.networks.sites import Sites
from polytangle.program.trace import trace_function
from polytangle.program.weights import weights_of, with_weights

OUTPUT = 51  # the label of the output leg; site k has label k


def tree_terms(network, n):
    legs = [[*children, n + node] for node, children in enumerate(network.children)]
    legs[-1][-1] = OUTPUT
    return zip(network.weights, legs, strict=True)


def ring_terms(network, n):
    legs = [[n + k, k, n + (k + 1) % n] for k in range(n)]
    legs[-1].append(OUTPUT)
    return zip(network.weights, legs, strict=True)


def shared_terms(network, n):
    start, core, end = network.weights
    cores = [(core, [n + k, k, n + k + 1]) for k in range(n)]
    return [(start[0], [n]), *cores, (end, [2 * n, OUTPUT])]


def graded_terms(network, n):
    bonds = [[0], *network.charges[n:]]
    yield np.ones(1), [n]
    for k, entries in enumerate(network.weights):
        core = np.zeros((len(bonds[k]), network.sites.dim, len(bonds[k + 1])), entries.dtype)
        values = iter(entries)
        for a, j, b in np.ndindex(core.shape):
            used = bonds[k][a] + j
            if used == bonds[k + 1][b] if k < n - 1 else used <= network.sites.order:
                core[a, j, b] = next(values)
        yield core, [n + k, k, n + k + 1 if k < n - 1 else OUTPUT]


def tied_terms(network, n):
    layer, labels, cores, unused = [(k, 1) for k in range(n)], count(n), {}, iter(network.weights)
    if n == 1:
        yield next(unused), [0, OUTPUT]
    while len(layer) > 1:
        above = []
        for (a, left), (b, right) in zip(layer[::2], layer[1::2], strict=False):
            size = left + right
            cores[size] = cores[size] if size in cores else next(unused)
            above.append((OUTPUT if size == n else next(labels), size))
            yield cores[size], [a, b, above[-1][0]]
        layer = above + layer[2 * len(above) :]


def mera_terms(network, n):
    layer, labels, tensors = list(range(n)), count(n), iter(network.weights)
    while len(layer) > 2:
        if len(layer) % 2:
            layer.append(next(labels))
        mixed = [next(labels) for _ in layer]
        for k in range(0, len(layer), 2):
            yield next(tensors), [layer[k - 1], layer[k], mixed[k - 1], mixed[k]]
        layer = [next(labels) for _ in mixed[::2]]
        for k, label in enumerate(layer):
            yield next(tensors), [mixed[2 * k], mixed[2 * k + 1], label]
    yield next(tensors), [*layer, OUTPUT]


TERMS = {
    "mps": tree_terms,
    "tree": tree_terms,
    "ring": ring_terms,
    "graded": graded_terms,
    "shared": shared_terms,
    "tied": tied_terms,
    "mera": mera_terms,
}
FORMS = [(name, "dual") for name in TERMS if name != "tied"]
FORMS += [(name, "original") for name in TERMS if name != "graded"]


def dense(name, network):
    n = len(network.sites)
    operands = [part for term in TERMS[name](network, n) for part in term]
    return np.einsum(*operands, [*range(n), OUTPUT], optimize=("greedy", 10**6))


def evaluate(tensor, sites, row):
    if sites.representation == "dual":
        vectors = legvander(row, sites.order) * np.sqrt(2 * np.arange(sites.dim) + 1)
    else:
        vectors = [np.append(1, row)] * sites.order
    for vector in vectors:
        tensor = np.tensordot(vector, tensor, 1)
    return tensor


def example(name, representation, n_sites):
    rng = np.random.default_rng(n_sites)
    sites = Sites(representation, *((n_sites, 2) if representation == "dual" else (2, n_sites)))
    return getattr(draw, name)(sites, 2, 2, rng), rng.uniform(-1, 1, (3, sites.n_variables)), rng


@pytest.mark.parametrize("n_sites", [1, 2, 3, 4, 5, 7, 8])
@pytest.mark.parametrize(("name", "representation"), FORMS)
def test_value_and_derivatives_match_the_dense_tensor(name, representation, n_sites):
    network, x, rng = example(name, representation, n_sites)
    sites, tensor = network.sites, dense(name, network)
    program = trace_function(network, network.n_variables)
    for form in network, program, network.to_tree():
        assert_allclose(form(x), [evaluate(tensor, sites, row) for row in x], atol=1e-12)

    step, direction = 1e-30j, rng.normal(size=program.n_weights)  # a complex step is exact
    moved = dense(name, with_weights(network, weights_of(network) + step * direction))
    _, _, by_weight = next(program.sensitivities(np.empty(0), x[:1]))
    assert_allclose(by_weight[0] @ direction, 1e30 * evaluate(moved, sites, x[0]).imag, atol=1e-11)

    @dataclass(frozen=True)
    class Shifted:  # the inputs' derivatives are those of a shift added to them
        weights: tuple
        network: object

        def __call__(self, x):
            return self.network(x + self.weights[0])

    program = trace_function(Shifted((0 * x[0],), network), network.n_variables)
    _, _, by_input = next(program.sensitivities(np.empty(0), x[:1]))
    expected = [1e30 * evaluate(tensor, sites, x[0] + h).imag for h in step * np.eye(x.shape[1])]
    assert_allclose(by_input[0, :, : x.shape[1]].T, expected, atol=1e-11)


def test_graded_holds_every_term_up_to_its_order_and_no_other():
    tensor = dense("graded", example("graded", "dual", 5)[0])[..., 0]
    assert ((tensor != 0) == (np.indices(tensor.shape).sum(axis=0) <= 2)).all()


def test_disentanglers_raise_the_rank_across_both_cuts():
    rng = np.random.default_rng(0)
    tensor = dense("mera", draw.mera(Sites("dual", 4, 1), 2, 1, rng))[..., 0]
    for cut in tensor, np.moveaxis(tensor, 3, 0):
        assert np.linalg.matrix_rank(cut.reshape(4, 4)) == 4


@pytest.mark.parametrize("n_sites", [1, 2, 3, 6, 11, 16])
def test_identity_disentanglers_give_the_tree(n_sites):
    tree, x, _ = example("tree", "dual", n_sites)
    assert_allclose(Mera.from_tree(tree)(x), tree(x), atol=1e-12)


@pytest.mark.parametrize("n_sites", [14, 19])
def test_a_mera_with_too_many_coefficients_to_list_becomes_an_mps(n_sites):
    rng = np.random.default_rng(0)
    mera, x = (
        draw.mera(Sites("dual", n_sites, 2), 1 + (n_sites == 14), 2, rng),
        rng.uniform(-1, 1, (9, n_sites)),
    )
    assert_allclose(mera.to_tree()(x), mera(x), atol=1e-10)
