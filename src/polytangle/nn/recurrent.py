"""Recurrent layers that are called as `torch.nn.RNN` and `torch.nn.LSTM` are."""

from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from polytangle.base import InputError
from polytangle.nn.network import Activation, TensorNetwork, require_counts

Pair = tuple[Tensor, Tensor]


class RecurrentLayer(nn.Module):
    """The loops over layers and time. A subclass gives the sizes and the `step`.

    The state h is (num_layers * lags, batch, hidden_size): each layer's last outputs, oldest first,
    so h[-1] is the last output. Given one row for each layer, it is taken to have been steady.
    """

    gates: ClassVar[int]  # 4 with a cell state, and otherwise 1

    def __init__(
        self, input_size: int, hidden_size: int, num_layers: int = 1, *, lags: int = 2,
        batch_first: bool = False, device: Any = None, dtype: Any = None, **network: Any,
    ) -> None:  # fmt: skip
        super().__init__()
        require_counts(
            input_size=input_size, hidden_size=hidden_size, num_layers=num_layers, lags=lags
        )
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.lags, self.batch_first = lags, batch_first
        place, sizes = {"device": device, "dtype": dtype}, [input_size] + [hidden_size] * num_layers
        self.inputs = nn.ModuleList(
            nn.Linear(size, self.gates * hidden_size, **place) for size in sizes[:-1]
        )
        self.networks = nn.ModuleList(self.build(place, **network) for _ in range(num_layers))

    def build(self, place: dict[str, Any], **network: Any) -> Any:
        """Make what one layer applies to its history."""
        size = self.hidden_size
        return TensorNetwork(self.lags * size, self.gates * size, **network, **place)

    def step(self, function: Any, drive: Tensor, history: Tensor, c: Tensor) -> Pair:
        """Return the next h and c. `history` is [h(t-1), ..., h(t-lags)]."""
        raise NotImplementedError

    def forward(self, input: Tensor, hx: Any = None) -> tuple[Tensor, Any]:
        require_sequence(input, self.input_size, self.batch_first)
        swap = self.batch_first and input.ndim == 3
        x = input.transpose(0, 1) if swap else input
        batch, size = x.shape[1:-1], self.hidden_size
        h, c = self._state(hx, x)
        x, hs, cs = x.reshape(len(x), -1, self.input_size), [], []
        layers: Any = zip(self.inputs, self.networks, h, c, strict=True)
        for linear, network, earlier, cell in layers:
            function, outputs = network.function(), list(earlier)
            for drive in linear(x):
                history = torch.cat(outputs[: -self.lags - 1 : -1], dim=1)
                output, cell = self.step(function, drive, history, cell)
                outputs.append(output)
            x = torch.stack(outputs[self.lags :])
            hs += outputs[-self.lags :]
            cs.append(cell)
        x, h, c = (a.reshape(len(a), *batch, size) for a in (x, torch.stack(hs), torch.stack(cs)))
        return x.transpose(0, 1) if swap else x, (h, c) if self.gates > 1 else h

    def _state(self, hx: Any, x: Tensor) -> Pair:
        """Return h as (layer, lag, batch, unit) and c as (layer, batch, unit)."""
        n, size = self.num_layers, self.hidden_size
        short, full = ((rows, *x.shape[1:-1], size) for rows in (n, n * self.lags))
        zero, paired = x.new_zeros(short), self.gates > 1
        if hx is not None and isinstance(hx, Tensor) == paired:
            raise InputError(f"The state has the wrong form. Give {'(h, c)' if paired else 'h'}.")
        h, c = (zero, zero) if hx is None else hx if paired else (hx, zero)
        if tuple(h.shape) not in (short, full) or tuple(c.shape) != short:
            raise InputError(
                f"The state has h of shape {tuple(h.shape)}, where {full} is needed"
                + f", and c of {tuple(c.shape)}, where {short} is" * paired
                + ". Pass what the last call returned, or None."
            )
        h = h.reshape(n, len(h) // n, -1, size).expand(-1, self.lags, -1, -1)
        return h, c.reshape(n, -1, size)


class TTRNN(RecurrentLayer):
    """h(t) = tanh(W x(t) + f(h(t-1), ..., h(t-lags))) for a polynomial f (eq 6-7, 15).

    Further arguments, such as `order`, `bond_dim` and `network`, go to f, a `TensorNetwork`.
    """

    gates = 1

    def step(self, function: Any, drive: Tensor, history: Tensor, c: Tensor) -> Pair:
        return torch.tanh(drive + function(history)), c


class TTLSTM(RecurrentLayer):
    """An LSTM whose four gates, in PyTorch's order, come from one polynomial as in `TTRNN`."""

    gates = 4

    def step(self, function: Any, drive: Tensor, history: Tensor, c: Tensor) -> Pair:
        gate, c = _gated(drive + function(history), c)
        return gate * torch.tanh(c), c


class TensorizedLSTM(RecurrentLayer):
    """An LSTM whose cell state reaches the output through a tensor network (Meng and Yang).

    tanh(c) is mapped linearly to `order` vectors of `site_dim` - 1 numbers. Each is normalised and
    given a leading 1. The network contracts their product, and tanh and the output gate follow.
    """

    gates = 4

    def __init__(self, *sizes: int, lags: int = 1, **options: Any) -> None:
        super().__init__(*sizes, lags=lags, **options)

    def build(self, place: dict[str, Any], **network: Any) -> Any:
        return _Tensorized(self.hidden_size, self.lags, place, **network)

    def step(self, function: Any, drive: Tensor, history: Tensor, c: Tensor) -> Pair:
        recurrent, through = function
        gate, c = _gated(drive + recurrent(history), c)
        return gate * torch.tanh(through(torch.tanh(c))), c


class _Tensorized(nn.Module):
    def __init__(
        self, size: int, lags: int, place: dict[str, Any], order: int = 4, site_dim: int = 4,
        **network: Any,
    ) -> None:  # fmt: skip
        super().__init__()
        require_counts(order=order, site_dim=site_dim)
        self.order, channels = order, site_dim - 1
        self.recurrent = nn.Linear(lags * size, 4 * size, bias=False, **place)
        self.expand = nn.Linear(size, order * channels, **place)
        network = {"representation": "dual"} | network | place
        self.network = TensorNetwork(order * channels, size, order=1, channels=channels, **network)

    def function(self) -> tuple[Activation, Activation]:
        contract = self.network.function()

        def through(x: Tensor) -> Tensor:
            vectors = self.expand(x).unflatten(1, (self.order, -1))
            return contract(nn.functional.normalize(vectors, dim=2).flatten(1))

        return self.recurrent, through


def _gated(gates: Tensor, c: Tensor) -> Pair:
    """Return the output gate and the next cell state."""
    enter, forget, new, leave = gates.chunk(4, dim=1)
    return leave.sigmoid(), forget.sigmoid() * c + enter.sigmoid() * new.tanh()


def require_sequence(x: Any, size: int, batch_first: bool) -> None:
    if not isinstance(x, Tensor) or x.ndim not in (2, 3) or x.shape[-1] != size or not x.numel():
        found = (
            f"has shape {tuple(x.shape)}" if isinstance(x, Tensor) else f"is a {type(x).__name__}"
        )
        axes = "batch, steps" if batch_first else "steps, batch"
        raise InputError(
            f"The input {found}. Give a tensor of ({axes}, {size}) or (steps, {size})."
        )
