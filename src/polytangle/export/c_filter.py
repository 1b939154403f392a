"""The parts of a tracker that its C source is written from."""

from dataclasses import dataclass

import numpy as np

from polytangle.base import Array, InputError
from polytangle.export.schedule import Schedule
from polytangle.models.disturbed import with_columns
from polytangle.models.dynamics import Scaled
from polytangle.models.tracking import Track, Tracks
from polytangle.program import kalman
from polytangle.program.trace import trace_function

MOST_STATES = 200  # in one covariance; an update keeps two such matrices on the stack


@dataclass(frozen=True, eq=False)
class FilterParts:
    """In C, the states of all the members' filters lie end to end."""

    model: Scaled
    tracks: Tracks
    held: Array  # the last standardised inputs
    constants = kalman

    def __post_init__(self) -> None:
        table = max((track.model.table for track in self.members), key=np.size)
        if len(table) > 1 or table.size > MOST_STATES:
            raise InputError(
                f"The model's filter has {table.size:,} states; "
                f"in C the limit is {MOST_STATES}, in one covariance. Fit fewer lags or outputs."
            )

    @property
    def members(self) -> list[Track]:
        return list(self.tracks.tracks)

    def step(self, member: Track) -> Schedule:
        return Schedule.of(member.model.program)

    def joined(self, field: str) -> Array:
        """One field of every member's belief."""
        return np.concatenate([getattr(t.belief, field).ravel() for t in self.members])

    @property
    def standardise(self) -> Schedule:
        """From a row's outputs and then its inputs to the same in standardised units."""
        model, k = self.model, len(self.model.y_scaling.mean)

        def scaled(x: Array) -> Array:
            return np.concatenate([model.y_scaling(x[:, :k]), model.u_scaling(x[:, k:])], axis=1)

        return Schedule.of(trace_function(scaled, k + model.n_inputs))

    @property
    def estimates(self) -> Schedule:
        """From the joined states to the model's state, and then the offsets in the data's units."""
        return Schedule.of(trace_function(self._estimates, len(self.joined("state"))))

    def _estimates(self, x: Array) -> Array:
        state, offsets = np.zeros((1, self.model.n_state)), []
        for track, columns in zip(self.members, self.tracks.columns, strict=True):
            own, x = x[:, track.model.places], x[:, track.model.n_state :]
            state = with_columns(state, columns, own[:, : len(columns)])
            offsets.append(own[:, track.model.offsets])
        offset, undo = self.tracks.median(offsets), self.model.y_scaling.undo
        return np.concatenate([state, undo(offset) - undo(np.zeros(offset.shape))], axis=1)
