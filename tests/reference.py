"""Plain, slow versions of everything, on one segment's arrays. They share no code with the package."""

import warnings
from fractions import Fraction
from itertools import accumulate, pairwise

import numpy as np
from scipy import optimize, stats
from sklearn import metrics as sk


def gains(y, s, w=None, groups=10, at=None, keep=False):
    """In exact arithmetic, highest score first."""
    weights = [Fraction(1)] * len(y) if w is None else [Fraction(str(each)) for each in w]
    blocks = {}
    for label, score, weight in zip(y, s, weights, strict=True):
        size, positives = blocks.get(score, (0, 0))
        blocks[score] = (size + weight, positives + weight * Fraction(float(label)))
    total = sum(weights)
    if at:
        ends = [Fraction(str(share)) * total for share in at]
        ends = [*(ends if w is not None else (int(end + Fraction(1, 2)) for end in ends)), total]
    elif w is None:
        ends = list(accumulate(len(y) // groups + (i < len(y) % groups) for i in range(groups)))
    else:
        ends = [total * (i + 1) / groups for i in range(groups)]
    scores = sorted(blocks, reverse=True)
    spans = list(pairwise([0, *accumulate(blocks[score][0] for score in scores)]))
    rows = []
    for bucket, (low, high) in enumerate(pairwise([0, *ends]), 1):
        parts = [
            (score, (end - start) * (low <= start < high) if keep else min(end, high) - max(start, low))
            for score, (start, end) in zip(scores, spans, strict=True)
            if end > low and start < high
        ]
        if parts := [(score, size) for score, size in parts if size > 0]:
            size = sum(part for _, part in parts)
            rows.append(
                {
                    "bucket": bucket,
                    "size": size,
                    "positives": sum(part * blocks[score][1] / blocks[score][0] for score, part in parts),
                    "min_score": parts[-1][0],
                    "max_score": parts[0][0],
                    "mean_score": sum(part * Fraction(score) for score, part in parts) / size,
                }
            )
    everything, seen, found = sum(row["positives"] for row in rows), 0, 0
    for row in rows:
        seen, found = seen + row["size"], found + row["positives"]
        row |= {"response_rate": row["positives"] / row["size"], "cum_share": seen / total, "cum_positives": found}
        shares = {"capture": row["positives"], "cum_gain": found}
        shares |= {"lift": row["response_rate"] * total, "cum_lift": found / seen * total}
        row |= {name: value / everything if everything else None for name, value in shares.items()}
    return [{name: value if value is None else float(value) for name, value in row.items()} for row in rows]


def ratio(a, b):
    return a / b if b else None


def ranking(y, s, w):
    ranks = stats.rankdata(s)  # scikit-learn overflows on huge scores
    found = dict.fromkeys(("auc", "gini", "ks", "average_precision"))
    if y.any():
        found["average_precision"] = sk.average_precision_score(y, ranks, sample_weight=w)
    if y.any() and not y.all():
        fpr, tpr, _ = sk.roc_curve(y, ranks, sample_weight=w, drop_intermediate=False)
        auc = sk.roc_auc_score(y, ranks, sample_weight=w)
        found |= {"auc": auc, "gini": 2 * auc - 1, "ks": np.abs(tpr - fpr).max()}
    return found


def probabilities(y, s, w):
    bins = np.digitize(s, np.arange(1, 10) / 10)
    return {
        "log_loss": sk.log_loss(y, s, sample_weight=w, labels=[0, 1]),
        "brier": np.average((y - s) ** 2, weights=w),
        "ece": sum(abs(np.sum((w * (y - s))[bins == i])) for i in range(10)) / w.sum(),
    }


def agreement(y, h, w):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return {
            "accuracy": sk.accuracy_score(y, h, sample_weight=w),
            "balanced_accuracy": sk.balanced_accuracy_score(y, h, sample_weight=w),
            "mcc": sk.matthews_corrcoef(y, h, sample_weight=w) if len(set(y)) > 1 and len(set(h)) > 1 else None,
            "kappa": sk.cohen_kappa_score(y, h, sample_weight=w) if len({*y, *h}) > 1 else None,
        }


def at_threshold(y, h, w):
    tn, fp, fn, tp = sk.confusion_matrix(y, h, sample_weight=w, labels=[0, 1]).ravel()
    return agreement(y, h, w) | {
        "tp": tp,
        "fp": fp,
        "fn": fn,
        "tn": tn,
        "positive_rate": np.average(y, weights=w),
        "precision": ratio(tp, tp + fp),
        "recall": ratio(tp, tp + fn),
        "specificity": ratio(tn, tn + fp),
        "npv": ratio(tn, tn + fn),
        "fpr": ratio(fp, fp + tn),
        "fnr": ratio(fn, fn + tp),
        "f1": ratio(2 * tp, 2 * tp + fp + fn),
    }


def multiclass(y, h, w):
    macro = sk.precision_recall_fscore_support(y, h, sample_weight=w, average="macro", zero_division=0)
    return agreement(y, h, w) | {
        **dict(zip(("macro_precision", "macro_recall", "macro_f1"), macro, strict=False)),
        "weighted_f1": sk.f1_score(y, h, sample_weight=w, average="weighted", zero_division=0),
    }


def _correlation(a, b, w):
    if np.ptp(a) == 0 or np.ptp(b) == 0:
        return None
    cov = np.cov(a - a[0], b - b[0], aweights=w, ddof=0)
    return cov[0, 1] / np.sqrt(cov[0, 0] * cov[1, 1])


def regression(y, p, w):
    e = y - p
    size = np.abs(y) + np.abs(p)
    mse = sk.mean_squared_error(y, p, sample_weight=w)
    order = np.argsort(np.abs(e))
    running = list(accumulate(Fraction(str(each)) for each in w[order]))
    quantiles = {
        name: next(abs(e[i]) for i, seen in zip(order, running, strict=True) if seen >= Fraction(share) * running[-1])
        for name, share in (("median_ae", "0.5"), ("p90_ae", "0.9"), ("p99_ae", "0.99"))
    }
    mid_y, mid_p = (np.array([w[x < each].sum() + w[x == each].sum() / 2 for each in x]) for x in (y, p))
    return quantiles | {
        "mse": mse,
        "rmse": mse**0.5,
        "standard_error": mse**0.5,
        "sse": np.sum(w * e**2),
        "mae": sk.mean_absolute_error(y, p, sample_weight=w),
        "mape": 100 * np.average(np.abs(e[y != 0] / y[y != 0]), weights=w[y != 0]) if y.any() else None,
        "smape": 100 * np.average(2 * np.abs(e) / np.where(size > 0, size, 1), weights=w),
        "wape": ratio(100 * np.sum(w * np.abs(e)), np.sum(w * np.abs(y))),
        "percent_bias": ratio(-100 * np.sum(w * e), np.round(np.sum(w * y), 12)),
        "mean_error": np.average(e, weights=w),
        "max_error": sk.max_error(y, p),
        "r2": sk.r2_score(y - y[0], p - y[0], sample_weight=w) if np.ptp(y) else None,
        "pearson": _correlation(y, p, w),
        "spearman": _correlation(mid_y, mid_p, w),
        "outlier_share": gains(e**2, np.abs(e), w, at=[0.01])[0]["capture"],
    }


def delong(y, w, *scores):
    """From the matrix of all pairs: the AUC, or the first's less the second's, and its variance."""
    signs = [np.sign(s[y == 1][:, None] - s[y == 0][None, :]) / 2 + 0.5 for s in scores]
    pairs = signs[0] if len(signs) == 1 else signs[0] - signs[1]
    sides = [(np.average(pairs, axis=1, weights=w[y == 0]), w[y == 1])]
    sides += [(np.average(pairs, axis=0, weights=w[y == 1]), w[y == 0])]
    value, variance = np.average(sides[0][0], weights=sides[0][1]), 0
    for placements, weights in sides:
        n = weights.sum() ** 2 / np.sum(weights**2)
        variance += np.sum(weights**2 * (placements - value) ** 2) / weights.sum() ** 2 * n / (n - 1)
    return value, variance


def newcombe(auc, y, w):
    """The score interval, by a root finder."""
    m, n = (w[y == side].sum() ** 2 / np.sum(w[y == side] ** 2) for side in (1, 0))

    def excess(t):
        variance = t * (1 - t) * (1 + ((m + n) / 2 - 1) * ((1 - t) / (2 - t) + t / (1 + t))) / (m * n)
        return abs(auc - t) - stats.norm.ppf(0.975) * variance**0.5

    inside = np.clip(auc, 1e-13, 1 - 1e-13)
    return [end if abs(auc - end) < 1e-12 else optimize.brentq(excess, end, inside, xtol=1e-14) for end in (0, 1)]


def psi(old, new, old_w=None, new_w=None):
    weights = np.ones(len(old)) if old_w is None else old_w
    edges = {row["min_score"] for row in gains(np.zeros(len(old)), old, old_w)[:-1]}
    heavy = {score for score in set(old) if weights[old == score].sum() >= weights.sum() / 10 * (1 - 1e-12)}
    edges = sorted(edges | heavy | {np.nextafter(score, np.inf) for score in heavy})
    sizes = (
        np.bincount(np.searchsorted(edges, s, "right"), w, len(edges) + 1) for s, w in ((old, old_w), (new, new_w))
    )
    total = 0
    for before, now in zip(*(each / each.sum() for each in sizes), strict=True):
        if before or now:
            before, now = before or min(0.5 / len(old), 10 * now), now or min(0.5 / len(new), 10 * before)
            total += (now - before) * np.log(now / before)
    return total
