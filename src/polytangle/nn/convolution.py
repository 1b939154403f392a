"""The feed-forward sequence models of section VII: a tensor network on a sliding window."""

from collections.abc import Sequence
from typing import Self, Unpack

import numpy as np
import torch
from torch import Tensor, nn

from polytangle.base import Array, InputError
from polytangle.nn.network import Activation, NetworkOptions, TensorNetwork, require_counts
from polytangle.nn.recurrent import require_sequence


class TensorConv(nn.Module):
    """y(t) = f(x(t), ..., x(t - lags + 1)) for a polynomial f.

    It is called as `torch.nn.RNN` is. Its state is the last lags - 1 inputs, oldest first, as
    (lags - 1, batch, input_size); None stands for zeros.

    Args:
        input_size: The features of each step.
        output_size: The outputs of each step.
        lags: The length of the window.
        batch_first: Whether sequences are (batch, steps, features), not (steps, batch, features).
        **network: The arguments of f, a `TensorNetwork`, such as `order` and `bond_dim`.

    Example:
        >>> import torch
        >>> from polytangle.nn import TensorConv
        >>> output, state = TensorConv(3, 2, lags=5)(torch.rand(20, 4, 3))
        >>> output.shape, state.shape
        (torch.Size([20, 4, 2]), torch.Size([4, 4, 3]))
    """

    def __init__(
        self,
        input_size: int,
        output_size: int,
        *,
        lags: int = 4,
        batch_first: bool = False,
        **network: Unpack[NetworkOptions],
    ) -> None:
        super().__init__()
        require_counts(input_size=input_size, output_size=output_size, lags=lags)
        self.input_size, self.lags, self.batch_first = input_size, lags, batch_first
        self.network = TensorNetwork(lags * input_size, output_size, **network)

    def forward(self, input: Tensor, state: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Run through a sequence.

        Args:
            input: The (steps, batch, input_size) sequences, or one as (steps, input_size).
            state: What an earlier call returned. By default, zeros.

        Returns:
            The output at each step, and the state to go on from.

        Example:
            >>> import torch
            >>> from polytangle.nn import TensorConv
            >>> TensorConv(3, 2)(torch.rand(20, 3))[0].shape
            torch.Size([20, 2])
        """
        require_sequence(input, self.input_size, self.batch_first)
        swap = self.batch_first and input.ndim == 3
        x = input.transpose(0, 1) if swap else input
        shape = self.lags - 1, *x.shape[1:]
        if state is not None and tuple(state.shape) != shape:
            raise InputError(f"The state has shape {tuple(state.shape)}. Give {shape}, or None.")
        rows = torch.cat([x.new_zeros(shape) if state is None else state, x])
        y = self.network(torch.cat([rows[k : k + len(x)] for k in range(self.lags)][::-1], dim=-1))
        return y.transpose(0, 1) if swap else y, rows[len(x) :]

    @classmethod
    def from_tcn(
        cls,
        convolutions: Sequence[nn.Conv1d],
        activation: Activation,
        *,
        representation: str = "dual",
        batch_first: bool = False,
    ) -> Self:
        """Return the tree that equals a temporal convolutional network (eq 85-86, 90).

        Args:
            convolutions: Layers of kernel size 2, with dilations 1, 2, 4 and so on.
            activation: What follows each of them.
            representation: The sites of the tree, "dual" or "original".
            batch_first: As in the constructor.

        Returns:
            A layer that agrees with them wherever the window is full, so whatever their padding.

        Example:
            >>> import torch
            >>> from polytangle.nn import TensorConv
            >>> conv, x = torch.nn.Conv1d(3, 2, 2), torch.rand(10, 3)
            >>> output, _ = TensorConv.from_tcn([conv], torch.tanh)(x)
            >>> torch.allclose(output[1:], conv(x.T).tanh().T, atol=1e-5)
            True
        """
        filters = _filters(convolutions)
        size, lags, first = len(filters[0][0]), 2 ** len(filters), convolutions[0].weight
        dual = representation == "dual"
        layer = cls(
            size,
            len(filters[-1][2]),
            lags=lags,
            batch_first=batch_first,
            network="tree",
            representation=representation,
            activation=activation,
            order=1 if dual else lags,
            channels=size if dual else 1,
        )
        # What each child hands up is (constant, values). Its `reader` turns that into (1, values).
        eye = np.eye(layer.network.form.sites.dim)
        readers = [
            eye / [1, *[np.sqrt(3)] * size] if dual else eye[:, [0, *range(k + 1, k + size + 1)]]
            for k in range(0, lags * size, size)
        ]
        cores = []
        for new, old, bias in filters:
            core = np.zeros((len(new) + 1, len(new) + 1, len(bias) + 1))
            core[0, 0], core[1:, 0, 1:], core[0, 1:, 1:] = [1, *bias], new, old
            pairs = zip(readers[::2], readers[1::2], strict=True)
            cores += [np.einsum("ai,bj,ijm->abm", a, b, core, optimize=True) for a, b in pairs]
            reader = np.diag([1 / layer.network.constant(), *[1] * len(bias)])
            readers = [reader] * (len(readers) // 2)
        tree = layer.network.form.with_cores([*cores[:-1], cores[-1][..., 1:]])
        layer.network.hold(tree, first.device, first.dtype)
        return layer


def _filters(convolutions: Sequence[nn.Conv1d]) -> list[tuple[Array, Array, Array]]:
    """Return each layer's (in, out) weights on the newer and on the older input, and its bias."""
    found = []
    for depth, conv in enumerate(convolutions):
        form = [
            getattr(conv, name, None) for name in ("kernel_size", "dilation", "stride", "groups")
        ]
        if form != [(2,), (2**depth,), (1,), 1]:
            raise InputError(
                f"Layer {depth} is {conv}, which is no level of a binary tree. Give a Conv1d with "
                f"kernel_size=2, dilation={2**depth}, stride=1 and groups=1."
            )
        old, new = np.array(conv.weight.tolist()).T
        bias = np.zeros(conv.out_channels) if conv.bias is None else np.array(conv.bias.tolist())
        found.append((new, old, bias))
    if not found:
        raise InputError("There are no convolutions. Give a list of Conv1d layers.")
    return found
