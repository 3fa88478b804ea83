"""The quickest ways that we know on one machine, from the same files. The Polars one ignores ties."""

import pandas as pd
import polars as pl
import rapidstats
from sklearn.metrics import roc_auc_score


def _read(path, *columns):
    return pl.scan_parquet(f"{path}/**/*.parquet", hive_partitioning=True).select(columns)


def scikit_learn_auc(path):
    frame = pd.read_parquet(path, columns=["label", "score"])
    return {("overall", "", "auc"): roc_auc_score(frame.label, frame.score)}


def rapidstats_auc(path):
    frame = _read(path, "label", "score").collect()
    return {("overall", "", "auc"): rapidstats.metrics.roc_auc(frame["label"], frame["score"])}


def polars_scorecard(path, slicings):
    """One sort, then running sums within each segment: deciles, AUC, log loss and Brier."""
    ranked = _read(path, "label", "score", *slicings).with_columns(pl.col(pl.String).cast(pl.Categorical))
    ranked = ranked.collect().sort("score", descending=True)
    parts = {("overall", ""): ranked}
    for slicing in slicings:
        by_value = ranked.select("label", "score", slicing).partition_by(slicing, as_dict=True, include_key=False)
        parts |= {(slicing, str(value)): part for (value,), part in by_value.items()}
    y, p, found = pl.col("label"), pl.col("score"), {}
    for segment, part in parts.items():
        positives = part["label"].cast(pl.Int64).cum_sum()
        rows, total = len(part), positives[-1]
        ends = [rows // 10 * k + min(k, rows % 10) for k in range(11)]
        reached = [positives[end - 1] if end else 0 for end in ends]
        values = {str(k): reached[k] - reached[k - 1] for k in range(1, 11)}
        values["auc"] = (positives.sum() - total * (total + 1) // 2) / (total * (rows - total))
        losses = part.select(log_loss=-(1 - y - p).abs().log().mean(), brier=((y - p) ** 2).mean())
        found |= {(*segment, name): value for name, value in (values | losses.row(0, named=True)).items()}
    return found
