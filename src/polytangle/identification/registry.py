"""The kinds of model that compete. The cheap ones come first, since an exact fit ends a search."""

from polytangle.identification import naive, narx, ode, state_space

IDENTIFIERS = (
    naive.NAIVE,
    narx.LINEAR,
    ode.ODE,
    narx.TERMS,
    narx.POWERS,
    narx.TENSOR_NETWORKS,
    state_space.STATE_SPACE,
)
