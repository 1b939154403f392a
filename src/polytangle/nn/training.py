"""A layer as a forecaster: it reads measured rows, and then its own outputs."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import ceil
from typing import NotRequired, Self, TypedDict

import numpy as np
import torch
from torch import Tensor, nn

from polytangle.base import Array, Indices, InputError, one_of
from polytangle.nn.convolution import TensorConv
from polytangle.nn.network import TensorNetwork
from polytangle.nn.recurrent import TTLSTM, TTRNN, TensorizedLSTM
from polytangle.solvers.workers import Progress

CELLS: dict[str, Callable[..., nn.Module]] = {
    "ttlstm": TTLSTM,
    "ttrnn": TTRNN,
    "tensorized": TensorizedLSTM,
    "conv": lambda *sizes, **options: TensorConv(*sizes, activation=torch.tanh, **options),
    "lstm": nn.LSTM,
}
CHECKS, PATIENCE = 20, 10  # on held-out runs: in all, and in a row without a gain


class Structure(TypedDict):
    network: str
    order: int
    representation: NotRequired[str]
    lags: NotRequired[tuple[int, ...]]
    bond_dim: NotRequired[int]


class EncoderDecoder(nn.Module):
    """y(t) = persistence * y(t-1) + readout(layer(y(t-1), u(t))), on standardised channels.

    The layer's outputs are bounded and the persistence lies in [0, 1), so no run blows up.
    """

    persistence: Tensor

    def __init__(
        self,
        cell: str,
        n_outputs: int,
        n_inputs: int,
        size: int,
        seed: int | None,
        **options: object,
    ) -> None:
        super().__init__()
        one_of("cell", cell, CELLS)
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
        if not u.shape[1]:
            return np.empty((len(u), 0, len(self.persistence)))
        given = (self.persistence.new_tensor(x.clip(-1e3, 1e3)) for x in (past, u))  # for float32
        return self(*(x.transpose(0, 1) for x in given)).transpose(0, 1).cpu().double().numpy()

    def learn(
        self,
        rows: Array,
        starts: Indices,
        held: Indices,
        *,
        window: tuple[int, int],
        updates: int,
        batch_size: int,
        learning_rate: float,
        threads: int | None,
        progress: Progress,
    ) -> tuple[Array, ...]:
        """Train on runs from `starts`, and return the weights that did best on those from `held`.

        `rows` holds the outputs, then the inputs. `window` is the warm-up and the steps of a run.
        The runs grow to that length, as long ones give poor gradients while errors are large.
        """
        data, (warmup, steps) = self.persistence.new_tensor(rows), window
        changes = (data[starts] - data[starts - 1])[:, : len(self.persistence)]
        self.persistence = (1 - changes.square().mean(0) / 2).clamp(0, 1 - 1e-6)
        adam = torch.optim.Adam(self.groups(), betas=(0.9, 0.99), fused=True)
        best, lowest, stale = self.weights(), np.inf, 0
        with _threads(threads), torch.enable_grad():
            for done in range(updates):
                progress("the layer", done, updates)
                share, batch = (done + 0.5) / updates, self.rng.choice(starts, batch_size)
                for group in adam.param_groups:
                    group["lr"] = learning_rate * group["lr_scale"] * min(20 * share, 1 - share)
                adam.zero_grad()
                self.loss(data, batch, warmup, ceil(steps**share)).backward()
                if nn.utils.clip_grad_norm_(self.parameters(), 1.0).isfinite():
                    adam.step()
                if (done + 1) * CHECKS // updates > done * CHECKS // updates:
                    with torch.no_grad():
                        error, stale = float(self.loss(data, held, *window)), stale + 1
                    if error < lowest:
                        best, lowest, stale = self.weights(), error, 0
                    if stale == PATIENCE:
                        break
        if lowest == np.inf:
            raise InputError("Training overflowed. Lower the order or the learning_rate.")
        return best

    def groups(self) -> list[dict[str, object]]:
        """The steps of a network's cores add up, so those of a long one are shortened."""
        networks = (part for part in self.modules() if isinstance(part, TensorNetwork))
        scales = {core: min(1, 4 / len(n.form.sites)) for n in networks for core in n.cores}
        return [
            {
                "params": [p for p in self.parameters() if scales.get(p, 1) == scale],
                "lr_scale": scale,
            }
            for scale in {1, *scales.values()}
        ]

    def loss(self, data: Tensor, starts: Indices, warmup: int, steps: int) -> Tensor:
        """The mean over runs of their RMS error. Unlike a mean square, no one run dominates it."""
        past, future = data[np.arange(-warmup, steps)[:, None] + starts].split([warmup, steps])
        n = len(self.persistence)
        errors = self(past, future[..., n:]) - future[..., :n]
        return torch.linalg.vector_norm(errors, dim=(0, 2)).mean() / (n * steps) ** 0.5

    def weights(self) -> tuple[Array, ...]:
        return tuple(tensor.cpu().numpy().copy() for tensor in self.state_dict().values())

    def holding(self, weights: tuple[Array, ...]) -> Self:
        self.load_state_dict(dict(zip(self.state_dict(), map(torch.tensor, weights), strict=True)))
        return self

    def form(self) -> Structure:
        """Describe the layer, in the fields of a summary's `Choice`."""
        for part in self.modules():
            if isinstance(part, TensorNetwork):
                sites, lags = part.form.sites, vars(self.layer)["lags"]
                order = len(sites) if isinstance(self.layer, TensorizedLSTM) else part.order
                return {
                    "network": part.network,
                    "order": order,
                    "representation": sites.representation,
                    "lags": tuple(range(1, lags + 1)),
                    "bond_dim": part.bond_dim,
                }
        return {"network": "", "order": 0}


@contextmanager
def _threads(count: int | None) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count or before)
    try:
        yield
    finally:
        torch.set_num_threads(before)
