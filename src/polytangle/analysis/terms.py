"""The terms of a sparse model, in the names and units of the measurements."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from polytangle.base import FAR, Array, Indices, InputError
from polytangle.models.narx import Narx, Window
from polytangle.models.ode import Ode
from polytangle.models.saved import Saved
from polytangle.networks.formulas import WithFeatures, product_text, spelled
from polytangle.networks.sparse import Shifted, Sparse


class Variables(NamedTuple):
    """Those of a model's function, which sees `(measured - zero) / unit`, and what it gives."""

    names: tuple[str, ...]
    zero: Array
    unit: Array
    results: tuple[str, ...]  # the variables whose derivatives, or next values, it gives
    result_unit: Array

    @classmethod
    def of_ode(cls, saved: Saved, ode: Ode) -> Self:
        """A derivative is marked with a prime."""
        model, summary = saved.fitted.model, saved.fitted.summary
        k, n = ode.n_outputs, ode.n_equations
        y, u = model.y_scaling, model.u_scaling
        zero = np.insert(np.where(ode.origin == 0, np.append(y.mean, u.mean), 0), k, [0] * (n - k))
        unit = np.concatenate([*(y.deviation / saved.span**d for d in range(n // k)), u.deviation])
        states = tuple(name + "'" * depth for depth in range(n // k) for name in summary.outputs)
        return cls(states + summary.inputs, zero, unit, states, unit[:n] / saved.span)

    @classmethod
    def of_narx(cls, saved: Saved, window: Window) -> Self:
        """For a `Shifted` function, which measures them from 0."""
        model, summary = saved.fitted.model, saved.fitted.summary
        y, u = model.y_scaling.deviation, model.u_scaling.deviation
        unit = window.tiled(y, u)
        return cls(
            window.names(summary.outputs, summary.inputs), 0 * unit, unit, summary.outputs, y
        )


class Term(NamedTuple):
    equation: int
    powers: Indices  # of the variables, and then the features
    coefficient: float
    std_error: float


@dataclass(frozen=True, eq=False)
class SparseTerms:
    """A sum of terms for each result."""

    variables: Variables
    polynomial: Sparse
    formulas: tuple[str, ...]
    constants: Array

    @classmethod
    def of(cls, saved: Saved) -> Self | None:
        """Returns None for any other model."""
        dynamics = saved.fitted.model.dynamics
        if isinstance(ode := getattr(dynamics, "stepper", None), Ode):
            variables, function = Variables.of_ode(saved, ode), ode.field
        elif isinstance(dynamics, Narx) and isinstance(dynamics.function, Shifted):
            variables = Variables.of_narx(saved, dynamics.window)
            function = dynamics.function.network
        else:
            return None
        features: tuple[tuple[str, ...], Array] = (), np.empty(0)
        if isinstance(function, WithFeatures):
            features, function = (function.formulas, function.weights[0]), function.network
        if not isinstance(function, Sparse) or function.patches:
            return None
        return cls(variables, function, *features)

    @property
    def clamped(self) -> bool:
        """Whether clamps may act before an overflow does."""
        return bool(np.abs(self.polynomial.box).min() < FAR**0.5)

    def __iter__(self) -> Iterator[Term]:
        polynomial, unit = self.polynomial, self.variables.unit
        [weights] = polynomial.weights
        equations = np.repeat(np.arange(len(polynomial.counts)), polynomial.counts)
        factors = self.variables.result_unit[equations]
        factors = factors / (unit ** polynomial.exponents[:, : len(unit)]).prod(axis=1)
        errors = np.nan if polynomial.std_errors is None else polynomial.std_errors
        terms = map(
            Term, equations.tolist(), polynomial.exponents, weights * factors, errors * factors
        )
        return (term for term in terms if term.coefficient)


def terms_table(saved: Saved) -> pd.DataFrame:
    """See `Forecaster.terms_`."""
    if (terms := SparseTerms.of(replace(saved, fitted=saved.fitted.of_variables()))) is None:
        raise InputError(
            f"This model is no sum of a few terms ({saved.fitted.summary.choice}). "
            "Fit with dynamics='flow', or read its equations()."
        )
    names, zero, _, results, _ = terms.variables
    factors = [
        f"{name}{-own:+.17g}" if own else name for name, own in zip(names, zero, strict=True)
    ]
    factors += [spelled(formula, names, terms.constants) for formula in terms.formulas]
    rows = [(results[k], product_text(powers, factors), *numbers) for k, powers, *numbers in terms]
    return pd.DataFrame(rows, columns=["output", "term", "coefficient", "std_error"])
