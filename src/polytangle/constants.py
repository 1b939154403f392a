"""The constants that decide which model a fit returns, each with its reason.

Change one only for a gain on the generated tasks of `python -m benchmarks.population`.
Errors are in deviations, and a score is the log of an RMS error, so 0.1 is about 10%.
"""

from typing import NamedTuple

# Validation

FOLDS = 5  # a fold holds out one block of rows in this many
FOLD_ROWS = 3500  # a series is given folds until about this many of its rows have been trained on
MOST_BLOCKS = 4  # in a plant's fold; interleaved blocks cover more of its operating range than one
BLOCK_TIMESCALES = 4  # a shorter block could be interpolated from the rows on either side
LEAST_BLOCK = 25  # rows; the subspace method needs the stretches between blocks to be long
RUN_TIMESCALES = 24  # of a series' validation runs: enough for a chaotic forecast to be lost
RUN_STEPS = 500  # the most for a series, and the least for a plant, where a slow drift must show
LONGER = 4  # times as long as those, from which a run through a plant's whole record tells more
PILOT_LAGS = 6  # of the linear model that tells whether a plant is unstable
UNSTABLE = 1.02  # the size of its pole from which free runs say nothing
VALIDATION_STEPS = 4000  # that judge a candidate; a long record affords up to five times as many
RUN_CELLS = 2**21  # steps times outputs; the runs of very many outputs are cut to about this
GROUPS = 16  # consecutive groups of held-out errors, whose scatter gives a standard error
ROUNDING = 1e-13  # errors below this are all the same
OUTPUT_RANGE = 1e-4  # an output with less than this share of the others' error counts as exact
NOISE_RATIO = 2.0  # records whose estimated noise differs by less are taken to have the same

# Scheduling

WORK = 1.05e7  # counted microseconds of a search of USUAL_ROWS
USUAL_ROWS, MOST_ROWS = 1000, 100_000  # the work grows with the rows, up to the second


class Rung(NamedTuple):
    """The most that one fit may use, and the work of all fits."""

    rows: tuple[float, int, int]  # a share of the rows, and the fewest and the most
    weights: int
    steps: int  # of Gauss-Newton
    effort: float  # of sweeps
    shares: tuple[float, ...]  # of the work, for each round; the very first only scouts
    growth: float  # the work goes as the rows to this power: more rows resolve smaller gains


RUNGS = (
    Rung((1 / 16, 1500, 4000), 350, 18, 0.2, (0.12, 0.38), 0.3),
    Rung((1 / 8, 3000, 8000), 900, 25, 0.4, (0.25,), 0.6),
    Rung((1, 16_000, 16_000), 2100, 20, 1.0, (0.25,), 0.6),
)
PROMOTED = 1 / 3  # of a kind's candidates go on to the next rung
ENTRY = 0.5  # of a kind's work on a rung goes to those; the rest to neighbours of the best
FIRST_ENTRY = 0.9  # the same on the first rung, where the best are not yet known
PARENTS = 3  # the best lineages, whose neighbours are tried
BATCH = 4  # neighbours fitted at once; it is fixed so that the result does not depend on the cores
BASELINE_SHARE = 0.3  # where the settings ask for a form, the baseline mostly fills the summary
STALLED = 0.3  # of a round's work is spent on a plant if the last round gained nothing of use
STALL_ROWS = 16_000  # the last rung sees all of these; on a longer record no round is cut
REACH = 4.0  # the standard errors by which a kind may trail, and still get some work
CLEAN = -5.5  # below this score, larger models go on to gain half as many digits again
AS_GOOD_AS_THE_DATA = -16.0  # a score that leaves nothing for other kinds to gain
BEYOND_DOUBT = -9.0  # a conclusive model with this score stands; others only fit the data's errors
SIZE_CHARGE = 0.005  # added to a score for each factor of e in weights, to break near ties
THIN_CHARGE = 4.0  # and this over the square of the timescales held out, if those are few
WORK_CHARGE = 0.03  # the same, in choosing which trials to spend further work on
SHOCK_ROWS = 2  # held-out rows of a series that make one independent error
SMALL = 40  # weights, below which that further charge fades
THIN_SHARE = 3.0  # over that number: the share of a plant's error that is taken on training rows

# Volterra models. `python -m benchmarks volterra` shows their effect.

VOLTERRA_ROWS = 700  # of the first fits, which are all that most plants pay for
VOLTERRA_GAINS = (1.2, 0.1)  # at first and later, the squared error must fall as this power of size
LEAST_MEMORY = 12  # lags to start from: a pure product may show in no single lag
CORRELATED = 0.5  # lags that are more so than this leave their entanglement undetermined
DUAL_MARGIN = 0.3  # nats; a sparse fit understates the entropy between the lags of a dense kernel
SPARSE_ORDER = 7  # of a sparse Volterra model; amplifiers are seldom given more

# Functions of rows

SEPARATE_OUTPUTS = 32  # up to which each output has its own search; time grows with their number
PRIOR_ORDER = 24  # of the product prior in each variable; 16 left some smooth functions unresolved
PRIOR_WIDTH = 1.5  # of its box, over the data's range; at 1 the errors were a fifth larger
EVIDENCE_ROWS = 500  # the most that tune it, since the cost is cubic in them
MOST_CENTRES = 1000  # of its posterior mean
LOG_RANGE = 2.0  # that a skewed output's logarithm spans; trying 1 and 3.5 too gained under 1%
LOG_EVIDENCE = 3.0  # the log likelihood by which that logarithm must beat the output itself
DISTILLED_ROWS = 150  # that tune the polynomial which stands for its exponential
POSTERIOR_ROWS = 500  # on which error bars are conditioned; a model file holds their features
SMOOTH_ORDER = 6  # of the prior behind the error bars of the other kinds of model

# Decision and checks

FINALISTS = 16  # the best candidates, which are probed and may be combined
NEAR = 1.0  # the score by which a finalist may trail the best
MEMBERS = 3  # of a median; those of 5 to 15 were no more accurate, and two thirds larger
DOUBT = 0.5  # the weight of the disagreement on the probes, beside that of the held-out error
MOST_SLACK = 0.1  # however unsure the scores, a smaller model may not be worse by more
LEAST_DOUBT = 0.05  # that weight where the scores are precise, and so need little help
CANCELLED = 0.3  # the share of its members' doubt that a median is taken to cancel
PROBE_GAIN = 1.5  # of the training input: new records often pass the old range
PROBE_STEPS = 1500  # of each probe
WILD = 4.0  # times the finalists' usual distance from their consensus on the probes
TAME = 0.1  # a distance below this is never wild
TAME_APART = 3.0  # nor below this, if the runs need not agree: in chaos, or among unequal models
DETERMINISTIC = 0.05  # the median one-step error below which a series has an attractor
PREDICTABLE = 0.15  # that below which it may have one, so that a run which comes to rest warns
LONG_RUN = 100_000  # steps that a deterministic model should spend on the attractor
ATTRACTOR_WORTH = 3.0  # the standard errors that are given up for a model which stays on it
JITTERS = ((0.2, 1.0), (0.1, 4.0))  # deviations; the weight, against the errors of clean windows
REFIT_SLACK = 0.2  # the score by which a fit to all rows may be worse than its fold's fit
DETERMINED = 0.3  # fits to all and to inner rows must differ by less than this share of a clamp
INNER = 0.6  # the share of rows, nearest the centre, that the second of those fits sees

# Noise and intervals

NOISE_WORK = 1.5e5  # counted microseconds for 1,000 cells; it grows as their square root
OUTLIERS = 1e-3  # the least prior probability of a bad cell; a Gaussian one is then bad at 4.6 sd
TAILS = (0.0, 0.1, 0.25, 0.5)  # 1 / degrees of freedom; heavy tails let real shocks through
EVIDENCE = 5.0  # the log likelihood that an offset, or noise that grows with the level, must gain
FILTER_MEMORY = 100  # rows of history that are filtered, besides those that set the state
FILTER_GAIN = 0.9  # runs start from the filter if it cuts their first mean square to this share
WEIGHT_DRAWS = 4  # of the weights' errors; each is used with both signs
BOOTSTRAP_RUN = 10  # steps whose errors are resampled together, since they are correlated
STABILITY_STEPS = 1000  # of the run on which a draw of the weights must stay near the model
CALIBRATION_RUNS = 600  # give a width to about 3%; an ensemble's members share them
SPREAD_STARTS, SPREAD_PATHS = 24, 32  # the held-out runs whose spread is found, and paths for each
PRIOR_RUNS = 3  # the independent held-out runs that the noise model's own widths are worth

# Disturbed plants. A model's misfit is coloured too, and whitening it would cost accuracy.

LEAST_DRIFT = 0.01  # the RMS error below which even a slow one is taken to be misfit
DRIFT_CORRELATION = (
    0.2,
    2.5,
)  # of errors some timescales apart: the least, and in deviations
CLOCK = 0.03, 0.4  # the lasting offsets that may be a learned drift; an integrator's is about 1
LEAST_DISTURBANCE = 0.06  # the RMS error below which a faster one is taken to be misfit
SHARED = 1.3  # times the best models' own errors, told from their distance, that it must be
TOO_THIN = 0.1  # with fewer than 10 timescales held out, poor models may agree by chance
COLOUR = 0.3  # the log of the factor by which whitening must shrink the errors
RECOLOURED = 0.15  # the change in that log for which all trials are scored again
WHITE_SHARE = 0.01  # of their variance, added as white noise; from 0.1 on, states learned the drift
MAGNIFIED = 8.0  # squared errors over a good model's own; at 4, linear models outvoted better ones
RESOLVED = 1.5  # and at most this times the root of the timescales held out
ABOVE_DISTURBANCE = 0.3  # the score by which unfiltered errors may exceed those that set the filter
START_SHARE = 1 / 12  # of a run, at least a timescale, that a start from disturbed rows spoils

# Holes and outliers. `python -m benchmarks dirt` shows their effect.

OUTPUT_HOLE = 30  # the most rows with no output that a record runs through
INPUT_HOLE = 10  # the most rows over which an input is bridged
BRIDGE_TIMESCALES = 10  # for which the outputs after a bridged input are not trained on
BRIDGE_SHARE = 0.15  # the most of the rows that may be lost so
ROWS_PER_VARIABLE = 40  # windows with no hole that are enough for a NARX model; so are half of all
BRIDGE_EVIDENCE = 2.0  # the squared errors, over a large one's, that another bridge must save
GROSS = 3.0  # times a large change from row to row, by which a suspect leaves the running median
STUCK_EVIDENCE = 20.0  # minus the log probability of a run of one value, from which it is suspect
FEW_REPEATS = 0.1  # a sensor that repeats more of its values may simply be at rest
LIKE_MOMENTS = 5  # the nearest ones; a suspect is signal if most of them have a like value
BY_CHANCE = 0.05  # the probability below which spikes a season apart are signal
ANSWER = 10.0  # times a large error of an ARX model, from which the outputs answer to an input
OUTLYING = 3.0  # times the 95% quantile of Gaussian errors, from which a model rejects a cell
LEAST_OUTLIER = 0.1  # in deviations; below it lies the misfit of a plant with no noise
MATERIAL = 0.03  # the share of the squared errors that rejected cells need, for another search
MOST_FITS = 3  # the first, one without further outliers, and one with suspects restored
MOST_ROW_FITS = 6  # of a regressor, which has no screen, so that large outliers hide smaller ones
REVIEW_WORK = 6.0  # of smoothing the rows to judge their cells, over that of finding the noise

# Channels. `python -m benchmarks.channels` shows their effect. Evidence is a log likelihood.

CHANNEL_EVIDENCE = 10.0  # by which an angle or a floor at 0 must beat the plain channel
GROWTH_EVIDENCE = 5.0  # the same for a logarithm, which must also show a trend
COUNT_DOUBT = 2.0  # the evidence by which whole, noisy numbers may trail and still be counts
DISPERSION = 0.25  # their least variance over their level; for Poisson counts the pilot finds 0.7
TREND = 0.6  # the rank correlation with time, above which a level is taken to grow or to decay
NOISELESS = 1e-3  # the relative error of the pilot, below which a law is left as it is
NOISY = 0.04  # the relative error below which fading noise does not bring 0 within reach
ORDINARY_STEP = 3.0  # the pilot's error at an angle's cut, in deviations; a switch leaves more
VISITS_TO_ZERO = 3  # separate returns to exactly 0 that show a floor; a start from rest is none
SENTINEL = 6.0  # deviations below 0; a negative value that is nearer is taken to be real
BAD_CELLS = 0.04  # the share of cells that may lie outside a channel's range, as sentinels do

# Sparse laws, as in SINDy. `python -m benchmarks.laws` shows their effect. Costs are -2 log odds.

LAW_ROWS = 25  # the fewest that can tell terms from noise
LAW_VARIABLES = {"auto": 6, "flow": 8}  # outputs and inputs; dense ODEs take on more
LAW_WORK = {"auto": 5e5, "flow": 2e6}  # counted microseconds of a search on USUAL_ROWS
IN_SIGHT = 0.05  # of the changes; where a law is found, all terms together leave less than this
OUT_OF_SIGHT = 0.2  # between the two, "auto" spends a quarter, since the weak form may be at fault
LAW_STRETCH, SEARCHED, FITTED = 250, 3, 40  # rows, and the stretches for each stage
FARTHEST_ZERO = 200  # deviations; a channel that is further from 0 is measured from its mean
CLEAN_LAW = 1e-7  # noise below this needs no filter
HIDDEN_ROWS = 10  # from which a filter finds the derivatives of a second-order law
PER_DEGREE = 1.5  # the cost of each factor of a term, so that of two equal fits the lower wins
FUNCTION_COST = 7.0  # of a function that nobody asked for, since many are tried
SCREEN = 6, 4  # the beam's width, and the most terms: with more, any function would do
LAW_TERMS = 10  # the most of one equation; one with more is no longer sparse
WEAK_FLOOR = 1e-3  # the relative error of the quadrature: no term is chosen to explain less
LAW_FLOOR = 1e-5  # of an output's size: no term is chosen to explain less
FAMILY_MARGIN = 10  # a family whose weak form trails the best by more is fitted only in need
FAMILIES = 3  # of functions, the most that are fitted, since each takes a search of its own
ROUGH_LAW = 0.01  # a first-order law with larger errors gives way to any better second-order one
FEW_TERMS = 4  # in each equation of a law that is plausible enough to end the search
BEAM_WIDTH = 12  # of the search for subsets; a greedy one keeps its early mistakes
TERM_CHANGES = 6  # at each length of segment; each costs the sensitivities to every term
TERM_TRIES = 4  # the proposals that may fail in a row; later ones promise still less
CLEAN_LENGTH = 50  # rows; on clean data, longer segments would only amplify the data's own errors
SEGMENT_GROWTH = 4  # from each length to the next, so that a fit starts near its optimum
LAW_TAIL = 3.0  # beyond this many noise levels, a residual's loss grows only as its logarithm
FEWEST_CELLS = 30  # however correlated the residuals are, they count as this many for each output
LONGEST_HOLE = 8  # rows with no measurement that a record runs through; more split it
SMALLEST_SHARE = 0.01  # of a channel's size: below it, proportional noise stops shrinking
COARSEST = 1e-4  # the noise level that the model's integrator must suit, since new runs are clean
LAST_LENGTH = 25  # rows; what errors clean data have, they add up along a segment
CLEAR_NOISE = 0.3  # the level, in deviations, up to which white residuals rule out better models
DENSE = 4  # an equation is dense with more terms than this, if they are over 2/5 of those offered
PROBE_COST = 5.0  # by chance, about one true law in a hundred has residuals that follow its inputs
NUMERICAL, NUMERICAL_CELLS = 1e-8, 30  # errors below the first count as only this many cells
MAP_TOLERANCE = 1e-5  # in deviations: a map that leaves more error is no exact law
ROUNDED_MAP = 1e-3  # one that leaves less is still the law, of data that were rounded
NOISY_MAP = 0.3  # one that leaves more is not offered
MAP_SLACK = 2.0  # the factor that further lags may gain by averaging a sensor's noise
SMOOTH_TOLERANCE = 1e-12  # for all of these, if the series is smooth
MAP_FLOOR = 1e-10  # no term of a map is chosen to explain less: it would fit rounding
SMOOTH = 3  # the timescale, in rows, from which a map could be a mere extrapolation of a flow

# ODEs of many variables

ODE_STAGES = (1e-1, 1e-3, 1e-6)  # process noise of the fits in turn; each trusts the model more
CLEAN_DEFECT = 1e-6  # defects below this need no filter
WIDE = 8  # an output whose terms span more variables than this, yet do not fit, gets an MPS
FIELD_LIBRARY = 350  # the most terms that an equation is offered in all their combinations
MULTIPLES = 40  # further terms that it is offered in each round, where all would be too many
FIELD_TERMS, DEFECT_ROUNDS = 60, 12  # the most of each; they bound the work of one field

# Validation. A fit is tuned for free runs and has only two noises, so even a right model leaves
# traces. With no tolerance, right models of simulated plants passed on 79% of fresh records.

UNEXPLAINED = 0.007  # a test fails if it explains significantly more of the innovations' variance
COLOURED_NOISE = 0.05  # the same for whiteness, where the tests of inputs vouch for the dynamics

# Fitting the noise

SCORE_TAIL = 0.2  # of the Student-t by which noise models are compared, so that spikes cost little
NOISE_PIECES = 16  # the most stretches in its sample; the filter must settle anew in each
NOISE_ROWS = 60  # of such a stretch besides those that settle, to tell the two noises apart

# Fields. `python -m benchmarks fields` shows their effect.

LEAST_POINTS = 12  # columns, from which they may be taken for a field unasked
FEW_POINTS = 32  # up to which the models of whole rows are cheap enough to compete in any case
ORDERED = 0.8  # the most that their mean square error may then be, over that of shuffled ones
CLEARLY_ORDERED = 0.01  # below this, they are a field even if a dense linear model fits better
SMOOTH_FIELD = 0.5  # the correlation of neighbours from which no sparse law is sought
FREE_EDGE = 0.7  # the log of the mean square that weights of an edge's own must gain
FORCING = 0.1  # the same for gains of each point's own, which tie a model to its grid
FIELD_EXAMPLES = 30_000  # the fewest of a last fit; with noise, each further one still helps
FIELD_FILTER = 4e7  # outputs times a step's operations, up to which a field gets a noise model
STENCIL_TERMS = 600  # the most of one layer, for one species; the work goes as their square
STENCIL_WEIGHTS = 1000  # the most of all layers, for one species; each adds to every step of a run
STENCIL_CELLS = 300_000  # the most rows times points that a fit holds the terms of
