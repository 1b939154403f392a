"""One step of a model as a CasADi function."""

from typing import TYPE_CHECKING

import numpy as np

from polytangle.base import Indices, extra
from polytangle.export.operations import OPERATIONS
from polytangle.export.schedule import Schedule

if TYPE_CHECKING:
    from casadi import SX, Function


def to_casadi(s: Schedule) -> "Function":
    """Map the column vectors (state, u) to (next_state, y)."""
    casadi = extra("casadi", "to_casadi")
    state, u = casadi.SX.sym("state", s.n_state), casadi.SX.sym("u", s.n_inputs)
    v = casadi.vertsplit(casadi.vertcat(casadi.SX(s.constants), state, u))
    v += [None] * (s.size - len(v))

    def taken(x: Indices) -> "SX":
        """CasADi fills columns first, so a matrix comes out transposed."""
        return casadi.reshape(casadi.SX(casadi.vcat([v[k] for k in x.flat])), -1, len(x))

    for stage in s.stages:
        operands = [taken(x) for x in stage.operands]
        if stage.op is np.matmul:
            value = operands[1] @ operands[0]
        else:
            value = getattr(casadi, OPERATIONS[stage.op].casadi)(*operands)
        v[stage.out.min() : stage.out.max() + 1] = casadi.vertsplit(casadi.vec(value))
    results = casadi.vertsplit(taken(s.results).T, [0, s.n_state, len(s.results)])
    return casadi.Function("step", [state, u], results, ["state", "u"], ["next_state", "y"])
