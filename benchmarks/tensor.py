"""Tensor regression: recover a polynomial of rank 4 in many variables from random rows."""

from functools import partial

import numpy as np

CASES = {  # variables, coupling, peers
    "d12": (12, 0.3, {"tensap": "trains:adaptive", "teneva": "trains:fixed_rank"}),
    "d50": (50, 0.1, {}),
}
SETTINGS = {"network": "mps", "representation": "dual", "order": 4}


def score(fit, variables, coupling, training_rows=20_000):
    """Relative error on 5,000 fresh rows of `Σ x[i] x[i+1]² + Π (1 + coupling x[i])`."""
    x = np.random.default_rng(0).uniform(-1, 1, (training_rows + 5000, variables))
    y = np.sum(x[:, :-1] * x[:, 1:] ** 2, axis=1) + np.prod(1 + coupling * x, axis=1)
    train, test = slice(training_rows), slice(training_rows, None)
    predict = fit(x[train], y[train])
    return {"error": np.linalg.norm(predict(x[test]) - y[test]) / np.linalg.norm(y[test])}


def rows(runner):
    """A row for each case and model."""
    for name in runner.chosen(CASES):
        variables, coupling, peers = CASES[name]
        key, case = f"tensor/{name}", partial(score, variables=variables, coupling=coupling)
        results = {"polytangle": runner.product(key, case, "regressor", **SETTINGS)}
        results |= {peer: runner.peer(key, case, entrant) for peer, entrant in peers.items()}
        for model, figures in results.items():
            yield {
                "Case": name,
                "Model": model,
                "Relative error": figures["error"],
                "Fit, s": figures["seconds"],
                "Time over polytangle's": figures["seconds"] / results["polytangle"]["seconds"],
            }
