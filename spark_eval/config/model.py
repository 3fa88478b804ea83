"""Every config key. The docstrings become the JSON Schema's descriptions."""

from datetime import UTC, datetime
from itertools import chain, count
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator, model_validator

from spark_eval.config.values import (
    Day,
    Flag,
    Keyword,
    Length,
    Listed,
    MetricName,
    OneOrMore,
    Scalar,
    Text,
    WindowLength,
    as_flag,
    rising,
)
from spark_eval.dates import Span, as_day
from spark_eval.metrics import metrics_of
from spark_eval.metrics.declaration import Metric, Task

MAX_CLASSES = 1_000
MAX_GROUPS = 1_000
MAX_PERIODS = 1_000


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, use_attribute_docstrings=True, defer_build=True
    )

    @model_validator(mode="before")
    @classmethod
    def _without_empty_keys(cls, data: Any) -> Any:
        """A known key with nothing after it, such as `gates:` above commented lines, is as good as absent."""
        if not isinstance(data, dict):
            return data
        known = {field.alias or name for name, field in cls.model_fields.items()}
        return {key: value for key, value in data.items() if value is not None or key not in known}


class Source(Section):
    table: Text | None = None
    """A catalog table."""
    path: OneOrMore[Text] | None = None
    """Files or folders."""
    sql: Text | None = None
    """A query. Write a variable as :name."""
    format: Text | None = None
    """A Spark data source; by default from the path's extension, else parquet."""
    options: dict[str, Scalar] = {}
    """Options for Spark's reader. They never reach a log, table or report."""
    where: Text | None = None
    """A SQL filter. Write a variable as :name."""
    derive: dict[Text, Text] = {}
    """New columns, as SQL expressions."""
    decimal: Literal[".", ","] | None = None
    """The decimal mark of a CSV file, where the file does not show it."""


class Unmatched(Section):
    label: Text
    """The label of a prediction row that has no row in the label table."""


class Labels(Source):
    join_on: OneOrMore[Text]
    """The key columns that both tables have."""
    unmatched: Keyword[Literal["skip"]] | Unmatched | None = None
    """What a prediction row without a label row means. Unset, it stops the run."""


Score = Text | Annotated[dict[Text, Text], Field(min_length=2, max_length=MAX_CLASSES)]


class Model(Section):
    score: Score | None = None
    """A column that ranks: a probability, margin, ML vector or array; or a map from class to column."""
    prediction: Text | None = None
    """A column of predicted values or classes."""
    threshold: float | None = None
    """A score at or past it is predicted positive. Default: 0.5 for probabilities."""
    higher_is: Keyword[Literal["positive", "negative"]] | None = None
    """With negative, the lowest scores rank first."""


class Gains(Section):
    groups: Annotated[int, Field(ge=1, le=MAX_GROUPS)] | None = None
    """The number of equal groups. Default: 10."""
    at: (
        Annotated[
            OneOrMore[Annotated[float, Field(gt=0, le=1)]], Field(max_length=MAX_GROUPS - 1), AfterValidator(rising)
        ]
        | None
    ) = None
    """The cumulative shares where groups end."""
    edges: Annotated[OneOrMore[float], Field(max_length=MAX_GROUPS - 1), AfterValidator(rising)] | None = None
    """Fixed score bands, each closed below."""
    ties: Keyword[Literal["share", "keep"]] = "share"
    """Whether rows tied across an edge are shared in proportion, or kept in the first group they reach."""


class Campaign(Section):
    budget: Annotated[float, Field(ge=0)]
    cost: Annotated[float, Field(gt=0)]
    """Of one contact."""
    value: float
    """Of one conversion."""


class Worst(Section):
    rows: Annotated[int, Field(ge=1, le=1_000)] = 20
    id: Listed[Text] = []
    """The columns that identify a row."""


class Maturity(Section):
    after: Length
    """How long after a period's day its labels are final."""
    as_of: Day | None = None
    """Default: today."""


class Against(Section):
    window: WindowLength | None = None
    """The span of this length just before what the gate judges."""
    first: Day | None = Field(None, alias="from")
    last: Day | None = Field(None, alias="to")


class Gate(Section):
    metric: MetricName
    model: Text | None = None
    """Default: every model."""
    segment_by: OneOrMore[Text] | None = None
    """One of the slicings in `segments`. Default: overall."""
    window: WindowLength | None = None
    """One of `windows`, to judge in place of the period."""
    periods: Keyword[Literal["all", "latest"]] = "all"
    """Whose failure stops the job: any period's, or only the last mature one's."""
    min: float | None = None
    max: float | None = None
    significant: Flag = False
    """`min`, `max` and `max_drop` fail only when the whole interval is past them."""
    max_drop: Annotated[float, Field(ge=0)] | None = None
    """The largest move in the bad direction since an earlier stored run."""
    against: Text | Against | None = None
    """The run or the span for `max_drop`. Default: the latest earlier run that passed."""
    no_worse_than: Text | None = None
    """The reference model."""
    margin: Annotated[float, Field(ge=0)] | None = None
    """`no_worse_than` passes only when the whole interval is better than this loss."""
    min_rows: Annotated[int, Field(ge=0)] = 0
    """Smaller segments are skipped."""
    severity: Keyword[Literal["fail", "warn"]] = "fail"

    @property
    def against_run(self) -> str | None:
        return self.against if isinstance(self.against, str) else None

    @property
    def against_span(self) -> bool:
        return self.max_drop is not None and bool(self.window or isinstance(self.against, Against))

    def judged_span(self, period: str) -> Span:
        return Span.ending(period, self.window or "1d")

    def reference_span(self, period: str) -> Span:
        """Where `against_span` holds. Of a fixed span, only the days before those that are judged."""
        against, eve = self.against, self.judged_span(period).eve
        if isinstance(against, str) and as_day(against):
            return self.judged_span(against)
        if isinstance(against, Against) and against.first and against.last:
            return Span(against.first, min(against.last, eve))
        return Span.ending(eve, str(against.window if isinstance(against, Against) else self.window))


class Criterion(NamedTuple):
    """A gate, with what the rest of the config makes of it."""

    gate: Gate
    metric: Metric
    slicing: str  # as `segment_by` names it
    tests: dict[str, int]  # numbers for its rules that take significant evidence, and test several things at once


def _gains(value: Any) -> Any:
    if value is None or isinstance(value, dict):
        return value
    return {} if as_flag(value) else False


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


class Evaluation(Model):
    name: Annotated[Text, Field(max_length=128)] | None = None
    """The job's name in the result tables. Required with `output`."""
    run: Annotated[Text, Field(max_length=128)] = Field(default_factory=_now)
    """A rerun replaces the results with this name and run. Default: the UTC time."""
    task: Keyword[Task]
    label: Text | None = None
    """The column of true values."""
    positive: Text | None = None
    """The positive label; not needed for 0/1 or false/true."""
    classes: Annotated[list[Text], Field(min_length=2, max_length=MAX_CLASSES)] | None = None
    """The classes of a vector or array of scores, in order."""
    models: Annotated[dict[Text, Model], Field(min_length=1)] | None = None
    """Several models by name. The first is the reference."""
    comparisons: Flag = True
    """Whether each model is tested against the first."""
    weight: Text | None = None
    """A column of sampling weights."""
    segments: Listed[OneOrMore[Text]] = []
    """Columns to slice by; a list of columns is their crossing."""
    max_segments: Annotated[int, Field(ge=1)] = 1_000_000
    """In one slicing."""
    metrics: Listed[MetricName] | None = None
    """Default: the task's defaults."""
    curves: Flag | None = None
    """The thresholds and calibration tables. Default: on, unless `metrics` is given."""
    gains: Annotated[Gains | Literal[False] | None, BeforeValidator(_gains, json_schema_input_type=Gains | bool)] = None
    """The lift and gain table. Default: on for binary."""
    campaign: Campaign | None = None
    worst: Worst | None = None
    """The rows with the largest errors, for regression."""
    invalid: Keyword[Literal["fail", "skip"]] = "fail"
    """What an invalid value does: stop the run, or leave its row out."""
    unique: OneOrMore[Text] | None = None
    """Columns whose values no two input rows may share."""
    period: Text | None = None
    """A column of dates. Each day is evaluated and stored as a run of its own."""
    maturity: Maturity | None = None
    """When a period's labels are final. Until then its run is pending."""
    windows: Annotated[Listed[WindowLength], AfterValidator(lambda lengths: list(dict.fromkeys(lengths)))] = []
    """Rolling windows that end on each period, such as 7d, 4w or 3m."""
    gates: list[Gate] = []

    @field_validator("segments")
    @classmethod
    def _each_once(cls, slicings: list[list[str]]) -> list[list[str]]:
        return [list(each) for each in dict.fromkeys(tuple(dict.fromkeys(names)) for names in slicings)]

    @property
    def all_models(self) -> dict[str, Model]:
        """By name, with the settings that they inherit."""
        if self.models is None:
            column = self.score or self.prediction
            return {column if isinstance(column, str) else "model": self}
        inherited = {"threshold": self.threshold, "higher_is": self.higher_is}
        return {
            name: model.model_copy(update=inherited | model.model_dump(include=set(inherited), exclude_none=True))
            for name, model in self.models.items()
        }

    @property
    def columns(self) -> list[str]:
        """Every column that is named."""
        outputs = [model.score or model.prediction for model in self.all_models.values()]
        named = [self.label, self.weight, *(self.worst.id if self.worst else ()), *chain(*self.segments)]
        named += [self.period, *(self.unique or ())]
        named += chain(*(each.values() if isinstance(each, dict) else [each] for each in outputs))
        return [name for name in dict.fromkeys(named) if name]

    @property
    def amounts(self) -> list[str]:
        """A regression's label and predictions."""
        outputs = [self.label, *(model.score or model.prediction for model in self.all_models.values())]
        return [name for name in outputs if isinstance(name, str) and self.task == "regression"]

    @property
    def has_summaries(self) -> bool:
        """Whether stored runs keep any: a period's for windows, and a weighted run's for `compare`."""
        return bool(self.label and (self.period or self.weight))

    @property
    def slicings(self) -> list[str]:
        """As `segment_by` names them."""
        return ["overall", *(",".join(names) for names in self.segments)]

    @property
    def criteria(self) -> list[Criterion]:
        numbers, found = count(), []
        for gate in self.gates:
            slicing = str(self.slicing_of(gate))
            several = slicing != "overall" or (gate.model is None and len(self.all_models) > 1)
            rules = {"min": gate.significant, "max": gate.significant, "no_worse_than": gate.margin is None}
            tested = (rule for rule, tests in rules.items() if several and tests and getattr(gate, rule) is not None)
            tests = {rule: next(numbers) for rule in tested}
            found.append(Criterion(gate, metrics_of(self.task)[gate.metric], slicing, tests))
        return found

    def slicing_of(self, gate: Gate) -> str | None:
        """The `segment_by` of the gate's rows in the result tables; None if there is no such slicing."""
        wanted, labels = ",".join(gate.segment_by or ["overall"]), self.slicings

        def columns(label: str) -> set[str]:
            return {name.strip().lower() for name in label.split(",")}

        return wanted if wanted in labels else next((each for each in labels if columns(each) == columns(wanted)), None)


class Output(Section):
    path: Text | None = None
    """A folder or object-store URL, with one folder per table."""
    catalog_schema: Text | None = Field(None, alias="schema")
    """A catalog schema, with one table per result table."""
    format: Keyword[Literal["parquet", "iceberg", "delta"]] = "parquet"


class Config(Evaluation):
    """A spark-eval job."""

    input: Source
    labels: Labels | None = None
    """Outcomes in a table of their own."""
    baseline: Source | None = None
    """The scores that drift is measured from."""
    output: Output | None = None
    report: Text | None = None
    """A path or object-store URL for the HTML report."""
    spark: dict[str, Scalar] = {}
    """Spark settings. They never reach a log, table or report."""
