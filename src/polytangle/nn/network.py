"""A tensor network as a layer, from which all the other layers are built."""

from collections.abc import Callable
from typing import Self, TypedDict, cast

import numpy as np
import torch
from torch import Tensor, nn

from polytangle.base import Array, InputError, one_of, whole_number
from polytangle.networks.graded import Graded
from polytangle.networks.mapped import MappedTree
from polytangle.networks.sites import Sites
from polytangle.networks.tree import OverSites, Tree, same, split_sites
from polytangle.nn.initial import FORMS, initial
from polytangle.spaces.bases import RECURRENCES

Activation = Callable[[Tensor], Tensor]
Device = torch.device | str | None
TREES = ("tree", "tied")  # these have their activation at every node


class NetworkOptions(TypedDict, total=False):
    """The keyword arguments of `TensorNetwork`, which the other layers pass on."""

    order: int
    bond_dim: int
    network: str
    representation: str
    channels: int
    activation: Activation | None
    device: Device
    dtype: torch.dtype | None


class TensorNetwork(nn.Module):
    """Maps (..., in_features) to (..., out_features) by a polynomial that is best on [-1, 1].

    Args:
        in_features: The number of variables.
        out_features: The number of outputs.
        order: The degree; on dual sites, that in each variable.
        bond_dim: The size of each bond.
        network: "mps" (eq 78-79), "tree" (81-83, 87-88), "tied" (91), "mera" (80), "shared" (an
            MPS with one core) or "symmetric" (one diagonal core: a sum of `bond_dim` powers).
        representation: "original" sites are `order` copies of [1, x]. "dual" sites are one for
            each variable, with its Legendre polynomials up to degree `order`.
        channels: The consecutive variables that share a dual site. They do not multiply each other.
        activation: Applied to the result and, in a "tree" or "tied", at every node (eq 84, 89).
        device: As in PyTorch.
        dtype: As in PyTorch.

    Example:
        >>> import torch
        >>> from polytangle.nn import TensorNetwork
        >>> TensorNetwork(5, 2, order=3)(torch.rand(10, 5)).shape
        torch.Size([10, 2])
    """

    def __init__(
        self,
        in_features: int,
        out_features: int,
        *,
        order: int = 2,
        bond_dim: int = 4,
        network: str = "mps",
        representation: str = "original",
        channels: int = 1,
        activation: Activation | None = None,
        device: Device = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__()
        require_counts(
            in_features=in_features,
            out_features=out_features,
            order=order,
            bond_dim=bond_dim,
            channels=channels,
        )
        one_of("network", network, FORMS)
        one_of(f"With network={network!r}, representation", representation, FORMS[network])
        if in_features % channels or (channels > 1 and representation != "dual"):
            raise InputError(
                f"channels={channels} needs dual sites, and must divide in_features={in_features}. "
                "Change one of them."
            )
        self.in_features, self.order, self.channels = in_features, order, channels
        self.network, self.activation = network, activation
        sites = Sites(representation, in_features // channels, order * channels)
        rng = np.random.default_rng(int(torch.randint(2**62, (), device="cpu")))
        start = initial(network, sites, bond_dim, out_features, self.constant(), rng)
        self.hold(start, device, dtype)

    @classmethod
    def from_network(
        cls, network: OverSites, *, device: Device = None, dtype: torch.dtype | None = None
    ) -> Self:
        """Copy a NumPy tensor network, such as one from `polytangle.to_network`.

        Args:
            network: The network to copy.
            device: As in PyTorch.
            dtype: As in PyTorch.

        Returns:
            A layer that computes the same polynomial, with the cores as its parameters.

        Example:
            >>> import torch
            >>> from polytangle.nn import TensorNetwork
            >>> mps = pt.to_network(pt.Polynomial.from_terms({(1, 1): 2.0}))
            >>> round(TensorNetwork.from_network(mps)(torch.tensor([0.5, 3.0])).item(), 4)
            3.0
        """
        if not isinstance(network, OverSites):
            raise InputError(f"A {type(network).__name__} has no sites. Apply to_network first.")
        if isinstance(network, MappedTree):
            raise InputError(
                "This network scales its variables, and a layer does not. Copy network.plain, and "
                "give the layer network.input_map(x)."
            )
        layer = cls(1, 1)
        layer.in_features, layer.order = network.n_variables, network.sites.order
        layer.network = type(network).__name__.lower()
        layer.hold(network.to_tree() if isinstance(network, Graded) else network, device, dtype)
        return layer

    def to_network(self) -> OverSites:
        """Copy the polynomial to NumPy, for `entanglement`, `to_polynomial` and the like.

        Returns:
            A tensor network in float64 that computes what the layer does.

        Example:
            >>> from polytangle.nn import TensorNetwork
            >>> pt.entanglement(TensorNetwork(3, 1).to_network()).sites
            ('x1', 'x2', 'x3')
        """
        if self.activation:
            raise InputError("With an activation the layer is no polynomial. Build it without one.")
        arrays = (core.detach().cpu().double().numpy().copy() for core in self.cores)
        network = self.form.with_cores(arrays)
        return split_sites(network.to_tree(), self.channels) if self.channels > 1 else network

    def hold(self, network: OverSites, device: Device, dtype: torch.dtype | None) -> None:
        """Take the wiring of `network`, and a copy of its weights as the parameters."""
        self.form, dtype = network.with_cores(()), dtype or torch.get_default_dtype()
        self.cores = nn.ParameterList(
            torch.tensor(np.ascontiguousarray(core), device=device, dtype=dtype)
            for core in network.weights
        )
        self.bond_dim = network.bond_dim

    def constant(self) -> float:
        """What a node makes of the constant 1."""
        if not self.activation or self.network not in TREES:
            return 1.0
        if value := float(self.activation(torch.ones((), dtype=torch.float64, device="cpu"))):
            return value
        raise InputError("The activation is 0 at 1, so a tree loses its constant. Choose another.")

    def forward(self, x: Tensor) -> Tensor:
        """Evaluate the polynomial.

        Args:
            x: The (..., in_features) variables.

        Returns:
            The (..., out_features) values.

        Example:
            >>> import torch
            >>> from polytangle.nn import TensorNetwork
            >>> TensorNetwork(5, 2)(torch.rand(7, 3, 5)).shape
            torch.Size([7, 3, 2])
        """
        if x.shape[-1:] != (self.in_features,):
            raise InputError(
                f"The input has shape {tuple(x.shape)}. Give (..., {self.in_features})."
            )
        y = self.function()(x.reshape(-1, self.in_features))
        return y.reshape(*x.shape[:-1], y.shape[1])

    def function(self) -> Activation:
        """Return the map of (rows, in_features), with the cores laid out once for many calls."""
        activation = self.activation or same
        network = self.form.with_cores(self.cores)
        network = _sites_first(network) if isinstance(network, Tree) else network
        contract = cast(
            "Callable[..., Tensor]", network.contract
        )  # it runs on tensors as on arrays
        if self.network in TREES:
            return lambda x: contract(self._site_vectors(x), activation)
        return lambda x: activation(contract(self._site_vectors(x)))

    def _site_vectors(self, x: Tensor) -> list[Tensor]:
        sites = self.form.sites
        if sites.representation == "original":
            return [nn.functional.pad(x, (1, 0), value=1.0)] * len(sites)
        values = [torch.zeros_like(x), torch.ones_like(x)]
        for a, b in map(RECURRENCES["legendre"], range(self.order)):
            values.append(a * x * values[-1] - b * values[-2])
        stacked = torch.stack(values[2:], dim=2).reshape(-1, len(sites), sites.dim - 1)
        return list(nn.functional.pad(stacked, (1, 0), value=1.0).unbind(1))

    def extra_repr(self) -> str:
        sites = self.form.sites
        return f"{self.network} over {len(sites)} {sites.representation} sites, order={self.order}"


def _sites_first(tree: Tree) -> Tree:
    """Have each core meet its site before its bond. The widest array is then bond x outputs."""
    children = list(tree.children)
    cores = cast("list[Tensor]", list(tree.weights))
    for node, own in enumerate(tree.children):
        if len(own) == 2 and own[1] < len(tree.sites) <= own[0]:
            children[node], cores[node] = own[::-1], cores[node].swapaxes(0, 1).contiguous()
    return Tree(tree.sites, tuple(children), cast("tuple[Array, ...]", tuple(cores)))


def require_counts(**counts: object) -> None:
    for name, count in counts.items():
        whole_number(name, count, 1)
