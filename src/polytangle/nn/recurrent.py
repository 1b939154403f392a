"""Recurrent layers that are called as `torch.nn.RNN` and `torch.nn.LSTM` are."""

from collections.abc import Callable
from typing import ClassVar, Unpack, cast

import torch
from torch import Tensor, nn

from polytangle.base import InputError
from polytangle.nn.network import NetworkOptions, TensorNetwork, require_counts

Pair = tuple[Tensor, Tensor]
# (W x(t), [h(t-1), ..., h(t-lags)], c) -> the next h and c
Cell = Callable[[Tensor, Tensor, Tensor], Pair]


class RecurrentLayer(nn.Module):
    """The loops over layers and time. A subclass gives its `gates` and its `cell`.

    The state h is (num_layers * lags, batch, hidden_size): each layer's last outputs, oldest first,
    so h[-1] is the last output. Given one row for each layer, it is taken to have been steady.
    """

    gates: ClassVar[int]  # 4 with a cell state, and otherwise 1

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        lags: int = 2,
        batch_first: bool = False,
        **network: Unpack[NetworkOptions],
    ) -> None:
        super().__init__()
        require_counts(
            input_size=input_size, hidden_size=hidden_size, num_layers=num_layers, lags=lags
        )
        self.input_size, self.hidden_size, self.num_layers = input_size, hidden_size, num_layers
        self.lags, self.batch_first = lags, batch_first
        device, dtype = network.get("device"), network.get("dtype")
        self.inputs = nn.ModuleList(
            nn.Linear(size, self.gates * hidden_size, device=device, dtype=dtype)
            for size in [input_size] + [hidden_size] * (num_layers - 1)
        )
        self.networks = nn.ModuleList(self.build(network) for _ in range(num_layers))

    def build(self, options: NetworkOptions) -> nn.Module:
        """Make what one layer applies to its history."""
        return TensorNetwork(self.lags * self.hidden_size, self.gates * self.hidden_size, **options)

    def cell(self, network: nn.Module) -> Cell:
        """Return one step of the layer for which `network` was built."""
        raise NotImplementedError

    def forward(
        self, input: Tensor, hx: Tensor | Pair | None = None
    ) -> tuple[Tensor, Tensor | Pair]:
        """Run through a sequence.

        Args:
            input: The (steps, batch, input_size) sequences, or one as (steps, input_size).
            hx: The state that an earlier call returned. By default, zeros.

        Returns:
            The last layer's output at each step, and the state to go on from.

        Example:
            >>> import torch
            >>> from polytangle.nn import TTRNN
            >>> TTRNN(3, 2)(torch.rand(20, 3))[0].shape
            torch.Size([20, 2])
        """
        require_sequence(input, self.input_size, self.batch_first)
        swap = self.batch_first and input.ndim == 3
        x = input.transpose(0, 1) if swap else input
        batch, size = x.shape[1:-1], self.hidden_size
        h, c = self._state(hx, x)
        x, hs, cs = x.reshape(len(x), -1, self.input_size), [], []
        for linear, network, earlier, memory in zip(self.inputs, self.networks, h, c, strict=True):
            cell, outputs = self.cell(network), list(earlier)
            for drive in linear(x):
                history = torch.cat(outputs[: -self.lags - 1 : -1], dim=1)
                output, memory = cell(drive, history, memory)
                outputs.append(output)
            x = torch.stack(outputs[self.lags :])
            hs += outputs[-self.lags :]
            cs.append(memory)
        x, h, c = (a.reshape(len(a), *batch, size) for a in (x, torch.stack(hs), torch.stack(cs)))
        return x.transpose(0, 1) if swap else x, (h, c) if self.gates > 1 else h

    def _state(self, hx: Tensor | Pair | None, x: Tensor) -> Pair:
        """Return h as (layer, lag, batch, unit) and c as (layer, batch, unit)."""
        n, size = self.num_layers, self.hidden_size
        short, full = ((rows, *x.shape[1:-1], size) for rows in (n, n * self.lags))
        zero, paired = x.new_zeros(short), self.gates > 1
        if hx is not None and isinstance(hx, Tensor) == paired:
            raise InputError(f"The state has the wrong form. Give {'(h, c)' if paired else 'h'}.")
        h, c = (hx, zero) if isinstance(hx, Tensor) else hx or (zero, zero)
        if tuple(h.shape) not in (short, full) or tuple(c.shape) != short:
            raise InputError(
                f"The state has h of shape {tuple(h.shape)}, where {full} is needed"
                + (f", and c of {tuple(c.shape)}, where {short} is" if paired else "")
                + ". Pass what the last call returned, or None."
            )
        h = h.reshape(n, len(h) // n, -1, size).expand(-1, self.lags, -1, -1)
        return h, c.reshape(n, -1, size)


class TTRNN(RecurrentLayer):
    """h(t) = tanh(W x(t) + f(h(t-1), ..., h(t-lags))) for a polynomial f (eq 6-7, 15).

    It is called as `torch.nn.RNN` is, and returns the outputs and the state h.

    Args:
        input_size: The features of each step.
        hidden_size: The units of each layer.
        num_layers: How many layers are stacked.
        lags: How many of its past outputs each layer sees.
        batch_first: Whether sequences are (batch, steps, features), not (steps, batch, features).
        **network: The arguments of the `TensorNetwork`, such as `order` and `bond_dim`.

    Example:
        >>> import torch
        >>> from polytangle.nn import TTRNN
        >>> output, h = TTRNN(3, 8, order=3)(torch.rand(20, 4, 3))
        >>> output.shape, h.shape
        (torch.Size([20, 4, 8]), torch.Size([2, 4, 8]))
    """

    gates = 1

    def cell(self, network: nn.Module) -> Cell:
        f = cast(TensorNetwork, network).function()
        return lambda drive, history, c: (torch.tanh(drive + f(history)), c)


class TTLSTM(RecurrentLayer):
    """An LSTM whose four gates, in PyTorch's order, come from one polynomial as in `TTRNN`.

    It is called as `torch.nn.LSTM` is, and returns the outputs and the state (h, c).

    Args:
        input_size: The features of each step.
        hidden_size: The units of each layer.
        num_layers: How many layers are stacked.
        lags: How many of its past outputs each layer sees.
        batch_first: Whether sequences are (batch, steps, features), not (steps, batch, features).
        **network: The arguments of the `TensorNetwork`, such as `order` and `bond_dim`.

    Example:
        >>> import torch
        >>> from polytangle.nn import TTLSTM
        >>> output, (h, c) = TTLSTM(3, 8, order=3)(torch.rand(20, 4, 3))
        >>> output.shape, h.shape
        (torch.Size([20, 4, 8]), torch.Size([2, 4, 8]))
    """

    gates = 4

    def cell(self, network: nn.Module) -> Cell:
        f = cast(TensorNetwork, network).function()

        def step(drive: Tensor, history: Tensor, c: Tensor) -> Pair:
            gate, c = _gated(drive + f(history), c)
            return gate * torch.tanh(c), c

        return step


class TensorizedLSTM(RecurrentLayer):
    """An LSTM whose cell state reaches the output through a tensor network (Meng and Yang).

    tanh(c) is mapped linearly to `order` vectors, by default 4. Each is normalised and given a
    leading 1. The network contracts their product, and tanh and the output gate follow. It is
    called as `torch.nn.LSTM` is, and returns the outputs and the state (h, c).

    Args:
        input_size: The features of each step.
        hidden_size: The units of each layer.
        num_layers: How many layers are stacked.
        lags: How many of its past outputs each layer's gates see.
        batch_first: Whether sequences are (batch, steps, features), not (steps, batch, features).
        site_dim: The length of each vector, with its leading 1.
        **network: The arguments of the `TensorNetwork`, such as `order` and `bond_dim`.

    Example:
        >>> import torch
        >>> from polytangle.nn import TensorizedLSTM
        >>> output, (h, c) = TensorizedLSTM(3, 8, order=3)(torch.rand(20, 4, 3))
        >>> output.shape, h.shape
        (torch.Size([20, 4, 8]), torch.Size([1, 4, 8]))
    """

    gates = 4

    def __init__(
        self,
        input_size: int,
        hidden_size: int,
        num_layers: int = 1,
        *,
        lags: int = 1,
        batch_first: bool = False,
        site_dim: int = 4,
        **network: Unpack[NetworkOptions],
    ) -> None:
        self.site_dim = site_dim
        super().__init__(
            input_size, hidden_size, num_layers, lags=lags, batch_first=batch_first, **network
        )

    def build(self, options: NetworkOptions) -> nn.Module:
        return _Tensorized(self.hidden_size, self.lags, self.site_dim, options)

    def cell(self, network: nn.Module) -> Cell:
        return cast(_Tensorized, network).cell()


class _Tensorized(nn.Module):
    def __init__(self, size: int, lags: int, site_dim: int, options: NetworkOptions) -> None:
        super().__init__()
        self.order, channels = options.get("order", 4), site_dim - 1
        require_counts(order=self.order, site_dim=site_dim)
        device, dtype = options.get("device"), options.get("dtype")
        self.recurrent = nn.Linear(lags * size, 4 * size, bias=False, device=device, dtype=dtype)
        self.expand = nn.Linear(size, self.order * channels, device=device, dtype=dtype)
        options = {"representation": "dual", **options, "order": 1, "channels": channels}
        self.network = TensorNetwork(self.order * channels, size, **options)

    def cell(self) -> Cell:
        contract = self.network.function()

        def step(drive: Tensor, history: Tensor, c: Tensor) -> Pair:
            gate, c = _gated(drive + self.recurrent(history), c)
            vectors = self.expand(torch.tanh(c)).unflatten(1, (self.order, -1))
            value = contract(nn.functional.normalize(vectors, dim=2).flatten(1))
            return gate * torch.tanh(value), c

        return step


def _gated(gates: Tensor, c: Tensor) -> Pair:
    """Return the output gate and the next cell state."""
    input_gate, forget, new, output_gate = gates.chunk(4, dim=1)
    return output_gate.sigmoid(), forget.sigmoid() * c + input_gate.sigmoid() * new.tanh()


def require_sequence(x: object, size: int, batch_first: bool) -> None:
    if not isinstance(x, Tensor) or x.ndim not in (2, 3) or x.shape[-1] != size or not x.numel():
        found = (
            f"has shape {tuple(x.shape)}" if isinstance(x, Tensor) else f"is a {type(x).__name__}"
        )
        axes = "batch, steps" if batch_first else "steps, batch"
        raise InputError(
            f"The input {found}. Give a tensor of ({axes}, {size}) or (steps, {size})."
        )
