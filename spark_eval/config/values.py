"""The types of config values. YAML hands over text, so `007` keeps its spelling and a number is parsed here."""

import re
from datetime import date
from numbers import Number
from typing import Annotated, Any, TypeVar

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, WithJsonSchema

from spark_eval.dates import LENGTH, as_day
from spark_eval.errors import suggest
from spark_eval.metrics import NAMES

T = TypeVar("T")


def _spelled(value: Any) -> Any:
    if isinstance(value, bool | np.bool_):
        return str(value).lower()
    return str(value) if isinstance(value, Number) else value


def as_flag(value: Any) -> bool:
    """Only true and false: in YAML 1.2, `on` and `no` are text."""
    spelled = _spelled(value)
    if not isinstance(spelled, str) or spelled.lower() not in ("true", "false"):
        raise ValueError(f"expected true or false, not {value!r}")
    return spelled.lower() == "true"


def _lowered(value: Any) -> Any:
    return value.lower() if isinstance(value, str) else value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | Number) else value


def _known_metric(name: str) -> str:
    if name not in NAMES:
        raise ValueError(f"unknown metric {name!r}. {suggest(name, NAMES)}")
    return name


def _length(spelled: str) -> str:
    if not re.fullmatch(LENGTH, spelled):
        raise ValueError(f"expected days, weeks or months, such as 14d, 2w or 1m, not {spelled!r}")
    return spelled


def _not_empty(length: str) -> str:
    if length[0] == "0":
        raise ValueError("a window has at least one day")
    return length


def _day(value: Any) -> str:
    """Of a date and time, its date."""
    spelled = value.isoformat()[:10] if isinstance(value, date) else str(value)
    if not as_day(spelled):
        raise ValueError(f"expected a date such as 2026-12-31, not {spelled!r}")
    return spelled


def rising(values: list[float]) -> list[float]:
    if sorted(set(values)) != values:
        raise ValueError("the values must rise, each given once")
    return values


def _one_or_list(source: Any, handler: Any) -> dict[str, Any]:
    schema = handler(source)
    return {"anyOf": [schema, schema["items"]]}


class _OneOrList:
    __get_pydantic_json_schema__ = staticmethod(_one_or_list)


Scalar = Annotated[str, BeforeValidator(_spelled), WithJsonSchema({"type": ["string", "number", "boolean"]})]
Text = Annotated[Scalar, Field(min_length=1)]
Flag = Annotated[bool, BeforeValidator(as_flag)]
OneOrMore = Annotated[list[T], Field(min_length=1), BeforeValidator(_listed), _OneOrList]
Listed = Annotated[list[T], BeforeValidator(_listed), _OneOrList]
Keyword = Annotated[T, BeforeValidator(_lowered)]
Length = Annotated[Keyword[Scalar], AfterValidator(_length)]
WindowLength = Annotated[Length, AfterValidator(_not_empty)]
Day = Annotated[str, BeforeValidator(_day)]
MetricName = Annotated[
    Keyword[str], BeforeValidator(_spelled), AfterValidator(_known_metric), WithJsonSchema({"enum": NAMES})
]
