"""Say in plain words whether a model is any good."""

from typing import NamedTuple

import numpy as np

from polytangle.base import Array
from polytangle.models.summary import percent
from polytangle.reporting.evaluation import Evaluation

CLEAR = 0.9  # a clear win has at most this share of the other's error
EXACT = 1e-11  # errors below this, in deviations, are all the same
FEW_ROWS = 100
PHRASES = {"linear": "a linear model", "last value": "the last value", "mean": "the mean"}


class Verdict(NamedTuple):
    tone: str  # "good", "mixed" or "poor"
    headline: str
    reasons: str

    def __str__(self) -> str:
        return f"{self.headline} {self.reasons}"


def judge(evaluation: Evaluation) -> Verdict:
    """Find the longest run over which the model beats all baselines, or else the simple ones."""
    baselines = {name: errors.clip(EXACT) for name, errors in evaluation.so_far.items()}
    own = baselines.pop("model")
    simple = {name: errors for name, errors in baselines.items() if name != "linear"}
    if baselines["mean"][-1] <= EXACT:
        return Verdict("poor", "There is nothing to predict.", "The outputs never change.")
    if not (lead := _lead(own, simple)):
        return Verdict("poor", _loss(own, simple), _reasons(evaluation, own, simple, len(own)))
    beaten = "every baseline" if "linear" in baselines else "the simple baselines"
    claim = f"The model beats {beaten}"
    as_good = CLEAR * own[-1] <= baselines.get("linear", own)[-1]
    if as_good and evaluation.fitted.summary.choice.network == "linear":
        baselines, claim = simple, "A linear model beats the simple baselines"
    if not (steps := _lead(own, baselines)):
        linear = {"linear": baselines["linear"][:lead]}
        return Verdict("mixed", _loss(own[:lead], linear), _reasons(evaluation, own, linear, lead))
    reasons, limits = _reasons(evaluation, own, baselines, steps), []
    if steps < len(own):
        limits += [f"only in runs of up to {_steps(steps)}"]
    if weak := _behind(evaluation, baselines, steps):
        limits += [f"not on {weak}"]
    if evaluation.is_new and evaluation.validation and not evaluation.validation.passed:
        limits += ["it fails validation"]
        reasons += f" {evaluation.validation.verdict}"
    tone = "mixed" if limits else "good"
    if not weak and _behind(evaluation, baselines, 1):  # which a model for free runs need not be
        claim, limits = f"{claim} in free runs", ["not one step ahead", *limits]
    return Verdict(tone, claim + (f", but {' and '.join(limits)}." if limits else "."), reasons)


def _behind(evaluation: Evaluation, baselines: dict[str, Array], steps: int) -> str:
    """Name the outputs on which a baseline does at least as well, over these steps."""
    judged, unit = evaluation.varying, evaluation.fitted.model.y_scaling.deviation
    best = np.min([evaluation.rmse(name, steps) for name in baselines], axis=0)
    weak = judged[(np.maximum(evaluation.rmse("model", steps), EXACT * unit) >= best)[judged]]
    several = f"{len(weak)} of {len(judged)} outputs"
    return several if len(weak) > 1 else "".join(evaluation.names[k] for k in weak)


def _loss(own: Array, baselines: dict[str, Array]) -> str:
    baseline = min(baselines, key=lambda name: baselines[name][-1])
    how = "worse" if CLEAR * own[-1] > baselines[baseline][-1] else "no better"
    return f"The model does {how} than {PHRASES[baseline]}."


def _lead(own: Array, baselines: dict[str, Array]) -> int:
    """The longest run over which the model clearly beats all the baselines."""
    wins = own < CLEAR * np.min([*baselines.values()], axis=0)
    return int(np.flatnonzero(wins).max(initial=-1)) + 1


def _reasons(evaluation: Evaluation, own: Array, baselines: dict[str, Array], steps: int) -> str:
    baseline = min(baselines, key=lambda name: baselines[name][steps - 1])
    rows = "new rows" if evaluation.is_new else "rows held out of the fit"
    runs = f"in free runs of {_steps(steps)}, " if evaluation.steps > 1 else ""
    sentences = [
        f"On {rows}, {runs}its RMS error is {percent(own[steps - 1])} of the data's standard "
        f"deviation. For {PHRASES[baseline]} it is {percent(baselines[baseline][steps - 1])}."
    ]
    if evaluation.rows < FEW_ROWS:
        sentences += [f"With under {FEW_ROWS} rows, this is a rough guide."]
    elif len(evaluation.truth) == 1:
        sentences += ["That is from a single run."]
    if (compressed := evaluation.fitted.summary.compressed) and not evaluation.is_new:
        change = f"for {max(compressed[1] - 1, 0):.0%} more error"
        sentences += [f"These figures are from before the model was compressed, {change}."]
    return " ".join(sentences)


def _steps(count: int) -> str:
    return "1 step" if count == 1 else f"{count:,} steps"
