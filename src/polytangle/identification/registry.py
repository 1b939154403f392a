"""The kinds of model that compete. The cheap ones come first, since an exact fit ends a search."""

from polytangle.identification import (
    naive,
    narx,
    ode,
    product_prior,
    recurrent,
    state_space,
    volterra,
)
from polytangle.identification.fields.identifier import FIELDS, LINEAR_FIELD, has_grid
from polytangle.identification.laws.identifier import LAWS
from polytangle.identification.laws.maps import MAPS
from polytangle.identification.protocol import Identifier

# These relate each column to all the others, at a cost of the square of their number or more.
DENSE = (
    naive.NAIVE,
    MAPS,
    LAWS,
    narx.LINEAR,
    volterra.VOLTERRA,
    volterra.DUAL_VOLTERRA,
    ode.ODE,
    narx.TERMS,
    product_prior.PRODUCT_PRIOR,
    narx.POWERS,
    narx.TENSOR_NETWORKS,
    recurrent.RECURRENT,
    state_space.STATE_SPACE,
)


def _off_grids(kind: Identifier) -> Identifier:
    return kind._replace(suits=lambda problem: not has_grid(problem) and kind.suits(problem))


IDENTIFIERS = (LINEAR_FIELD, FIELDS, *map(_off_grids, DENSE))
