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
from polytangle.identification.laws.identifier import LAWS
from polytangle.identification.laws.maps import MAPS

IDENTIFIERS = (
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
