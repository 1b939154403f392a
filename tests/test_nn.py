"""The PyTorch layers against dense tensors, PyTorch's own layers and the NumPy networks."""

import copy
import subprocess
import sys
from functools import partial, reduce

import numpy as np
import pytest
from numpy.polynomial.legendre import legvander
from numpy.testing import assert_allclose

import polytangle as pt
from polytangle.networks import draw
from polytangle.networks.convert import to_dense
from polytangle.networks.sites import Sites

torch = pytest.importorskip("torch")
nn = pytest.importorskip("polytangle.nn")
assert_close, DOUBLE = torch.testing.assert_close, {"dtype": torch.float64}

FORMS = [(name, "original") for name in ("mps", "tree", "mera", "shared", "tied", "symmetric")]
FORMS += [(name, "dual") for name in ("mps", "tree", "mera", "shared")]
LAYERS = {
    "ttrnn": partial(nn.TTRNN, num_layers=2, lags=3, network="tree", order=3, bond_dim=2),
    "ttlstm": partial(nn.TTLSTM, order=3, bond_dim=2),
    "tensorized": partial(nn.TensorizedLSTM, network="mera", site_dim=3, bond_dim=2),
    "conv": partial(nn.TensorConv, network="tree", representation="dual", activation=torch.tanh),
}


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def shaken(layer):
    """Move the weights away from their start, which is nearly linear."""
    with torch.no_grad():
        for weights in layer.parameters():
            weights += 0.3 * torch.randn_like(weights)
    return layer


def dense(tensor, vectors):
    """Contract with the full outer product of the (rows, dim) vectors."""
    outer = reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), vectors)
    return outer @ tensor.reshape(outer.shape[1], -1)


def one_and(x):
    return torch.cat([torch.ones_like(x[:, :1]), x], dim=1)


def legendre(x, order):
    return list((legvander(x, order) * np.sqrt(2 * np.arange(order + 1) + 1)).swapaxes(0, 1))


@pytest.mark.parametrize(("network", "representation"), FORMS)
def test_a_network_is_its_dense_tensor(network, representation):
    form = {"network": network, "representation": representation, "order": 4, "bond_dim": 3}
    layer, x = shaken(nn.TensorNetwork(5, 2, **form, **DOUBLE)), torch.rand(7, 5, **DOUBLE)
    vectors = legendre(x.numpy(), 4) if representation == "dual" else [one_and(x).numpy()] * 4
    assert_allclose(layer(x).detach(), dense(to_dense(layer.to_network()), vectors), 1e-9)


@pytest.mark.parametrize("network", ["mps", "mera"])
def test_channels_share_a_site(network):
    form = {"network": network, "representation": "dual", "channels": 2}
    layer, x = shaken(nn.TensorNetwork(6, 2, **form, **DOUBLE)), torch.rand(7, 6, **DOUBLE)
    tensor = to_dense(layer.to_network())
    assert_allclose(layer(x).detach(), dense(tensor, legendre(x.numpy(), 2)), 1e-9)
    assert_allclose(tensor[1:, 1:], 0, atol=1e-12)


@pytest.mark.parametrize("name", ["mps", "tree", "graded", "ring", "shared", "tied", "mera"])
def test_numpy_networks_become_layers(name):
    rng, sites = np.random.default_rng(0), Sites("original" if name == "tied" else "dual", 4, 3)
    network, x = getattr(draw, name)(sites, 2, 2, rng), rng.uniform(-1, 1, (5, 4))
    layer = nn.TensorNetwork.from_network(network, **DOUBLE)
    assert_allclose(layer(torch.tensor(x)).detach(), network(x), 1e-10)
    assert_allclose(layer.to_network()(x), network(x), 1e-10)


def test_entanglement_of_a_layer():
    pair = pt.Polynomial.from_terms({(0, 0): 1.0, (1, 1): 1.0})
    layer = nn.TensorNetwork.from_network(pt.to_network(pair, "mps", "original"), **DOUBLE)
    found = pt.entanglement(layer.to_network(), inner_product="monomial")
    assert_allclose(found.entropies, [np.log(2)])


def test_only_diagonal_cores_are_symmetric():
    for network, symmetric in ("shared", False), ("symmetric", True):
        w = to_dense(shaken(nn.TensorNetwork(2, 1, order=3, network=network)).to_network())
        assert (np.allclose(w, w.swapaxes(0, 1)) and np.allclose(w, w.swapaxes(1, 2))) == symmetric


def test_ttrnn_is_equation_6():
    layer, x = shaken(nn.TTRNN(2, 3, lags=2, order=3, **DOUBLE)), torch.randn(5, 4, 2, **DOUBLE)
    w = torch.einsum("ia,ajb,bko->ijko", *layer.networks[0].cores)
    h = [torch.zeros(4, 3, **DOUBLE)] * 2
    for row in x:
        history = one_and(torch.cat([h[-1], h[-2]], dim=1))
        h.append(torch.tanh(layer.inputs[0](row) + dense(w, [history] * 3)))
    assert_close(layer(x), (torch.stack(h[2:]), torch.stack(h[-2:])))


@pytest.mark.parametrize(("ours", "theirs"), [(nn.TTLSTM, torch.nn.LSTM), (nn.TTRNN, torch.nn.RNN)])
@pytest.mark.parametrize("shape", [(4, 5, 2), (5, 2)])
def test_order_1_is_pytorchs_layer(ours, theirs, shape):
    usual = theirs(2, 3, 2, batch_first=True)
    layer = ours(2, 3, 2, batch_first=True, lags=1, order=1)
    for linear, network, weights in zip(
        layer.inputs, layer.networks, usual.all_weights, strict=True
    ):
        linear.weight, recurrent, linear.bias, bias = weights
        network.cores[0].data = torch.cat([bias[None], recurrent.T])
    x = torch.randn(shape)
    _, state = usual(x)
    assert_close(layer(x, state), usual(x, state))


def test_the_cell_state_passes_through_the_network():
    layer = shaken(nn.TensorizedLSTM(2, 3, order=3, site_dim=3, **DOUBLE))
    (linear,), (part,) = layer.inputs, layer.networks
    x, (h, c) = torch.randn(1, 4, 2, **DOUBLE), torch.randn(2, 1, 4, 3, **DOUBLE)
    usual = torch.nn.LSTMCell(2, 3, **DOUBLE)
    usual.weight_ih, usual.bias_ih, usual.weight_hh = (
        linear.weight,
        linear.bias,
        part.recurrent.weight,
    )
    usual.bias_hh.data.zero_()
    plain, cell = usual(x[0], (h[0], c[0]))
    short = part.expand(cell.tanh()).chunk(3, dim=1)
    vectors = [one_and(3**0.5 * v / v.norm(dim=1, keepdim=True)) for v in short]
    w = torch.einsum("ia,ajb,bko->ijko", *part.network.cores)
    assert_close(layer(x, (h, c))[0][0], plain / cell.tanh() * dense(w, vectors).tanh())


def test_tied_filters_are_equation_89():
    form = {"lags": 3, "order": 4, "network": "tied", "activation": torch.tanh}
    layer, x = shaken(nn.TensorConv(2, 3, **form)), torch.randn(3, 2)
    (lower, top), s = layer.network.cores, one_and(x.flip(0).reshape(1, -1))
    assert_close(layer(x)[0][-1:], dense(top, [dense(lower, [s, s]).tanh()] * 2).tanh())


@pytest.mark.parametrize("activation", [torch.tanh, torch.sigmoid, torch.relu])
@pytest.mark.parametrize("representation", ["dual", "original"])
@pytest.mark.parametrize("sizes", [(1, 1), (2, 5, 3, 4)])
def test_a_tree_reproduces_a_tcn(activation, representation, sizes):
    convolutions = [
        shaken(torch.nn.Conv1d(*sizes[k : k + 2], 2, dilation=2**k, bias=k != 1, **DOUBLE))
        for k in range(len(sizes) - 1)
    ]
    x = torch.randn(3, 20, sizes[0], **DOUBLE)
    expected = reduce(lambda y, conv: activation(conv(y)), convolutions, x.mT).mT
    layer = nn.TensorConv.from_tcn(
        convolutions, activation, representation=representation, batch_first=True
    )
    assert expected.std() > 0.01
    assert_close(layer(x)[0][:, layer.lags - 1 :], expected, atol=1e-13, rtol=0)


@pytest.mark.parametrize("name", LAYERS)
class TestEveryLayer:
    def test_gradients(self, name):
        layer = shaken(LAYERS[name](2, 2, **DOUBLE))
        names, weights = zip(*layer.named_parameters(), strict=True)

        def run(x, *weights):
            return torch.func.functional_call(layer, dict(zip(names, weights, strict=True)), x)[0]

        x = torch.randn(4, 2, 2, requires_grad=True, **DOUBLE)
        assert torch.autograd.gradcheck(run, (x, *weights), fast_mode=True)

    def test_the_state_carries_on(self, name):
        layer, x = shaken(LAYERS[name](2, 3, batch_first=True)), torch.randn(4, 6, 2)
        state, pieces = None, []
        for piece in x.split([1, 4, 1], dim=1):
            y, state = layer(piece, state)
            pieces.append(y)
        assert_close((torch.cat(pieces, dim=1), state), layer(x))
        assert_close(layer(x[2])[0], layer(x)[0][2])

    def test_copies(self, name, tmp_path):
        layer, other, x = shaken(LAYERS[name](2, 3)), LAYERS[name](2, 3), torch.randn(5, 4, 2)
        torch.save(layer.state_dict(), tmp_path / "weights.pt")
        other.load_state_dict(torch.load(tmp_path / "weights.pt"))
        assert_close([other(x), copy.deepcopy(layer)(x)], [layer(x)] * 2, atol=0, rtol=0)

    def test_device_and_type(self, name):
        place = {"device": "meta", **DOUBLE}
        for layer in LAYERS[name](2, 3, **place), LAYERS[name](2, 3).to(**place):
            y, _ = layer(torch.empty(5, 4, 2, **place))
            assert {(x.device.type, x.dtype) for x in (y, *layer.parameters())} == {
                (*place.values(),)
            }

    def test_export(self, name):
        layer, (x, other) = shaken(LAYERS[name](2, 3)), torch.randn(2, 2, 4, 2)
        batch = {1: torch.export.Dim("batch")}
        exported = torch.export.export(layer, (x,), dynamic_shapes=(batch,)).module()
        assert_close(exported(other[:, :3]), layer(other[:, :3]))

    def test_compile(self, name):
        layer, x = shaken(LAYERS[name](2, 3)), torch.randn(1, 4, 2)
        compiled, (_, state) = torch.compile(layer, backend="aot_eager", fullgraph=True), layer(x)
        state = torch.utils._pytree.tree_map(torch.detach, state)
        assert_close(compiled(x, state), layer(x, state))


def test_a_state_without_lags_is_taken_as_steady():
    layer, x, (h, c) = nn.TTLSTM(2, 3, 2, lags=3), torch.randn(5, 4, 2), torch.randn(2, 2, 4, 3)
    y, (last, _) = layer(x, (h, c))
    assert_close(y, layer(x, (h.repeat_interleave(3, dim=0), c))[0])
    assert_close(last[-3:], y[-3:])


@pytest.mark.parametrize(("network", "representation"), [f for f in FORMS if f[0] != "mera"])
def test_300_sites_neither_overflow_nor_vanish(network, representation):
    size, order = (300, 2) if representation == "dual" else (8, 300)
    layer = nn.TensorNetwork(size, 8, order=order, network=network, representation=representation)
    x = (2 * torch.rand(16, size) - 1).requires_grad_()
    (y := layer(x)).sum().backward()
    assert all(1e-3 < value < 1e3 for value in (y.std(), x.grad.norm()))


@pytest.mark.parametrize("network", ["mps", "tree", "shared"])
def test_order_16_trains_in_float32(network):
    layer, x = nn.TTRNN(1, 8, order=16, network=network), 2 * torch.rand(2, 64, 1) - 1
    adam, losses = torch.optim.Adam(layer.parameters(), 0.01), []
    for _ in range(120):
        adam.zero_grad()
        (loss := (layer(x)[0][1, :, :1] - x[0] ** 2).square().mean()).backward()
        adam.step()
        losses.append(loss.item())
    assert losses[-1] < 0.1 * (x[0] ** 2).var()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: nn.TTLSTM(2, 0), "hidden_size=0"),
        (lambda: nn.TTLSTM(2, 3, order=1.5), "order=1.5"),
        (lambda: nn.TTRNN(2, 3, network="peps"), "'peps'.*Choose from"),
        (lambda: nn.TTRNN(2, 3, network="tied", representation="dual"), "Choose from: original"),
        (lambda: nn.TTRNN(2, 99, network="mera", order=4), "MERA on sites of dimension 199"),
        (lambda: nn.TensorNetwork(5, 1, channels=2, representation="dual"), "must divide"),
        (lambda: nn.TensorNetwork(5, 1)(torch.ones(5, 2)), r"shape \(5, 2\)"),
        (lambda: nn.TensorNetwork(5, 1, activation=torch.tanh).to_network(), "no polynomial"),
        (lambda: nn.TensorNetwork(5, 1, network="tree", activation=torch.log), "0 at 1"),
        (lambda: nn.TTRNN(2, 3)(torch.ones(4, 5, 3)), r"shape \(4, 5, 3\)"),
        (lambda: nn.TTRNN(2, 3)(torch.nn.utils.rnn.pack_sequence([torch.ones(4, 2)])), "Packed"),
        (lambda: nn.TTRNN(2, 3)(torch.ones(4, 5, 2), torch.ones(2, 4, 3)), r"\(2, 5, 3\)"),
        (lambda: nn.TTLSTM(2, 3)(torch.ones(4, 2), torch.ones(2, 3)), r"Give \(h, c\)"),
        (lambda: nn.TensorConv(2, 3)(torch.ones(4, 2), torch.ones(2, 2)), r"Give \(3, 2\)"),
        (lambda: nn.TensorConv.from_tcn([torch.nn.Conv1d(1, 1, 3)], torch.relu), "kernel_size=2"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(pt.InputError, match=message):
        call()


def test_without_torch_the_error_gives_the_install_line():
    code = "import sys; sys.modules['torch'] = None; import polytangle.nn"
    ended = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert ended.stderr.endswith("pip install torch\n")
