"""Feed measurements back to a model: row by row with a tracker, or all at once by the smoother."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polytangle.analysis.running import known_past, require_inputs
from polytangle.analysis.timing import gaps_of, read_new, through, without_suspects
from polytangle.base import Array, InputError, require_memory, row_blocks, whole_number
from polytangle.data.frames import Data, Pandas, stamps_of
from polytangle.data.groups import Key, naming, split
from polytangle.data.holes import held
from polytangle.data.instants import read_sample
from polytangle.data.records import Channels, read_inputs
from polytangle.data.series import Series
from polytangle.data.times import is_even
from polytangle.export.c_filter import FilterParts
from polytangle.models.dynamics import Scaled
from polytangle.models.noise import NoiseModel
from polytangle.models.saved import Saved
from polytangle.models.tracking import Tracks, suited

TRIAL_ROWS = 2000  # of a record, which show whether it is noisier than the training data


@dataclass(eq=False)
class Tracker:
    """A model that follows measurements as they come. `Forecaster.filter` makes one.

    It passes over missing and implausible cells, follows a change that lasts, and can be pickled.

    Example:
        >>> y = np.sin(0.3 * np.arange(201))
        >>> tracker = pt.Forecaster(order=1, lags=2).fit(y[:200]).filter()
        >>> tracker.state.shape, tracker.covariance.shape
        ((2,), (2, 2))
    """

    _model: Scaled
    _tracks: Tracks
    _outputs: Channels
    _inputs: Channels
    _flat: bool
    _held: Array  # the last standardised inputs

    def update(self, y: object, u: object = None) -> None:
        """Take in one row.

        Args:
            y: The outputs: a number, a sequence in the model's order, or values by name. NaN marks
                one that was not measured.
            u: The inputs of the same row, likewise. A NaN keeps the last value.

        Example:
            >>> y = np.sin(0.3 * np.arange(202))
            >>> tracker = pt.Forecaster(order=1, lags=2).fit(y[:200]).filter()
            >>> tracker.update(np.nan)
            >>> np.allclose(tracker.forecast(1), y[201])
            True
        """
        measured = self._model.y_scaling(read_sample(self._outputs, y, missing=True))
        if u is not None or self._inputs.count:
            given = read_sample(self._inputs, () if u is None else u, missing=True)
            drive = self._model.u_scaling(given)
            np.copyto(self._held, drive, where=drive == drive)
        for track in self._tracks.tracks:
            track.update(measured, self._held)

    def forecast(self, steps: int, u: Data = None) -> Array:
        """Run freely from the present state, with the offsets held. The tracker does not change.

        Args:
            steps: The rows to forecast, after the last update.
            u: Their inputs.

        Returns:
            An array (steps, outputs), or (steps,) if the outputs are one vector.

        Example:
            >>> model = pt.Forecaster(order=1, lags=2).fit(np.sin(0.3 * np.arange(200)))
            >>> np.allclose(model.filter().forecast(5), model.forecast(5))
            True
        """
        steps = whole_number("steps", steps, 1, 2**62)
        width = len(self._tracks.tracks) * self._outputs.count + self._inputs.count
        require_memory(4 * steps * width, f"A run of {steps:,} steps", "Forecast fewer.")
        drive = read_inputs(self._inputs, u, steps, "u", "one for each future step")
        require_inputs(self._inputs, drive)
        y = self._model.y_scaling.undo(self._tracks.forecast(self._model.u_scaling(drive)))
        return y[:, 0] if self._flat else y

    @property
    def state(self) -> Array:
        """The estimate of the state before the next row, as `stepper().state` holds it."""
        return self._tracks.state

    @property
    def covariance(self) -> Array:
        """The covariance of `state`. An ensemble's members count as independent."""
        return self._tracks.covariance

    @property
    def offset(self) -> Array:
        """What the tracker adds to each of the model's outputs, at their mean level."""
        offset = self._tracks.median(track.offset for track in self._tracks.tracks)
        return self._model.y_scaling.undo(offset) - self._model.y_scaling.undo(0 * offset)


def tracker(saved: Saved, history: Data, u_history: Data) -> Tracker:
    """See `Forecaster.filter`."""
    model, noises = saved.fitted.model, saved.fitted.require_uncertainty("filter").noise
    record = known_past(saved, history, u_history)
    last = [slice(0, 0), *record.series.records()][-1]
    if not is_even(gaps_of(record, saved.span)):  # a tracker takes usual steps
        last = slice(-1, None)
    rows = prepared(model, record.series, last)
    tracks = filter_before(model, noises, rows)
    for block in row_blocks(len(rows), 8 * rows.y.shape[1] * len(tracks.tracks)):
        tracks.run(rows.y[block], rows.u[block])
    held = rows.u[-1].copy() if len(rows) else np.zeros(rows.u.shape[1])
    return Tracker(model, tracks, saved.outputs, saved.inputs, record.flat, held)


def filter_parts(tracker: Tracker) -> FilterParts:
    return FilterParts(tracker._model, tracker._tracks, tracker._held)


def smoothed(saved: Saved, y: Data, u: Data) -> dict[Key, Array | Pandas]:
    """See `Forecaster.smooth`. A long gap in time starts the filter afresh."""
    noises, parts, results = saved.fitted.require_uncertainty("smooth").noise, split(y), {}
    for key, record in read_new(saved, y, u, None)[0].items():
        gaps = gaps_of(record, saved.span) if record.timed else None
        cleaned, _ = without_suspects(saved, record.series)
        fitted, series, places = through(saved.fitted, cleaned, gaps)
        model, values = fitted.model, np.empty(series.y.shape)
        with naming(key):
            if np.isnan(record.series.y).all():
                raise InputError("y has no measured value. Give some, or use simulate.")
        for stretch in series.records():
            rows = prepared(model, series, stretch)
            smooth, _ = filter_before(model, noises, rows).smooth(rows.y, rows.u)
            values[stretch] = model.y_scaling.undo(smooth)
        values = values[places][record.given]
        results[key] = saved.outputs.wrap(values, stamps_of(parts[key]), record.flat)
    return results


def prepared(model: Scaled, series: Series, rows: slice) -> Series:
    """Standardise some rows, and hold each input over the rows that lack it."""
    scaled = model.standardised(Series.of(series.y[rows], series.u[rows]))
    return Series.of(scaled.y, np.nan_to_num(held(scaled.u)))


def filter_before(model: Scaled, noises: Sequence[NoiseModel], rows: Series) -> Tracks:
    y, u = rows.y[:TRIAL_ROWS], rows.u[:TRIAL_ROWS]
    cells = Tracks.of(model.dynamics, noises, rows).run(y, u)
    return Tracks.of(model.dynamics, suited(noises, cells, y), rows)
