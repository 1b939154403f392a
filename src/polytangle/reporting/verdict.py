"""Say in plain words whether a model is any good."""

from typing import NamedTuple

import numpy as np

from polytangle.base import Array
from polytangle.models.summary import percent
from polytangle.reporting.evidence import Evidence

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


def judge(evidence: Evidence) -> Verdict:
    """Find the longest run over which the model beats all baselines, or else the simple ones."""
    rivals = {name: errors.clip(EXACT) for name, errors in evidence.so_far.items()}
    own = rivals.pop("model")
    simple = {name: errors for name, errors in rivals.items() if name != "linear"}
    if rivals["mean"][-1] <= EXACT:
        return Verdict("poor", "There is nothing to predict.", "The outputs never change.")
    if not (lead := _lead(own, simple)):
        return Verdict("poor", _loss(own, simple), _reasons(evidence, own, simple, len(own)))
    beaten = "every baseline" if "linear" in rivals else "the simple baselines"
    claim = f"The model beats {beaten}"
    as_good = CLEAR * own[-1] <= rivals.get("linear", own)[-1]
    if as_good and evidence.fitted.summary.choice.network == "linear":
        rivals, claim = simple, "A linear model beats the simple baselines"
    if not (steps := _lead(own, rivals)):
        linear = {"linear": rivals["linear"][:lead]}
        return Verdict("mixed", _loss(own[:lead], linear), _reasons(evidence, own, linear, lead))
    reasons = _reasons(evidence, own, rivals, steps)
    if steps < len(own):
        return Verdict("mixed", f"{claim}, but only in runs of up to {_steps(steps)}.", reasons)
    return Verdict("good", f"{claim}.", reasons)


def _loss(own: Array, rivals: dict[str, Array]) -> str:
    rival = min(rivals, key=lambda name: rivals[name][-1])
    how = "worse" if CLEAR * own[-1] > rivals[rival][-1] else "no better"
    return f"The model does {how} than {PHRASES[rival]}."


def _lead(own: Array, rivals: dict[str, Array]) -> int:
    """The longest run over which the model clearly beats all the rivals."""
    wins = own < CLEAR * np.min([*rivals.values()], axis=0)
    return int(np.flatnonzero(wins).max(initial=-1)) + 1


def _reasons(evidence: Evidence, own: Array, rivals: dict[str, Array], steps: int) -> str:
    rival = min(rivals, key=lambda name: rivals[name][steps - 1])
    rows = "new rows" if evidence.is_new else "rows held out of the fit"
    runs = f"in free runs of {_steps(steps)}, " * (evidence.steps > 1)
    sentences = [
        f"On {rows}, {runs}its RMS error is {percent(own[steps - 1])} of the data's standard "
        f"deviation. For {PHRASES[rival]} it is {percent(rivals[rival][steps - 1])}."
    ]
    judged, names = evidence.varying, evidence.names
    others = np.min([evidence.rmse(name, steps)[judged] for name in rivals], axis=0)
    weak = judged[evidence.rmse("model", steps)[judged] >= CLEAR * others]
    if 0 < len(weak) < len(judged):
        several = f"{len(weak)} of {len(judged)} outputs"
        sentences += [f"It has no clear lead on {several if len(weak) > 1 else names[weak[0]]}."]
    if evidence.rows < FEW_ROWS:
        sentences += [f"With under {FEW_ROWS} rows, this is a rough guide."]
    elif len(evidence.truth) == 1:
        sentences += ["That is from a single run."]
    if (compressed := evidence.fitted.summary.compressed) and not evidence.is_new:
        change = f"for {max(compressed[1] - 1, 0):.0%} more error"
        sentences += [f"All runs on this page are from before the model was compressed, {change}."]
    return " ".join(sentences)


def _steps(count: int) -> str:
    return f"{count:,} step" + "s" * (count != 1)
