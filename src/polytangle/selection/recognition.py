"""Recognise angles, growth and positive quantities, by the likelihood of a pilot model."""

import numpy as np

from polytangle import constants
from polytangle.base import Array, Indices
from polytangle.data.transforms import Angle, Log, Positive, Real
from polytangle.selection.pilot import Pilot, PilotFit, without_spikes

ANGLES = [Angle(period, low) for period in (2 * np.pi, 360.0) for low in (0.0, -period / 2)]
LEAST_ROWS = 16
ENDS = 5  # distinct values on each side of an angle's cut, which show how dense they are there


def circle_of(x: Array) -> Angle | None:
    """Return the first usual range of an angle that holds all values but a few bad ones."""
    known = x[np.isfinite(x)]
    outside = ((angle, 1 - _inside(known, angle).mean()) for angle in ANGLES if len(known))
    return next((angle for angle, share in outside if share <= constants.BAD_CELLS), None)


def recognised_angle(x: Array, age: Indices) -> Angle | None:
    """An angle crosses its cut by ordinary steps, and is far likelier once it is unwrapped."""
    if (angle := circle_of(x)) is None:
        return None
    known = _inside(x, angle)
    values = np.unique(x[known])
    if len(values) < 8:
        return None
    near_ends = np.ptp(values[:ENDS]) + np.ptp(values[-ENDS:])
    if angle.period - np.ptp(values) > near_ends:
        return None
    x, unwrapped = np.where(known, x, np.nan), np.full(len(x), np.nan)
    unwrapped[known] = np.unwrap(x[known], period=angle.period)
    pilot = Pilot.of(without_spikes(unwrapped), age, np.empty((len(x), 0)))
    crossing = np.abs(x[pilot.rows] - x[pilot.rows - 1]) > angle.period / 2
    if len(pilot.rows) < LEAST_ROWS or not crossing.any():
        return None
    fit = pilot.fit(unwrapped)
    usual = constants.ORDINARY_STEP * max(fit.scale, 1e-4 * angle.period)
    ordinary = np.median(np.abs(fit.errors[crossing])) < usual
    shifted = x - angle.low + np.nanmean(x - angle.low) / 10  # a skewed level is the other rival
    rival = max(pilot.fit(x).log_likelihood, _logarithmic(pilot, shifted).log_likelihood)
    gain = fit.log_likelihood - rival
    return angle if ordinary and gain > constants.CHANNEL_EVIDENCE else None


def recognised_level(x: Array, age: Indices, u: Array) -> Real:
    """Tell whether an output grows in proportion, cannot pass 0, or only has not passed it yet."""
    known = x[np.isfinite(x)]
    negative = known[known < 0]
    if (
        len(known) < LEAST_ROWS
        or not (known > 0).any()
        or len(negative) > constants.BAD_CELLS * len(known)
    ):
        return Real()
    if len(negative) and -negative.max() < constants.SENTINEL * known[known >= 0].std():
        return Real()
    if (np.diff((known == 0).astype(int)) == 1).sum() >= constants.VISITS_TO_ZERO:
        return Positive()
    x = np.where(x >= 0, x, np.nan)
    pilot = Pilot.of(without_spikes(x), age, u)
    if len(pilot.rows) < LEAST_ROWS or not x[pilot.rows].any():
        return Real()
    plain, levels = pilot.fit(x), x[pilot.rows]
    noise = np.median(np.abs(plain.errors) / (levels + 1e-12 * levels.max()))
    if noise < constants.NOISELESS:
        return Real()
    if (known > 0).all() and _grows(x, pilot, plain):
        return Log()
    return Positive() if _stays_positive(x, pilot, plain, noise) else Real()


def _inside(x: Array, angle: Angle) -> np.ndarray:
    return np.abs(x - angle.low - angle.period / 2) <= 0.5005 * angle.period  # 3.142 counts as pi


def _logarithmic(pilot: Pilot, x: Array) -> PilotFit:
    """Fit the logarithm, and count its Jacobian in the likelihood."""
    logs = np.log(np.maximum(x, 1e-300))
    fit = pilot.fit(logs)
    return fit._replace(log_likelihood=fit.log_likelihood - logs[pilot.rows].sum())


def _grows(x: Array, pilot: Pilot, plain: PilotFit) -> bool:
    """Whether the level keeps rising or falling, with noise in proportion to it."""
    levels = x[pilot.rows]
    ranks = levels.argsort(kind="stable").argsort()
    if abs(np.corrcoef(ranks, pilot.rows)[0, 1]) < constants.TREND:
        return False
    logs = _logarithmic(pilot, x)
    gain = logs.log_likelihood - plain.log_likelihood
    return logs.scale > constants.NOISELESS and gain > constants.GROWTH_EVIDENCE


def _stays_positive(x: Array, pilot: Pilot, plain: PilotFit, noise: float) -> bool:
    """Whether noise would otherwise have taken the level below 0, or fades as it nears 0."""
    from scipy.special import log_ndtr

    levels = x[pilot.rows]
    expected = np.maximum(levels - plain.errors, 0)
    if -log_ndtr(expected / plain.scale).sum() > constants.CHANNEL_EVIDENCE:
        return True
    jacobian = -np.log(2 * np.sqrt(np.maximum(levels, levels[levels > 0].min() / 4))).sum()
    gain = pilot.fit(np.sqrt(x)).log_likelihood + jacobian - plain.log_likelihood
    whole = (levels % 1 > 0).mean() <= constants.BAD_CELLS
    if whole and plain.scale**2 > constants.DISPERSION * np.median(levels):
        return gain > -constants.COUNT_DOUBT
    return noise > constants.NOISY and gain > constants.CHANNEL_EVIDENCE
