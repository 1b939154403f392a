"""A layer as a forecaster: it reads measured rows, and then its own outputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from polytangle.base import Array, Indices, InputError
from polytangle.nn.convolution import TensorConv
from polytangle.nn.network import TensorNetwork, require_choice
from polytangle.nn.recurrent import TTLSTM, TTRNN, TensorizedLSTM

CELLS: dict[str, Callable[..., nn.Module]] = {
    "ttlstm": TTLSTM,
    "ttrnn": TTRNN,
    "tensorized": TensorizedLSTM,
    "conv": lambda *sizes, **options: TensorConv(*sizes, activation=torch.tanh, **options),
    "lstm": nn.LSTM,
}
CHECKS, PATIENCE = 20, 8  # on held-out runs: in all, and in a row without a gain


class EncoderDecoder(nn.Module):
    """y(t) = persistence * y(t-1) + readout(layer(y(t-1), u(t))), on standardised channels.

    The layer's outputs are bounded and the persistence lies in [-1, 1], so no run blows up.
    """

    persistence: Tensor

    def __init__(
        self, cell: str, n_outputs: int, n_inputs: int, size: int, seed: int | None, **options: Any
    ) -> None:
        super().__init__()
        require_choice("cell", cell, CELLS)
        if cell == "lstm" and options:
            raise InputError(
                f"cell='lstm' has no {', '.join(options)}. Drop that, or use 'ttlstm'."
            )
        self.rng = np.random.default_rng(seed)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(self.rng.integers(2**62)))
            self.layer = CELLS[cell](n_outputs + n_inputs, size, **options)
            self.readout = nn.Linear(size, n_outputs)
        self.register_buffer("persistence", torch.zeros(n_outputs))

    def forward(self, past: Tensor, u: Tensor) -> Tensor:
        """Go on from (rows, runs, outputs + inputs) measurements through (steps, runs, inputs)."""
        n, warmup = len(self.persistence), len(past)
        u, y = torch.cat([past[1:, :, n:], u]), past[..., :n]
        run, state, change = [], None, (1 - self.persistence**2).sqrt()
        for drive in u.split([warmup] + [1] * (len(u) - warmup)):
            hidden, state = self.layer(torch.cat([y, drive], dim=2), state)
            y = self.persistence * y[-1:] + change * self.readout(hidden[-1:])
            run.append(y)
        return torch.cat(run)

    @torch.no_grad()
    def run(self, past: Array, u: Array) -> Array:
        """As `forward`, for arrays with the runs first."""
        y = self(*(self.persistence.new_tensor(x).transpose(0, 1) for x in (past, u)))
        return y.transpose(0, 1).double().numpy()

    def learn(
        self, rows: Array, starts: Indices, held: Indices, *, window: tuple[int, int], updates: int,
        batch_size: int, learning_rate: float, threads: int | None,
        progress: Callable[[str, int, int], None],
    ) -> tuple[Array, ...]:  # fmt: skip
        """Train on runs from `starts`, and return the weights that did best on those from `held`.

        `rows` holds the outputs, then the inputs. `window` is the warm-up and the steps of a run.
        """
        data, n, (warmup, steps) = self.persistence.new_tensor(rows), len(self.persistence), window
        self.persistence = (
            1 - (data[starts] - data[starts - 1])[:, :n].square().mean(0) / 2
        ).clamp(0, 1 - 1e-6)

        def loss(times: Indices) -> Tensor:
            past, future = data[np.arange(-warmup, steps)[:, None] + times].split([warmup, steps])
            return nn.functional.mse_loss(self(past, future[..., n:]), future[..., :n])

        adam = torch.optim.Adam(self.parameters(), learning_rate, betas=(0.9, 0.99), fused=True)
        best, lowest, stale = self.weights(), np.inf, 0
        with _threads(threads), torch.enable_grad():
            for done in range(updates):
                progress("the layer", done, updates)
                share = (done + 0.5) / updates
                adam.param_groups[0]["lr"] = learning_rate * min(20 * share, 1 - share)
                adam.zero_grad()
                loss(self.rng.choice(starts, batch_size)).sqrt().backward()
                if nn.utils.clip_grad_norm_(self.parameters(), 1.0).isfinite():
                    adam.step()
                if (done + 1) * CHECKS // updates > done * CHECKS // updates:
                    with torch.no_grad():
                        error, stale = float(loss(held)), stale + 1
                    if error < lowest:
                        best, lowest, stale = self.weights(), error, 0
                    if stale == PATIENCE:
                        break
        if lowest == np.inf:
            raise InputError(f"Training overflowed at learning_rate={learning_rate}. Lower it.")
        return best

    def weights(self) -> tuple[Array, ...]:
        return tuple(tensor.numpy().copy() for tensor in self.state_dict().values())

    def holding(self, weights: tuple[Array, ...]) -> Self:
        self.load_state_dict(dict(zip(self.state_dict(), map(torch.tensor, weights), strict=True)))
        return self

    def form(self) -> dict[str, Any]:
        """Describe the layer, in the fields of a summary's `Choice`."""
        for part in self.modules():
            if isinstance(part, TensorNetwork):
                layer: Any = self.layer
                sites = part.form.sites
                return {
                    "network": part.network, "representation": sites.representation,
                    "order": len(sites) if isinstance(layer, TensorizedLSTM) else part.order,
                    "lags": tuple(range(1, layer.lags + 1)), "bond_dim": part.bond_dim,
                }  # fmt: skip
        return {"network": "", "order": 0}


@contextmanager
def _threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
