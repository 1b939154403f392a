"""A tree of a fitted model, which takes its variables in the caller's units and order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from polytangle.base import FAR, Array, InputError, real_array
from polytangle.networks.bounded import AffineMap, Bounded, Linear
from polytangle.networks.tree import Tree


@dataclass(frozen=True, eq=False)
class MappedTree(Tree):
    """The cores see `input_map(x)`: each variable's training range taken to [-1, 1], by site.

    Args:
        sites: How the variables are spread over the sites.
        children: As in `Tree`.
        weights: As in `Tree`.
        input_map: From the variables to what the sites see.
        variables: The names of the columns of x.
        site_order: The column at each place of `input_map(x)`.

    Example:
        >>> regressor = pt.PolynomialRegressor(order=1).fit([[0], [1], [2]], [1, 3, 5])
        >>> pt.to_network(regressor)([[3]]).round(6)
        array([[7.]])
    """

    input_map: AffineMap
    variables: tuple[str, ...]
    site_order: tuple[int, ...]

    def __call__(self, x: ArrayLike) -> Array:
        """Map (rows, variables) to (rows, outputs). A frame's columns are matched by name."""
        if {*self.variables} <= {*getattr(x, "columns", ())}:
            x = x[list(self.variables)]  # type: ignore[index, call-overload]
        x = real_array("x", x)
        if x.shape[1:] != (self.n_variables,):
            raise InputError(f"x has shape {x.shape}. Give (rows, {self.n_variables}).")
        return self.plain(self.input_map(x))

    @property
    def plain(self) -> Tree:
        """The same cores, as a function of `input_map(x)`."""
        return Tree(self.sites, self.children, self.weights)

    def composed(self) -> Bounded:
        """The same function, in the form that conversions expand."""
        ones = np.ones(self.weights[-1].shape[-1])
        zero = Linear((np.zeros((len(ones), self.n_variables)), 0 * ones))
        return Bounded(zero, self.input_map, self.plain, ones, FAR * ones)
