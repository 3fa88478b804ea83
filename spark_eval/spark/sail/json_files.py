"""JSON files as Spark reads them. Sail would take the types from the first records, and cut later numbers to fit."""

import json
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from spark_eval.spark.sail.text import as_text, in_batches

# A kind of value is `str`, `bool`, a place in these, a list of one kind, a dict of kinds, or None for only nulls.
_MALFORMED = "Malformed records are detected"
_NUMBERS = [pa.int64(), pa.decimal128(38), pa.float64()]  # each holds the ones before


class _Fraction(float):
    """Among text, a number keeps its spelling."""

    def __init__(self, spelled: str) -> None:
        self.spelled = spelled


_DECODER = json.JSONDecoder(parse_float=_Fraction, parse_constant=_Fraction)


def json_schema(paths: Iterable[Path], options: Mapping[str, str]) -> pa.Schema:
    kind: Any = {}
    for path in paths:
        for record in _records(path, options):
            kind = _widened(kind, record)
    return pa.schema(_type(kind))


def json_columns(path: Path, options: Mapping[str, str], schema: pa.Schema) -> Iterator[list[pa.Array]]:
    for records in in_batches(_records(path, options)):
        yield [_array([record.get(field.name) for record in records], field.type) for field in schema]


def _records(path: Path, options: Mapping[str, str]) -> Iterator[dict[str, Any]]:
    with as_text(path, options) as file:
        for content in filter(str.strip, [file.read()] if options.get("multiline", "").lower() == "true" else file):
            try:
                value = _DECODER.decode(content)
            except ValueError:
                value = None
            for record in value if isinstance(value, list) else [value]:
                if not isinstance(record, dict):
                    raise ValueError(f"{_MALFORMED} in {path}.")
                yield record


def _widened(kind: Any, value: Any) -> Any:
    """A kind that holds this value too. Text holds anything."""
    if value is None:
        return kind
    if isinstance(value, dict) and isinstance(kind, dict | None):
        kind = {} if kind is None else kind
        for name, each in value.items():
            kind[name] = _widened(kind.get(name), each)
        return kind
    if isinstance(value, list) and isinstance(kind, list | None):
        kind = kind or [None]
        for each in value:
            kind[0] = _widened(kind[0], each)
        return kind
    if type(value) in (int, _Fraction) and (kind is None or type(kind) is int):
        own = 2 if type(value) is _Fraction or abs(value) >= 10**38 else int(not -(2**63) <= value < 2**63)
        return max(kind or 0, own)
    return bool if type(value) is bool and kind in (None, bool) else str


def _type(kind: Any) -> pa.DataType:
    if isinstance(kind, dict):
        return pa.struct([(name, _type(each)) for name, each in sorted(kind.items()) if each != {}])
    if isinstance(kind, list):
        return pa.list_(_type(kind[0]))
    return _NUMBERS[kind] if type(kind) is int else pa.bool_() if kind is bool else pa.string()


def _array(values: list[Any], kind: pa.DataType) -> pa.Array:
    return pa.array(
        [_fitted(value, kind) for value in values] if kind not in (pa.int64(), pa.bool_()) else values, kind
    )


def _fitted(value: Any, kind: pa.DataType) -> Any:
    if value is None or isinstance(value, str):
        return value
    if pa.types.is_struct(kind):
        return {field.name: _fitted(value.get(field.name), field.type) for field in kind}
    if pa.types.is_list(kind):
        return [_fitted(each, kind.value_type) for each in value]
    if pa.types.is_string(kind):
        return (
            value.spelled
            if isinstance(value, _Fraction)
            else json.dumps(value, separators=(",", ":"), ensure_ascii=False)
        )
    return float(value) if pa.types.is_floating(kind) else value
