"""One projection from the user's table to the engine's rows."""

from collections.abc import Collection, Iterable, Mapping

from spark_eval.config import Evaluation
from spark_eval.engine.platform import text
from spark_eval.engine.rows import Rows
from spark_eval.engine.segments import Slicings, json_object
from spark_eval.engine.tally import checksum
from spark_eval.engine.terms import Status
from spark_eval.prepare.columns import Column, Columns, Fault, Table, Value, segment_key, spelling
from spark_eval.prepare.tasks import NOTHING, READERS

_RANKED = ("p", "probabilities", "true_class")  # what the rank pass reads of a model, besides the status they imply


class Prepared:
    """A table as `rows`, with what it takes to explain a bad row to the user.

    A baseline, which is `of` an input, has no label, and may lack the weight and segment columns.
    """

    def __init__(
        self,
        table: Table,
        config: Evaluation,
        slicings: Slicings,
        text_keys: Collection[str],
        of: Table | None = None,
    ) -> None:
        is_baseline = of is not None
        columns = self.columns = Columns(table, "the baseline" if is_baseline else "the input")
        if is_baseline:
            weight_name = config.weight if config.weight and columns.find(config.weight) else None
            scored = {
                name: model for name, model in config.all_models.items() if model.score or config.task != "binary"
            }
            config = config.model_copy(update={"label": None, "weight": weight_name, "worst": None, "models": scored})
        self.config = config
        self.reader = READERS[config.task](config, columns)

        selected = {}
        for key, name in zip(slicings.all_keys, slicings.columns, strict=True):
            if column := columns.find(name) if is_baseline else columns.get(name, "segments"):
                selected[key] = segment_key(column, name in text_keys)
                if of and (theirs := Columns(of).find(name)):
                    selected[key] = _as_in_input(
                        selected[key], table.padded(column.name), theirs, of.padded(theirs.name)
                    )
        self.keys = list(selected)
        if config.worst:
            ids = [spelling(columns.get(name, "worst.id")) for name in config.worst.id]
            several = json_object(config.worst.id, ids) if ids else "NULL"
            selected["id"] = f"CAST({ids[0] if len(ids) == 1 else several} AS STRING)"

        weight = self._weight()
        label, label_columns = self.reader.label()
        selected |= label_columns | {"w": weight.sql}
        self.outputs = {name: self.reader.output(model) for name, model in config.all_models.items()}
        self.faults = list(dict.fromkeys([*label.faults, *weight.faults]))
        common = _any(self.faults)
        for m, output in enumerate(self.outputs.values()):
            self.faults += [fault for fault in output.present.faults if fault not in self.faults]
            status = columns.let(
                f"CASE WHEN {common} OR {_any(output.present.faults)} THEN {Status.INVALID} "
                + (f"WHEN {label.sql} IS NULL THEN {Status.MISSING_LABEL} " if config.label else "")
                + f"WHEN {output.present.sql} IS NULL OR {weight.sql} IS NULL THEN {Status.MISSING_PREDICTION} "
                + f"ELSE {Status.USED} END"
            )
            own = {"p": output.present.sql, "h": NOTHING.sql, "status": status} | output.columns
            own["p"] = f"IF({status} <= {Status.MISSING_LABEL} AND {weight.sql} IS NOT NULL, {own['p']}, NULL)"
            selected |= {f"{name}{m}": sql for name, sql in own.items()}

        self.source = columns.frame()
        if config.weight:
            self.source = self.source.where(f"NOT {weight.sql} <=> 0")
        frame = self.source.selectExpr(*(f"{sql} AS {name}" for name, sql in selected.items()))
        ranked = [f"{name}{m}" for m in range(len(self.outputs)) for name in own if name in _RANKED]
        hashed = [*self.keys, *["y"] * bool(config.label), *["w"] * bool(config.weight), *ranked]
        frame = frame.selectExpr("*", f"{checksum(hashed)} AS checksum")
        self.rows = Rows(frame, len(self.outputs), tuple(own), config.weight is not None, self.reader.class_type)

    def _weight(self) -> Value:
        if self.config.weight is None:
            return Value("1D")
        column = self.columns.get(self.config.weight, "weight")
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


def unlike_keys(table: Table, baseline: Table | None, slicings: Slicings) -> list[str]:
    """Segment columns whose types differ between the tables. These are matched as text."""
    if baseline is None:
        return []
    first, second = Columns(table), Columns(baseline)
    pairs = ((name, first.find(name), second.find(name)) for name in slicings.columns)
    return [name for name, one, other in pairs if one and other and one.type != other.type]
