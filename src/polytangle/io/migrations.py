"""Bring the contents of an older model file up to the present format, one format at a time."""

from collections.abc import Callable

import numpy as np

from polytangle.io.model_file import Tree

# Format 1 named each object after a class. For each: its kind, and the fields that changed name.
FORMAT_1: dict[str, tuple[str, dict[str, str]]] = {
    "Saved": ("model", {"fitted": "fit", "ending": "history", "span": "time_step"}),
    "NeuralSettings": ("neural_settings", {}),
    "Clock": ("clock", {"kind": "stamps"}),
    "Fitted": ("fit", {}),
    "NeuralFitted": ("neural_fit", {}),
    "Summary": ("summary", {"windows": "rows"}),
    "Lags": ("narx", {"walls": "bounds"}),
    "Projected": ("state_space", {}),
    "Recurrent": ("rnn", {}),
    "Flow": ("ode", {"walls": "bounds"}),
    "Estimated": ("estimated_start", {"stepper": "step"}),
    "Filtered": ("filtered_start", {"stepper": "step", "drift": "process_noise"}),
    "Median": ("ensemble", {}),
    "Delayed": ("dead_time", {}),
    "Sparse": ("sparse", {"box": "bounds"}),
    "Bounded": ("bounded", {"frame": "input_map"}),
    "Frame": ("affine_map", {}),
    "Vote": ("median", {}),
}


def _from_format_1(value: Tree) -> Tree:
    """Rename the objects, and drop the tether, which reset the state of a run."""
    if isinstance(value, list):
        return [_from_format_1(item) for item in value]
    if not isinstance(value, dict):
        return value
    kind, renamed = FORMAT_1.get(value["type"], (value["type"].lower(), {}))
    fields = {renamed.get(name, name): _from_format_1(x) for name, x in value["fields"].items()}
    fields.pop("tether", None)
    if "seen" in fields:
        seen = np.asarray(fields.pop("seen"))
        deviation = value["fields"]["model"]["fields"]["y_scaling"]["fields"]["deviation"]
        low, high = seen[:, : len(deviation)]
        nearest_zero = np.where(low * high > 0, np.minimum(abs(low), abs(high)), np.inf)
        smallest = np.minimum(deviation, nearest_zero)
        fields["support"] = {"kind": "support", "range": seen, "smallest": smallest}
    return {"kind": kind, **fields}


MIGRATIONS: dict[int, Callable[[Tree], Tree]] = {1: _from_format_1}  # each to the next format
