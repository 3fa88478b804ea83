"""One projection from the user's table to rows."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from pyspark.sql import DataFrame

from spark_eval.metrics.terms import Status
from spark_eval.rows.indexed import with_indexed_classes
from spark_eval.rows.roles import Roles
from spark_eval.rows.schema import Rows
from spark_eval.rows.segments import Slicings, in_capitals, json_object
from spark_eval.rows.tasks import NOTHING, READERS
from spark_eval.sources.columns import Column, Columns, Fault, Table, Value, segment_key, spelling
from spark_eval.spark.sql import text

_RANKED = ("p", "true_class")  # with any probabilities, what the rank pass reads of a model


def prepare(table: Table, baseline: Table | None, roles: Roles) -> tuple[Prepared, Prepared | None]:
    roles, remarks = with_indexed_classes(roles, table)
    text_keys = _unlike_keys(table, baseline, Slicings(roles.segments, table.frame.sparkSession)) if baseline else None
    prepared = Prepared(table, roles, text_keys)
    prepared.remarks |= remarks
    return prepared, Prepared(baseline, roles, text_keys, of=table) if baseline else None


class Prepared:
    """A table as `rows`, with what it takes to explain a bad row to the user.

    A baseline, which is `of` an input, has no label, and may lack the weight and segment columns. `text_keys`
    are given for both, if there are two.
    """

    def __init__(
        self, table: Table, roles: Roles, text_keys: Collection[str] | None = None, of: Table | None = None
    ) -> None:
        is_baseline = of is not None
        columns = self.columns = Columns(table, "the baseline" if is_baseline else "the input")
        if is_baseline:
            weight_name = roles.weight if roles.weight and columns.find(roles.weight) else None
            scored = {name: model for name, model in roles.models.items() if model.score or roles.task != "binary"}
            roles = replace(roles, label=None, weight=weight_name, ids=None, models=scored, period=None)
        self.roles = roles
        self.reader = READERS[roles.task](roles, columns)
        slicings = self.slicings = Slicings(roles.segments, table.frame.sparkSession, by_day=bool(roles.period))

        selected = {}
        for name, key in slicings.key_of.items():
            if column := columns.find(name) if is_baseline else columns.get(name, "segments"):
                selected[key] = segment_key(columns.key(column), name in (text_keys or ()))
                if of and (theirs := Columns(of).find(name)):
                    selected[key] = _as_in_input(
                        selected[key], table.padded(column.name), theirs, of.padded(theirs.name)
                    )
        self.keys = list(selected)
        if roles.ids is not None:
            ids = [spelling(columns.key(columns.get(name, "worst.id"))) for name in roles.ids]
            several = in_capitals(json_object(roles.ids, ids)) if ids else "NULL"
            selected["id"] = f"CAST({ids[0] if len(ids) == 1 else several} AS STRING)"

        weight = self._weight()
        label, label_columns = self.reader.label()
        selected |= label_columns | {"w": weight.sql}
        pending = None
        if roles.period:  # the label of a pending row is not read, whatever it holds
            day = roles.period.day(columns)
            selected["day"], pending = day.sql, roles.period.is_pending(day.sql)
            selected |= {name: f"IF({pending}, NULL, {sql})" for name, sql in label_columns.items()}
            label = Value(label.sql, (*day.faults, *label.faults))
        self.outputs = {name: self.reader.output(model) for name, model in roles.models.items()}
        self.faults = list(dict.fromkeys(self._counting([*label.faults, *weight.faults], pending)))
        common = _any(self.faults)
        for m, output in enumerate(self.outputs.values()):
            faults = self._counting(output.present.faults, pending)
            self.faults += [fault for fault in faults if fault not in self.faults]
            absent = f"{output.present.sql} IS NULL OR {weight.sql} IS NULL"
            status = columns.let(
                f"CASE WHEN {common} OR {_any(faults)} THEN {Status.INVALID} "
                + (
                    f"WHEN {pending} THEN IF({absent}, {Status.MISSING_PREDICTION}, {Status.MISSING_LABEL}) "
                    if pending
                    else ""
                )
                + (f"WHEN {label.sql} IS NULL THEN {Status.MISSING_LABEL} " if roles.label else "")
                + f"WHEN {absent} THEN {Status.MISSING_PREDICTION} "
                + f"ELSE {Status.USED} END"
            )
            own = {"p": output.present.sql, "h": NOTHING.sql, "status": status} | output.columns
            own["p"] = f"IF({status} <= {Status.MISSING_LABEL} AND {weight.sql} IS NOT NULL, {own['p']}, NULL)"
            selected |= {f"{name}{m}": sql for name, sql in own.items()}

        self.source = columns.frame()
        if roles.weight:
            self.source = self.source.where(f"NOT {weight.sql} <=> 0")
        frame = self.source.selectExpr(*(f"{sql} AS {name}" for name, sql in selected.items()))
        ranked = [f"{name}{m}" for m in range(len(self.outputs)) for name in own if name in _RANKED]
        ranked += (
            f"get(probabilities{m}, {i})" for m, each in enumerate(self.outputs.values()) for i in range(each.classes)
        )
        hashed = [
            *self.keys * (text_keys is not None),
            *["y"] * bool(roles.label),
            *["w"] * bool(roles.weight),
            *ranked,
        ]
        # With 28 bits, sums over 30 billion equal rows fit a long.
        frame = frame.selectExpr("*", f"shiftright(hash({', '.join(hashed)}), 4) AS checksum")
        self.rows = Rows(frame, len(self.outputs), tuple(own), bool(roles.weight), table.costly, self.reader.class_type)
        self.remarks = dict.fromkeys(self.outputs, self.reader.remark)  # on how each model's output was read

    def beside(self, rows: DataFrame, baseline: Prepared, days: Sequence[str]) -> DataFrame:
        """This table's rows and, for each day, a baseline's keys, weight, checksum and scores."""
        models = list(self.outputs)
        scores = [f"p{m} AS p{models.index(name)}" for m, name in enumerate(baseline.outputs)]
        old = baseline.rows.frame.selectExpr(*baseline.keys, "w", "checksum", *scores, "true AS in_baseline")
        if self.slicings.by_day:
            old = old.selectExpr("*", f"explode(CAST(array({', '.join(map(text, days))}) AS ARRAY<DATE>)) AS day")
        return rows.selectExpr("*", "false AS in_baseline").unionByName(old, allowMissingColumns=True)

    def _counting(self, faults: Iterable[Fault], pending: str | None) -> list[Fault]:
        """The label's count only where it is final."""
        return [
            fault._replace(condition=f"({fault.condition}) AND NOT {pending}")
            if pending and fault.column == self.reader.label_column
            else fault
            for fault in faults
        ]

    def _weight(self) -> Value:
        if self.roles.weight is None:
            return Value("1D")
        column = self.columns.get(self.roles.weight, "weight")
        weight = self.columns.number(column, "weight")
        return Value(weight.sql, (*weight.faults, Fault(f"{weight.sql} < 0", column, "a negative weight")))


def _as_in_input(key: str, padded: Mapping[int, str], own: Column, spellings: Mapping[int, str]) -> str:
    """A baseline's key as the input spells it, where folders such as `month=01` pad the numbers of either."""
    if spellings:
        pairs = ", ".join(f"{value}L, {text(spelled)}" for value, spelled in spellings.items())
        return f"coalesce(try_element_at(map({pairs}), try_cast({key} AS BIGINT)), CAST({key} AS STRING))"
    return f"CAST(CAST({key} AS BIGINT) AS STRING)" if padded and own.is_number else key


def _any(faults: Iterable[Fault]) -> str:
    conditions = [f"WHEN {fault.condition} THEN true" for fault in faults]
    return f"CASE {' '.join(conditions)} ELSE false END" if conditions else "false"


def _unlike_keys(table: Table, baseline: Table, slicings: Slicings) -> list[str]:
    """Segment columns whose types differ between the tables. These are matched as text."""
    first, second = Columns(table), Columns(baseline)
    pairs = ((name, first.find(name), second.find(name)) for name in slicings.columns)
    return [name for name, one, other in pairs if one and other and one.type != other.type]
