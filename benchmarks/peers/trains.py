"""Tensor-train regression from tensap and teneva, at degree 4 in each variable."""

import numpy as np
import teneva
import tensap

DEGREE, HELD_OUT = 4, 2000


def adaptive(x, y):
    """Tensap's rank adaptation on Legendre bases, stopped and selected by held-out error."""
    variables = x.shape[1]
    basis = tensap.PolynomialFunctionalBasis(tensap.LegendrePolynomials(), range(DEGREE + 1))
    solver = tensap.TreeBasedTensorLearning.tensor_train(variables, tensap.SquareLossFunction())
    solver.bases = tensap.FunctionalBases.duplicate(basis, variables)
    solver.bases_eval = solver.bases.eval(x[HELD_OUT:])
    solver.training_data, solver.test_data = [None, y[HELD_OUT:]], [x[:HELD_OUT], y[:HELD_OUT]]
    solver.rank_adaptation = solver.test_error = solver.model_selection = True
    solver.rank_adaptation_options["max_iterations"] = 20
    solver.tolerance.update(on_error=1e-10, on_stagnation=1e-10)
    solver.alternating_minimization_parameters["stagnation"] = 1e-10
    solver.display = False
    return solver.solve()[0]


def fixed_rank(x, y):
    """Teneva's sweeps at rank 8, from whichever of three starts does best on held-out rows."""
    x_fit, y_fit, modes = x[HELD_OUT:], y[HELD_OUT:], [DEGREE + 1] * x.shape[1]
    additive = teneva.anova_func(x_fit, y_fit, DEGREE + 1)
    starts = [
        teneva.rand_stab(modes, 8, seed=0),
        teneva.rand(modes, 8, -0.3, 0.3, seed=0),
        teneva.add(additive, teneva.rand(modes, 6, -0.1, 0.1, seed=0)),
    ]
    fits = [teneva.als_func(x_fit, y_fit, start, nswp=10, lamb=1e-8) for start in starts]
    errors = [np.linalg.norm(teneva.func_get(x[:HELD_OUT], f, -1, 1) - y[:HELD_OUT]) for f in fits]
    return lambda x: teneva.func_get(x, fits[np.nanargmin(errors)], -1, 1)
