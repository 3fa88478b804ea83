"""Mistakes that lie between keys."""

from collections.abc import Iterator

from spark_eval.config.model import Against, Config, Evaluation, Gate, Model, Source
from spark_eval.dates import as_day
from spark_eval.errors import suggest
from spark_eval.metrics import metrics_of
from spark_eval.metrics.declaration import Metric
from spark_eval.metrics.sketch import merges

Location = tuple[str | int, ...]
Problem = tuple[Location, str]


def lacks(config: Evaluation, has_baseline: bool, model: Model, metric: Metric, in_window: bool = False) -> str | None:
    """What this model would need for the metric."""
    if metric.listed == "in windows" and not in_window:
        return "a gate's `window`"
    if metric.given == "baseline":
        return "a `baseline`" if not has_baseline else None if ranks(config, model) else "a `score`"
    if config.label is None and metric.listed != "always":
        return "a `label`"
    if metric.given == "campaign" and config.campaign is None:
        return "a `campaign`"
    return "a `score`, not a predicted class" if metric.given and not ranks(config, model) else None


def ranks(config: Evaluation, model: Model) -> bool:
    return config.task == "regression" or model.score is not None


def problems(config: Evaluation, has_baseline: bool) -> Iterator[Problem]:
    yield from _models(config)
    yield from _options(config, has_baseline)
    yield from _time(config)
    for i, name in enumerate(config.metrics or ()):
        if problem := _unavailable(config, has_baseline, name, config.all_models):
            yield ("metrics", i), problem
    for i, gate in enumerate(config.gates):
        yield from ((("gates", i, *where), problem) for where, problem in _gate(config, has_baseline, gate))
    if isinstance(config, Config):
        yield from _job(config)


def _models(config: Evaluation) -> Iterator[Problem]:
    if config.models and (config.score or config.prediction):
        yield ("models",), "give `models`, or else `score` or `prediction`, not both"
    for name, model in config.all_models.items():
        at: Location = ("models", name) if config.models else ()
        if (model.score is None) == (model.prediction is None):
            yield (*at, "score"), "give exactly one of `score` and `prediction`"
        if isinstance(model.score, dict) and config.task != "multiclass":
            yield (*at, "score"), "a map from class to column is for `task: multiclass`"
        if config.task == "multiclass" and model.higher_is:
            yield (*at, "higher_is"), "is not for `task: multiclass`"
    for model, at in [(config, ()), *((each, ("models", name)) for name, each in (config.models or {}).items())]:
        scored = any(each.score for each in config.all_models.values()) if model is config else model.score
        if model.threshold is not None and not (config.task == "binary" and scored):
            yield (*at, "threshold"), "needs `task: binary` and a `score`"


_TASKS_OF = {
    "positive": ("binary",),
    "classes": ("binary", "multiclass"),
    "curves": ("binary",),
    "gains": ("binary", "regression"),
    "campaign": ("binary", "regression"),
    "worst": ("regression",),
}


def _options(config: Evaluation, has_baseline: bool) -> Iterator[Problem]:
    any_ranks = any(ranks(config, model) for model in config.all_models.values())
    if config.label is None and not has_baseline:
        yield ("label",), "is required, unless a `baseline` is given to measure drift alone"
    if has_baseline and (config.task == "multiclass" or not any_ranks):
        yield ("baseline",), "drift needs a binary `score` or a regression `prediction`"
    for key, tasks in _TASKS_OF.items():
        if not getattr(config, key):
            continue
        if config.task not in tasks:
            yield (key,), f"is not for `task: {config.task}`"
        elif key not in ("positive", "classes") and not (any_ranks and config.label):
            yield (key,), "needs a `label` and a `score`"
    if (
        config.gains
        and sum(each is not None for each in (config.gains.groups, config.gains.at, config.gains.edges)) > 1
    ):
        yield ("gains",), "give only one of `groups`, `at` and `edges`"
    if config.classes and len(set(config.classes)) < len(config.classes):
        yield ("classes",), "a class is listed twice"
    if config.classes and config.task == "binary" and len(config.classes) != 2:
        yield ("classes",), "a binary task has two classes"
    labels = config.slicings
    for label in {label for label in labels if labels.count(label) > 1}:
        yield ("segments",), f"two slicings would be named {label!r}; rename the column with `derive`"


def _time(config: Evaluation) -> Iterator[Problem]:
    if config.period and "run" in config.model_fields_set:
        yield ("run",), "does not go with `period`, which names each run by its day"
    for key in (key for key in ("maturity", "windows") if getattr(config, key)):
        if not config.period:
            yield (key,), "needs a `period`"
        elif not config.label:
            yield (key,), "needs a `label`"


def _gate_in_time(config: Evaluation, gate: Gate) -> Iterator[Problem]:
    against = gate.against if isinstance(gate.against, Against) else None
    for key, given in (("window", gate.window), ("periods", gate.periods != "all"), ("against", against)):
        if given and not config.period:
            yield (key,), "needs a `period`"
    if against and not config.label:
        yield ("against",), "a span needs a `label`"
    if config.period and gate.window and gate.window not in config.windows:
        yield ("window",), f"{gate.window!r} is not in `windows`. {suggest(gate.window, config.windows)}"
    if gate.window and gate.against_run and not as_day(gate.against_run):
        yield ("against",), "beside `window`, give a span, or the day on which the earlier window ends"
    if against and not bool(against.first) == bool(against.last) != bool(against.window):
        yield ("against",), "give `window`, or else `from` and `to`"
    elif against and against.first and against.last and against.first > against.last:
        yield ("against", "from"), "is after `to`"


def _unavailable(
    config: Evaluation, has_baseline: bool, name: str, models: dict[str, Model], in_window: bool = False
) -> str | None:
    known = metrics_of(config.task)
    if name not in known:
        return f"{name!r} is not a {config.task} metric. {suggest(name, known)}"
    for model_name, model in models.items():
        if missing := lacks(config, has_baseline, model, known[name], in_window):
            return f"{name!r} needs {missing}" + (f" (model {model_name!r})" if config.models else "")
    return None


def _gate(config: Evaluation, has_baseline: bool, gate: Gate) -> Iterator[Problem]:
    models = config.all_models
    reference = next(iter(models))
    yield from _gate_in_time(config, gate)
    if gate.model is not None and gate.model not in models:
        yield ("model",), f"unknown model {gate.model!r}. {suggest(gate.model, models)}"
    if config.slicing_of(gate) is None:
        wanted = ",".join(gate.segment_by or ())
        yield ("segment_by",), f"{wanted!r} is not in `segments`. {suggest(wanted, config.slicings)}"
    if all(rule is None for rule in (gate.min, gate.max, gate.max_drop, gate.no_worse_than)):
        yield (), "needs a rule: `min`, `max`, `max_drop` or `no_worse_than`"
    if gate.min is not None and gate.max is not None and gate.min > gate.max:
        yield ("min",), "is above `max`, so the gate could never pass"
    if gate.significant and gate.min is None and gate.max is None and gate.max_drop is None:
        yield ("significant",), "goes with `min`, `max` or `max_drop`"
    for option, rule in (("against", "max_drop"), ("margin", "no_worse_than")):
        if getattr(gate, option) is not None and getattr(gate, rule) is None:
            yield (option,), f"goes with `{rule}`"
    if gate.max_drop is not None and not (config.period or (isinstance(config, Config) and config.output)):
        yield ("max_drop",), "needs stored results: a config with `output`"
    if gate.no_worse_than is not None:
        if len(models) < 2 or not config.comparisons:
            yield ("no_worse_than",), "needs two or more `models`, with `comparisons` on"
        elif gate.no_worse_than != reference:
            yield ("no_worse_than",), f"must name the reference model, which is the first: {reference!r}"
        elif gate.model == reference:
            yield ("model",), "the reference model cannot be compared with itself"

    judged = {name: each for name, each in models.items() if gate.model in (None, name) or name == gate.no_worse_than}
    if problem := _unavailable(config, has_baseline, gate.metric, judged, bool(gate.window)):
        yield ("metric",), problem
        return
    metric = metrics_of(config.task)[gate.metric]
    if (gate.window or gate.against_span) and not merges(metric, config.task):
        yield ("metric",), f"{metric.name!r} needs every row, so a span of days lacks it"
    elif gate.window and gate.no_worse_than is not None and metric.paired and not merges(metric.paired, config.task):
        yield ("no_worse_than",), f"the paired test of {metric.name!r} needs every row, so a window lacks it"
    if gate.significant and not metric.interval:
        yield ("significant",), f"{metric.name!r} has no interval"
    if gate.max_drop is not None and not metric.better:
        yield ("max_drop",), f"{metric.name!r} has no bad direction; use `min` and `max`"
    if gate.no_worse_than is not None and not metric.paired:
        paired = ", ".join(name for name, each in metrics_of(config.task).items() if each.paired)
        yield ("no_worse_than",), f"{metric.name!r} has no paired test; these do: {paired}"
    if metric.overall_only and config.slicing_of(gate) not in ("overall", None):
        yield ("segment_by",), f"{metric.name!r} is overall only"


def _job(config: Config) -> Iterator[Problem]:
    for key in ("input", "labels", "baseline"):
        if source := getattr(config, key):
            yield from (((key,), problem) for problem in _source(source))
    if config.labels and config.label is None:
        yield ("labels",), "needs `label`, to name its column of outcomes"
    if output := config.output:
        if config.name is None:
            yield ("output",), "needs a `name`, so that two jobs never replace each other's results"
        if (output.path is None) == (output.catalog_schema is None):
            yield ("output",), "give exactly one of `path` and `schema`"
        elif output.path and output.format == "iceberg":
            yield ("output", "format"), "Iceberg tables live in a catalog: give `schema`, not `path`"


def _source(source: Source) -> Iterator[str]:
    given = [key for key in ("table", "path", "sql") if getattr(source, key)]
    if len(given) > 1 or not (given or source.format):
        yield "give exactly one of `table`, `path` and `sql`, or else `format` and `options`"
    elif source.format and given and given != ["path"]:
        yield f"`format` does not go with `{given[0]}`"
    elif source.options and source.sql:
        yield "`options` do not go with `sql`"
    for key, value in source.options.items():
        if key.lower() in ("quote", "escape", "comment") and len(value) > 1:
            yield f"the option `{key}` is one character"
