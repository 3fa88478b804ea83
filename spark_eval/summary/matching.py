"""Which stored runs can go into a span, and what the span then lacks."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from spark_eval.dates import Span, spell_days
from spark_eval.metrics.declaration import Need
from spark_eval.metrics.sketch import MOST_SEGMENTS, OF_A_SKETCH
from spark_eval.metrics.terms import Extreme, Sum
from spark_eval.summary.definition import Definition
from spark_eval.summary.plan import ModelPlan, Plan

Place = tuple[int, int]  # a model and a slicing, by number
CURVE_TABLES = ""  # stands among the metrics' names for the tables that come from the curve

_OTHERWISE = "Left out, for having no summary under this definition: {}. Backfill to merge them."
_UNSUMMED = "This was not computed on {}. Backfill those days."
_RESCORED = "The score was another on {}, and curves of different scores do not merge. Backfill those days."
_OTHER_REFERENCE = "The reference model was another on {}. Backfill those days."
_TOO_MANY = f"The slicing had over {MOST_SEGMENTS:,} segments on {{}}, so it keeps sums only."


def paired_name(metric: str) -> str:
    return f"difference in {metric}"


class Match(NamedTuple):
    """A stored run, under today's config."""

    places: dict[tuple[str, str], Place]  # by its own names for them; only those that merge
    sums: Sequence[str]
    lacks: dict[Place, dict[str, str]]  # by metric, why; with {} for the days
    segments: Sequence[int]
    scores: dict[int, str]  # by model


class Makeup(NamedTuple):
    """Of one model and slicing in a span."""

    runs: int
    note: str
    lacks: dict[str, str]


def match(today: Definition, stored: Definition, plan: Plan) -> Match:
    namesakes, segments = today.namesakes(stored), dict(zip(stored.slicings, stored.segments, strict=True))
    slicings = {
        label: i for i, label in enumerate(plan.slicings) if stored.slicings.get(label) == today.slicings[label]
    }
    same_reference = namesakes.get(plan.models[0].name) == next(iter(stored.models))
    places, lacks, scores, sums = {}, {}, {}, set(stored.sums)
    for m, model in ((m, model) for m, model in enumerate(plan.models) if model.name in namesakes):
        needs: dict[str, Sequence[Need]] = {each.name: each.needs for each in model.metrics}
        paired = {paired_name(each.name): each.paired.needs for each in model.paired if each.paired}
        unsummed = (name for name, own in (needs | paired).items() if not sums.issuperset(_sums(own)))
        lacking = dict.fromkeys(unsummed, _UNSUMMED) | (
            {} if same_reference else dict.fromkeys(paired, _OTHER_REFERENCE)
        )
        scores[m], unranked = stored.scores[namesakes[model.name]], dict.fromkeys(_ranked(model), _TOO_MANY)
        for label, i in slicings.items():
            places[namesakes[model.name], label] = m, i
            lacks[m, i] = lacking | (unranked if segments[label] > MOST_SEGMENTS else {})
    return Match(
        places, stored.sums, lacks, [segments[label] if label in slicings else 0 for label in plan.slicings], scores
    )


def _ranked(model: ModelPlan) -> list[str]:
    return [
        CURVE_TABLES,
        *(each.name for each in model.metrics if any(need.name in OF_A_SKETCH for need in each.needs)),
    ]


def _sums(needs: Sequence[Need]) -> Iterator[str]:
    return (need.name for need in needs if isinstance(need, Sum | Extreme))


def makeup(span: Span, mature: Sequence[str], matches: Mapping[str, Match], plan: Plan) -> dict[Place, Makeup]:
    merged: dict[Place, set[str]] = defaultdict(set)
    lacks: dict[Place, dict[tuple[str, str], list[str]]] = defaultdict(lambda: defaultdict(list))
    for run in span.among(matches):
        for place, lacking in matches[run].lacks.items():
            merged[place].add(run)
            for each in lacking.items():
                lacks[place][each].append(run)
    found, days = {}, set(span.among(mature))
    for place, runs in merged.items():
        m, latest = place[0], matches[max(runs)]
        if rescored := [run for run in runs if matches[run].scores[m] != latest.scores[m]]:
            lacks[place] |= {(name, _RESCORED): rescored for name in _ranked(plan.models[m])}
        reasons = {name: why.format(spell_days(when)) for (name, why), when in lacks[place].items()}
        found[place] = Makeup(len(runs), _OTHERWISE.format(spell_days(days - runs)) if days - runs else "", reasons)
    return found
