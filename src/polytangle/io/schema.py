"""The kinds of object in a model file, and their fields. docs/model-file.md says what each means.

The words on the left are the format. Classes and attributes can be renamed without changing it.
"""

from typing import NamedTuple

from polytangle.data.clock import Clock
from polytangle.data.records import Channels
from polytangle.data.series import Scaling, Series
from polytangle.data.transforms import Angle, Category, Encoded, Encoding, Log, Positive, Real
from polytangle.entropy.marginals import Marginals
from polytangle.models.dynamics import Delayed, Ensemble, Scaled
from polytangle.models.field import Field, Layer, Stencil
from polytangle.models.filtering import Filtered
from polytangle.models.fitted import Fitted
from polytangle.models.intervals import Calibration
from polytangle.models.narx import Narx, Window
from polytangle.models.neural import Neural, NeuralFitted, NeuralSettings
from polytangle.models.noise import NoiseModel
from polytangle.models.ode import Ode
from polytangle.models.outliers import Outliers
from polytangle.models.posterior import Posterior
from polytangle.models.saved import Saved, SavedRegressor
from polytangle.models.settings import Settings
from polytangle.models.starting import Estimated, Measured
from polytangle.models.state_space import Recurrent, StateSpace
from polytangle.models.summary import Choice, Summary
from polytangle.models.support import Support
from polytangle.models.uncertainty import Uncertainty
from polytangle.networks.bounded import AffineMap, Bounded, Linear, MedianEnsemble, Stack
from polytangle.networks.formulas import WithFeatures
from polytangle.networks.graded import Graded
from polytangle.networks.kernel import ProductKernel
from polytangle.networks.mera import Mera
from polytangle.networks.ring import Ring
from polytangle.networks.sites import Sites
from polytangle.networks.sparse import Shifted, Sparse
from polytangle.networks.symmetric import Powers, Terms
from polytangle.networks.tied import Shared, Tied
from polytangle.networks.tree import Tree


class Kind(NamedTuple):
    cls: type
    attributes: dict[str, str]  # by the name of their field in the file


def _kind(cls: type, fields: str, **renamed: str) -> Kind:
    """List the fields that are named as their attributes are, and then any others."""
    return Kind(cls, {name: name for name in fields.split()} | renamed)


_FIT = "model summary support marginals calibration uncertainty outliers"
_SETTINGS = "network representation order lags bond_dim warmup horizon n_jobs random_state"
_SETTINGS += " channels"

KINDS = {
    "model": _kind(
        Saved,
        "settings outputs inputs clock times uneven",
        fit="fitted",
        history="ending",
        time_step="span",
    ),
    "regressor": _kind(SavedRegressor, "model posteriors"),
    "posterior": _kind(Posterior, "input_map kernel precision scale"),
    "settings": _kind(
        Settings,
        f"{_SETTINGS} dynamics input_lags effort device features terms noise grid "
        "states integrator feedthrough dead_time stable",
    ),
    "neural_settings": _kind(
        NeuralSettings, f"{_SETTINGS} cell hidden_size updates batch_size learning_rate"
    ),
    "channels": _kind(Channels, "letter count labels flat long library resolution categories"),
    "series": _kind(Series, "y u age"),
    "clock": _kind(Clock, "last step zone name day weekdays holidays", stamps="kind"),
    "fit": _kind(Fitted, _FIT),
    "neural_fit": _kind(NeuralFitted, _FIT),
    "summary": _kind(
        Summary,
        "choice n_weights outputs inputs horizon one_step free_run compressed channels "
        "choices outliers",
        rows="windows",
        contenders="compared",
    ),
    "choice": _kind(
        Choice,
        "dynamics network order representation lags input_lags bond_dim ridge states members notes",
    ),
    "outliers": _kind(Outliers, "rows channels values expected times records"),
    "support": _kind(Support, "range smallest window statistics"),
    "marginals": _kind(Marginals, "diagonal off_diagonal"),
    "calibration": _kind(Calibration, "steps widths runs sizes"),
    "uncertainty": _kind(Uncertainty, "noise run_noise memory filtered weight_errors"),
    "noise": _kind(NoiseModel, "measurement process slopes offset outliers tail"),
    # Dynamics
    "scaled": _kind(Scaled, "dynamics y_scaling u_scaling"),
    "scaling": _kind(Scaling, "mean deviation"),
    "encoded": _kind(Encoded, "mean deviation encoding scaling"),
    "encoding": _kind(Encoding, "transforms"),
    "real": _kind(Real, ""),
    "positive": _kind(Positive, ""),
    "log": _kind(Log, ""),
    "angle": _kind(Angle, "period low"),
    "category": _kind(Category, "labels"),
    "narx": _kind(Narx, "window function bounds n_inputs"),
    "window": _kind(Window, "lags input_lags columns summed"),
    "state_space": _kind(StateSpace, "weights rate network first reach summed direct"),
    "rnn": _kind(Recurrent, "weights network reach"),
    "ode": _kind(Ode, "field origin bounds n_outputs tableau substeps timed implicit interpolated"),
    "measured_start": _kind(Measured, "warmup", step="stepper"),
    "estimated_start": _kind(Estimated, "warmup mean root noise", step="stepper"),
    "filtered_start": _kind(
        Filtered, "warmup origin noise process_noise fewest_rows", step="stepper"
    ),
    "ensemble": _kind(Ensemble, "members"),
    "dead_time": _kind(Delayed, "dynamics delays"),
    "neural": _kind(Neural, "settings n_outputs n_inputs warmup weights"),
    # Functions
    "linear": _kind(Linear, "weights"),
    "terms": _kind(Terms, "exponents weights basis"),
    "powers": _kind(Powers, "centres order normalised weights"),
    "sparse": _kind(Sparse, "exponents counts weights patched patches std_errors", bounds="box"),
    "features": _kind(WithFeatures, "network formulas zero unit weights"),
    "shifted": _kind(Shifted, "network origin result_origin"),
    "bounded": _kind(Bounded, "linear input_map network gain limit"),
    "affine_map": _kind(AffineMap, "centre matrix limit"),
    "median": _kind(MedianEnsemble, "functions columns"),
    "stack": _kind(Stack, "functions"),
    "field": _kind(Field, "stencil n_lags y_scaling u_scaling layers"),
    "stencil": _kind(Stencil, "shape edges radius span"),
    "layer": _kind(Layer, "polynomials forcing"),
    "product": _kind(ProductKernel, "variances centres weights noise"),
    "sites": _kind(Sites, "representation n_variables order"),
    "tree": _kind(Tree, "sites children weights"),
    "graded": _kind(Graded, "sites charges weights"),
    "ring": _kind(Ring, "sites weights"),
    "shared": _kind(Shared, "sites weights"),
    "tied": _kind(Tied, "sites weights"),
    "mera": _kind(Mera, "sites weights"),
}
