"""Regression metrics. The error is the label less the prediction."""

from dataclasses import replace

import numpy as np

from spark_eval.arrays import Array, Records
from spark_eval.metrics.cuts import Cuts, marks
from spark_eval.metrics.declaration import Estimate, Order, Setup, Statistic, by_score, declare
from spark_eval.metrics.intervals import Mean, Z, normal, unseen_error
from spark_eval.metrics.losses import ABSOLUTE, PAIRED_ABSOLUTE, PAIRED_SQUARED, SQUARED
from spark_eval.metrics.ranking import Ranking
from spark_eval.metrics.state import State
from spark_eval.metrics.terms import ROWS, USED, WEIGHT, Extreme, Sum, extremes, moment, recentred, spread

metric = declare("regression")

SIGNED = Mean("y - p")
RELATIVE = Mean("abs((y - p) / y)", among=f"{USED} AND y != 0", loss=True)
SYMMETRIC = Mean("IF(y = p, 0, 2 * abs(y - p) / (abs(y) + abs(p)))", loss=True)
LABELS, MAGNITUDES, LARGEST_ERROR = Sum(("y",)), Sum(("abs(y)",)), Extreme("max", "abs(y - p)")
HALL = "Hall"


@metric(needs=SQUARED.needs, better="lower", interval=HALL, paired=PAIRED_SQUARED, mean=True)
def mse(s: State, setup: Setup) -> Estimate:
    """Mean squared error."""
    return s.once(SQUARED.estimate)


@metric(needs=SQUARED.needs, better="lower", interval=HALL)
def rmse(s: State, setup: Setup) -> Estimate:
    """Root mean squared error, in the label's units."""
    return s.once(SQUARED.estimate).map(np.sqrt, lambda root: root * abs(root))


@metric(needs=ABSOLUTE.needs, better="lower", interval=HALL, paired=PAIRED_ABSOLUTE, mean=True)
def mae(s: State, setup: Setup) -> Estimate:
    """Mean absolute error, in the label's units."""
    return ABSOLUTE.estimate(s)


@metric(needs=RELATIVE.needs, better="lower", interval=HALL, mean=True)
def mape(s: State, setup: Setup) -> Estimate:
    """Mean absolute error in percent of the label. Rows whose label is 0 are left out."""
    zeros = (s[ROWS] - s[RELATIVE.sum(0, 0)]).astype(int)
    notes = [f"{n:,} row{'s' * (n > 1)} with label 0 left out." if n else None for n in zeros.tolist()]
    estimate = replace(RELATIVE.estimate(s).scaled(100), note=np.array(notes, object))
    return estimate.unless(zeros == s[ROWS], "Every label is 0.")


@metric(needs=SYMMETRIC.needs, better="lower", interval=HALL, mean=True)
def smape(s: State, setup: Setup) -> Estimate:
    """Mean absolute error in percent of the mean magnitude of label and prediction, from 0 to 200."""
    return SYMMETRIC.estimate(s).scaled(100).clipped(0, 200)


@metric(needs=[ABSOLUTE.sum(1), MAGNITUDES], better="lower")
def wape(s: State, setup: Setup) -> Estimate:
    """The sum of absolute errors, in percent of the sum of absolute labels."""
    return Estimate(100 * s[ABSOLUTE.sum(1)] / s[MAGNITUDES]).unless(s[MAGNITUDES] == 0, "Every label is 0.")


def _net_error(s: State) -> Array:
    """The sum of errors; 0 where it is less than the rounding of the values that it came from."""
    net = s[SIGNED.sum(1)]
    return np.where(np.abs(net) <= np.minimum(1e-16 * s[MAGNITUDES], 1e-9 * s[ABSOLUTE.sum(1)]), 0, net)


_NET_ERROR = [SIGNED.sum(1), MAGNITUDES, ABSOLUTE.sum(1)]


@metric(needs=[*_NET_ERROR, LABELS], better="zero")
def percent_bias(s: State, setup: Setup) -> Estimate:
    """Over-prediction, in percent of the labels' sum."""
    cancel = np.abs(s[LABELS]) <= 1e-13 * s[MAGNITUDES]
    return Estimate(-100 * _net_error(s) / s[LABELS] + 0.0).unless(cancel, "The labels sum to 0.")


@metric(needs=[*SIGNED.needs, *_NET_ERROR], better="zero", interval="normal", mean=True)
def mean_error(s: State, setup: Setup) -> Estimate:
    """Mean of label less prediction; above 0 when the model predicts too little."""
    return replace(SIGNED.estimate(s), value=_net_error(s) / s[WEIGHT])


@metric(needs=[LARGEST_ERROR], better="lower")
def max_error(s: State, setup: Setup) -> Estimate:
    """The largest absolute error."""
    return Estimate(s[LARGEST_ERROR])


def _central(s: State, y: int, p: int, power: int = 1) -> Array:
    """The sum of weight ** power * (y - mean) ** y * (p - mean) ** p."""
    means = (s[first] / s[WEIGHT] if n else np.zeros(len(s)) for first, n in ((moment(1, 0), y), (moment(0, 1), p)))
    return recentred(s.__getitem__, y, p, power, *means)


def _unless_constant(estimate: Estimate, s: State, columns: str) -> Estimate:
    for column in columns:
        lowest, highest = extremes(column)
        name = "label" if column == "y" else "prediction"
        estimate = estimate.unless(s[lowest] == s[highest], f"The {name} is constant.")
    return estimate


@metric(needs=[SQUARED.sum(1), *spread("y")], better="higher")
def r2(s: State, setup: Setup) -> Estimate:
    """The share of the label's variance that the model explains: 1 - SSE / SST."""
    return _unless_constant(Estimate(1 - s[SQUARED.sum(1)] / _central(s, 2, 0)), s, "y")


@metric(
    needs=[*spread("y"), *spread("p"), moment(1, 1), *(moment(i, j, 2) for i in range(5) for j in range(5 - i))],
    better="higher",
    interval="Fisher",
)
def pearson(s: State, setup: Setup) -> Estimate:
    """Linear correlation of label and prediction, from -1 to 1."""
    y, p = np.sqrt(_central(s, 2, 0)), np.sqrt(_central(s, 0, 2))
    r = np.where(np.isfinite(y * p), np.clip(_central(s, 1, 1) / (y * p), -1, 1), np.nan)
    m40, m31, m22, m13, m04 = (_central(s, 4 - j, j, 2) / (y ** (4 - j) * p**j) for j in range(5))
    variance = np.maximum(m22 * (1 + r * r / 2) - r * (m31 + m13) + r * r / 4 * (m40 + m04), 0)
    size = np.where(s[ROWS] > 3, s[WEIGHT] ** 2 / s[moment(0, 0, 2)], np.nan)
    error = np.sqrt(variance) / (1 - r * r) + 0 * size
    fisher = normal(np.arctanh(r), error, size).map(np.tanh, lambda limit: np.arctanh(np.clip(limit, -1, 1)))
    on_a_line = (1 - r * r <= 1e-12) | (Z * error < 1e-9)
    estimate = replace(fisher, value=r).or_else(normal(r, unseen_error(2, size), size).clipped(-1, 1), on_a_line)
    return _unless_constant(estimate, s, "py")


@metric(needs=[SQUARED.sum(1)], better="lower", listed="on request", total=True)
def sse(s: State, setup: Setup) -> Estimate:
    """Sum of squared errors."""
    return Estimate(s[SQUARED.sum(1)])


@metric(needs=SQUARED.needs, better="lower", interval=HALL, listed="on request")
def standard_error(s: State, setup: Setup) -> Estimate:
    """Standard error of the estimate, sqrt(SSE / N), which equals rmse."""
    return rmse.compute(s, setup)


def _rank_products(ranking: Ranking) -> Records:
    # Mid-ranks, as shares of the weight, have a mean of exactly one half.
    y, p, weight = ranking.placements() - 0.5, ranking.columns["carry"] - 0.5, ranking.columns.get("weight", 1.0)
    products = {"yy": y * y, "yp": y * p, "pp": p * p}
    return {"segment": ranking.segments} | {name: ranking.rows_by_segment(weight * x) for name, x in products.items()}


RANK_PRODUCTS = Statistic("rank products", by_score(binary=False), _rank_products, then="{sign} * y")


@metric(needs=[RANK_PRODUCTS, *extremes("y"), *extremes("p")], better="higher", listed="on request")
def spearman(s: State, setup: Setup) -> Estimate:
    """Correlation of the ranks of label and prediction; ties take their mean rank."""
    sums = s.totals(RANK_PRODUCTS.name)
    return _unless_constant(Estimate(np.clip(sums["yp"] / np.sqrt(sums["yy"]) / np.sqrt(sums["pp"]), -1, 1)), s, "py")


_BY_ERROR = Order("IF({used}, abs(y - {p}), NULL)", "(y - {p}) * (y - {p})", binary=False)
_SHARES, _INLIERS = (0.5, 0.9, 0.99), 0.99


def _at_shares(totals: Array, weighted: bool = False) -> Array:
    return totals[:, None] * np.array(_SHARES)


def _quantiles(ranking: Ranking) -> Records:
    segment, share, block = marks(ranking, ranking.size, _at_shares(ranking.size.total))
    return {"segment": ranking.segments[segment], "share": share, "error": ranking.key[block]}


def _outliers(ranking: Ranking) -> Records:
    size, squares = ranking.size, ranking.positives.own
    past = np.fmin(np.fmax((size.end - ranking.spread(size.total * _INLIERS)) / size.size, 0), 1)
    sums = {"all": squares, "worst": squares * past}
    return {"segment": ranking.segments} | {name: ranking.by_segment(values) for name, values in sums.items()}


QUANTILES = Statistic("quantiles", _BY_ERROR, _quantiles, cuts=(Cuts(_at_shares),))
OUTLIERS = Statistic("outliers", _BY_ERROR, _outliers, cuts=(Cuts(lambda totals, _: totals[:, None] * _INLIERS),))
_QUANTILE = {"needs": [QUANTILES], "better": "lower", "listed": "on request"}


def _quantile(s: State, share: float) -> Estimate:
    found = s.records(QUANTILES.name)
    mine = found["share"] == _SHARES.index(share)
    return Estimate(s.extreme(found["at"][mine], found["error"][mine], np.fmin))


@metric(**_QUANTILE)
def median_ae(s: State, setup: Setup) -> Estimate:
    """The absolute error that half of the rows stay within."""
    return _quantile(s, 0.5)


@metric(**_QUANTILE)
def p90_ae(s: State, setup: Setup) -> Estimate:
    """The absolute error that 90% of the rows stay within."""
    return _quantile(s, 0.9)


@metric(**_QUANTILE)
def p99_ae(s: State, setup: Setup) -> Estimate:
    """The absolute error that 99% of the rows stay within."""
    return _quantile(s, 0.99)


@metric(needs=[OUTLIERS], better="lower", listed="on request")
def outlier_share(s: State, setup: Setup) -> Estimate:
    """The share of the squared error that the worst 1% of the rows cause."""
    squares = s.totals(OUTLIERS.name)
    return Estimate(squares["worst"] / squares["all"]).unless(squares["all"] == 0, "Every error is 0.")
