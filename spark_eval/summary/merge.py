"""`merge`: the summary of all the rows of several summaries, without reading any."""

from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from hashlib import blake2b

import numpy as np

from spark_eval.arrays import Array, Records, by_kind, where
from spark_eval.metrics.curve import CURVE
from spark_eval.metrics.state import Part
from spark_eval.metrics.terms import WEIGHT, Aggregate, Extreme, Sum, recentred, spread
from spark_eval.spark.frames import cached, union
from spark_eval.summary.parts import DistributedParts, LocalParts, Parts, dealt
from spark_eval.summary.summary import Summary

_IDENTITY = ("segment", "model", "actual", "predicted")


def merge(summaries: Sequence[Summary], until: ExitStack) -> Summary:
    """They come from one config. The result's plan has the metrics that are made of sums, which stay exact."""
    plan = summaries[0].plan.of_sums()
    if any(each.plan.of_sums() != plan for each in summaries):
        raise ValueError("Only summaries of the same models, slicings and metrics can be merged.")
    keep, add_up = partial(_what_merges, plan.aggregates), partial(_added_up, plan.aggregates)
    sources = [each.parts for each in summaries]
    parts: Parts
    local = [each for each in sources if isinstance(each, LocalParts)]
    if len(local) == len(sources):
        parts = LocalParts(local[0].spark, add_up(_together([keep(each.part) for each in local])))
    else:
        keys = max((each.keys for each in sources if isinstance(each, DistributedParts)), key=len)
        packed = dealt(union(each.packed(keep, keys) for each in sources), keys)
        parts = DistributedParts(cached(packed, until), keys, add_up)
    return Summary(plan, parts, add_up(_together([keep({"sums": each.overall}) for each in summaries]))["sums"])


def _together(parts: Sequence[Part]) -> Part:
    return by_kind(each for part in parts for each in part.items())


def _what_merges(aggregates: Sequence[Aggregate], part: Part) -> Part:
    """The sums and curves, under ids made from the segments' JSON. A run's own ids depend on its columns' types."""
    sums = part["sums"]
    old, first = np.unique(sums["segment"], return_index=True)
    new = np.frombuffer(b"".join(blake2b(json.encode(), digest_size=8).digest() for json in sums["json"][first]), "<i8")
    wanted = {*_IDENTITY, "slicing", "json", "centre_y", "centre_p", *(each.name for each in aggregates)}
    kept = {"sums": {name: values for name, values in sums.items() if name in wanted}}
    kept |= {kind: records for kind, records in part.items() if kind.endswith(f"/{CURVE}")}
    return {kind: each | {"segment": new[np.searchsorted(old, each["segment"])]} for kind, each in kept.items()}


def _added_up(aggregates: Sequence[Aggregate], part: Part) -> Part:
    """One row of sums for each model and segment. Blocks of a curve just stand side by side, and may overlap."""
    sums, places = part["sums"], dict[tuple[object, ...], int]()
    identities = zip(*(sums[name] for name in _IDENTITY if name in sums), strict=True)
    at = np.array([places.setdefault(each, len(places)) for each in identities])
    with np.errstate(all="ignore"):
        sums = sums | _about_the_mean(sums, at, aggregates)
    total = where(sums, np.unique(at, return_index=True)[1])
    for each in aggregates:
        if isinstance(each, Extreme):
            each.combine.at(total[each.name], at, sums[each.name])
        else:
            total[each.name] = np.bincount(at, sums[each.name])
    return {**part, "sums": total}


def _about_the_mean(sums: Records, at: Array, aggregates: Sequence[Aggregate]) -> Records:
    """The moments and their centres, moved to the mean of all the rows that they are about to be added to."""
    weight, moved = sums[WEIGHT.name], {}
    constant, shift = {}, dict.fromkeys("yp", np.zeros(len(at)))
    for column in (each for each in "yp" if f"centre_{each}" in sums):
        deviations, _, lowest, highest = (sums[each.name] for each in spread(column))
        # A constant is never centred, so its moments may have no digit to spare. About itself they are 0.
        constant[f"d{column}"] = same = lowest == highest
        centre = np.where(same, lowest, sums[f"centre_{column}"])
        mean = np.bincount(at, centre * weight + np.where(same, 0, deviations)) / np.bincount(at, weight)
        moved[f"centre_{column}"] = np.nan_to_num(mean)[at]
        shift[column] = np.where(weight > 0, moved[f"centre_{column}"] - centre, 0)

    def own(moment: Sum) -> Array:
        return np.where(np.any([constant[term] for term in moment.terms], axis=0), 0, sums[moment.name])

    for each in aggregates:
        if isinstance(each, Sum) and constant.keys() & each.terms:
            y, p = each.terms.count("dy"), each.terms.count("dp")
            moved[each.name] = recentred(own, y, p, each.power, shift["y"], shift["p"])
    return moved
