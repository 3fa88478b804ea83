"""Turn plain data into a config, reporting every mistake at once."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from spark_eval.config.model import Config, Evaluation
from spark_eval.config.rules import Location, Problem, problems
from spark_eval.errors import ConfigError, suggest

# Valid stand-ins for wrong values, so that the rules between the other keys can still be checked.
_ITEM_STAND_INS = {"gates": {"metric": "rows", "min": 0}, "metrics": "rows"}
_STAND_INS = {"input": {"table": "t"}, "baseline": {"table": "t"}, "output": {"path": "p"}, "label": "y", "name": "n"}
_STAND_INS |= {"period": "d"}


def validate[E: Evaluation](
    kind: type[E],
    data: Mapping[str, Any],
    *,
    has_baseline: bool = False,
    earlier: Sequence[Problem] = (),
    excused: Collection[Location] = (),
    place: Callable[[Location], str] = lambda where: "",
) -> E:
    """`earlier` are mistakes already found, `excused` are values not known yet, and `place` gives a key's line."""
    found, config, comparable = list(earlier), None, True
    try:
        config = kind.model_validate(data)
    except ValidationError as error:
        wrong = list(_explain(kind, data, error.errors()))
        found += [problem for problem in wrong if problem[0] not in {*dict(earlier), *excused}]
        with suppress(ValidationError):
            config = kind.model_validate(_mended(data, wrong))
        comparable = {where[0] for where, _ in wrong}.isdisjoint(
            {"models", "score", "prediction", "segments", "windows"}
        )
    if config and comparable:
        found += problems(config, config.baseline is not None if isinstance(config, Config) else has_baseline)
    if found or not config:
        lines = (f"{place(where)}{_path(where)}{message}" for where, message in found)
        raise ConfigError("\n".join(dict.fromkeys(lines)) or "A variable in `task` has no value.")
    return config


def _path(where: Location) -> str:
    path = "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in where).removeprefix(".")
    return f"{path}: " if path else ""


def _mended(data: Mapping[str, Any], wrong: list[Problem]) -> dict[str, Any]:
    mended = dict(data)
    for (key, *rest), _ in wrong:
        key = str(key)
        if key in _ITEM_STAND_INS and rest and isinstance(mended.get(key), list):
            mended[key] = [_ITEM_STAND_INS[key] if i == rest[0] else each for i, each in enumerate(mended[key])]
        elif key in _STAND_INS and key in data:
            mended[key] = _STAND_INS[key]
        else:
            mended.pop(key, None)
    return mended


def _explain(kind: type[BaseModel], data: Any, errors: list[ErrorDetails]) -> Iterator[Problem]:
    located = [(_locate(data, error), error) for error in errors]
    seen = set()
    for where, error in located:
        # A union reports each of its branches. The one that got furthest is the one that was meant.
        if where in seen or any(other[: len(where)] == where != other for other, _ in located):
            continue
        seen.add(where)
        if error["type"] == "extra_forbidden" and ":" in str(where[-1]):
            yield where[:-1], f"put a space after the colon of `{str(where[-1]).partition(':')[0]}:`"
        elif error["type"] == "extra_forbidden":
            yield where, f"unknown key. {_meant(kind, where)}"
        elif error["type"] == "missing":
            yield where, "is required"
        elif error["type"] == "literal_error":
            choices = error["ctx"]["expected"].split("'")[1::2]
            yield where, f"{error['input']!r} is not valid here. {suggest(str(error['input']), choices)}"
        elif error["type"] in ("model_type", "dict_type"):
            keys = ", ".join(_keys(kind, where))
            yield where, "expected a mapping" + (f", with keys from: {keys}" if keys else "")
        elif error["type"] in ("float_parsing", "int_parsing"):
            wanted = "a number such as 0.5" if error["type"] == "float_parsing" else "a whole number"
            yield where, f"expected {wanted}, not {error['input']!r}"
        else:
            yield where, error["msg"].removeprefix("Value error, ").removeprefix("Input ")


def _locate(data: Any, error: ErrorDetails) -> Location:
    """The error's place in the data, without the names that pydantic gives to branches of a union."""
    where = []
    for part in error["loc"]:
        if (isinstance(data, Mapping) and part in data) or (isinstance(data, list | tuple) and isinstance(part, int)):
            where.append(part)
            data = data[part]  # type: ignore[index]
    return (*where, error["loc"][-1]) if error["type"] == "missing" else tuple(where)


def _fields(annotation: Any) -> dict[str, Any]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {field.alias or name: field.annotation for name, field in annotation.model_fields.items()}
    return next(filter(None, map(_fields, get_args(annotation))), {})


def _keys(section: Any, where: Location) -> list[str]:
    for i, part in enumerate(where):
        if isinstance(part, str) and where[i - 1 : i] != ("models",):
            section = _fields(section).get(part)
    return list(_fields(section))


def _places(section: Any, key: str, path: str = "") -> Iterator[str]:
    for name, inner in _fields(section).items():
        if name == key:
            yield f"under `{path}`" if path else "at the top level"
        yield from _places(inner, key, f"{path}.{name}".lstrip("."))


def _meant(kind: type[BaseModel], where: Location) -> str:
    """Where an unknown key belongs, or else the nearest keys."""
    key, here = str(where[-1]).lower(), _keys(kind, where[:-1])
    # A model has only keys that the top level has too.
    places = sorted(
        (place for place in _places(kind, key) if place != "under `models`"), key=lambda place: place[0] != "a"
    )
    elsewhere = f"It belongs {' or '.join(places[:3])}." if places and key not in here else ""
    nearest = get_close_matches(key, here, 3, 0.8 if elsewhere else 0.6)
    if not (nearest or elsewhere):
        if key in Config.model_fields:
            return "It is for a config file, not for `evaluate`."
        nearest = [each for each in here if each in key or key in each][:3] or get_close_matches(key, here, 3, 0.45)
    guess = f"Did you mean {' or '.join(map(repr, nearest))}?" if nearest else ""
    return f"{elsewhere} {guess}".strip() or "docs/config.md lists the keys."
