"""Read a YAML config: its lines, its variables, and which of its values are secret."""

import json
import os
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from spark_eval.config.model import Config
from spark_eval.config.rules import Location, Problem
from spark_eval.config.secrets import HIDDEN, Secrets, mask_credentials, secret_parameters
from spark_eval.config.sql_text import sql_parameters
from spark_eval.config.validation import validate
from spark_eval.errors import ConfigError

MAX_BYTES = 1_000_000
_MAX_VALUES = 200_000  # aliases can make a small file huge
_SOURCES = ("input", "labels", "baseline")
_VARIABLE = re.compile(r"\$\{([^}]*)\}")


@dataclass(frozen=True)
class LoadedConfig:
    config: Config
    variables: dict[str, str]
    secrets: Secrets = field(repr=False)
    public: str  # JSON, safe to store
    unused: list[str]  # variables that were given, and that nothing names


# Whether a variable may be unset, given its name and the top-level key that it is under.
Lenient = Callable[[str, str | int], bool]


def outside_storage(name: str, key: str | int) -> bool:
    """Stored results can be found without the variables that only reading needs."""
    return key not in ("name", "output", "spark")


def load_config(
    path: str | Path, variables: Mapping[str, str] | None = None, lenient: Lenient | None = None
) -> LoadedConfig:
    reader = _Reader(dict(variables or {}), lenient or (lambda name, key: False))
    root = _parse(Path(path))
    if not isinstance(root, MappingNode):
        raise ConfigError(f"{path}: a config is a mapping with keys such as `input`, `task` and `label`.")
    data, shown = reader.read(root, ())
    reader.secrets.spare(json.dumps(shown, ensure_ascii=False))
    given = {name: reader.shown_variable(name) for name in reader.variables}
    public = json.dumps(shown | ({"variables": given} if given else {}), ensure_ascii=False)

    def place(where: Location) -> str:
        line = next((reader.lines[where[:n]] for n in range(len(where), 0, -1) if where[:n] in reader.lines), None)
        return f"{path}, line {line}: " if line else f"{path}: "

    try:
        config = validate(Config, data, earlier=reader.problems, excused=reader.unknown, place=place)
    except ConfigError as error:
        raise ConfigError(reader.secrets.hide(str(error))) from None
    unused = [name for name in reader.variables if name not in reader.used]
    return LoadedConfig(config, reader.variables, reader.secrets, public, unused)


def _parse(path: Path) -> Node | None:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if len(content) > MAX_BYTES:
            raise ConfigError(f"{path} is larger than the limit of 1 MB for a config.")
        return YAML(typ="safe", pure=True).compose(content)
    except OSError as error:
        raise ConfigError(f"Cannot read the config {path}: {error.strerror}.") from None
    except RecursionError:
        raise ConfigError(f"{path} is nested too deeply.") from None
    except YAMLError as error:
        # The error's own text quotes the line, which may hold a password.
        mark = getattr(error, "problem_mark", None)
        problem = re.sub(r" '[^']{3,}'", "", getattr(error, "problem", None) or "it is not UTF-8 text")
        line = content.splitlines()[mark.line :][:1] if mark else []
        hints = {b"\t": " Indent with spaces, not tabs.", b"${": ' Inside {...} or [...], quote a variable: "${x}".'}
        hints |= {b": *": " Quote a value that starts with *.", b"```": " Remove the Markdown fence."}
        hint = next((hint for sign, hint in hints.items() if line and sign in line[0]), "")
        if not hint and "\xa0".encode() in content:
            hint = " The file has no-break spaces, as pasted text may; replace them with plain ones."
        raise ConfigError(
            f"{path}{f', line {mark.line + 1}' if mark else ''}: not valid YAML: {problem}.{hint}"
        ) from None


class _Reader:
    """Builds the data from YAML nodes, twice over: as it will be used, and as it may be stored."""

    def __init__(self, variables: dict[str, str], lenient: Lenient) -> None:
        self.variables, self._lenient = variables, lenient
        self.lines: dict[Location, int] = {}
        self.problems: list[Problem] = []
        self.unknown: set[Location] = set()  # values with a variable that may be unset
        self.secrets = Secrets()
        self.used: set[str] = set()
        self._shown = {name: value for name, value in variables.items() if not self.secrets.add_variable(name, value)}
        self._values = 0
        self._hidden: set[str] = set()  # variables in a value that is never shown, or that stand where text is masked

    def shown_variable(self, name: str) -> str:
        """Nothing tells whether a variable that the config does not use is a secret."""
        secret = name in self._hidden or name not in self._shown or name not in self.used
        return HIDDEN if secret else mask_credentials(self.secrets.hide(self._shown[name], may_quote_sql=False))

    def read(self, node: Node, where: Location) -> tuple[Any, Any]:
        self._values += 1
        if self._values > _MAX_VALUES or len(where) > 20:
            raise ConfigError("The config's aliases make it larger than the limit of 1 MB.")
        self.lines.setdefault(where, node.start_mark.line + 1)
        if isinstance(node, SequenceNode):
            items = [self.read(item, (*where, i)) for i, item in enumerate(node.value)]
            return [item[0] for item in items], [item[1] for item in items]
        if isinstance(node, MappingNode):
            pairs = self._mapping(node, where)
            return {key: pair[0] for key, pair in pairs.items()}, {key: pair[1] for key, pair in pairs.items()}
        if str(node.tag).endswith(":null") and not (node.value and "options" in where[1:2]):  # as in nullValue: NULL
            return None, None
        return self._scalar(node.value, where)

    def _mapping(self, node: MappingNode, where: Location) -> dict[str, tuple[Any, Any]]:
        pairs: dict[str, tuple[Any, Any]] = {}
        merged: dict[str, tuple[Any, Any]] = {}
        for key, value in node.value:
            if not isinstance(key, ScalarNode):
                self.problems.append((where, "a key must be plain text"))
            elif key.value == "<<" and isinstance(value, MappingNode) and value is not node:
                merged = self._mapping(value, where)
            else:
                at = (*where, key.value)
                if key.value in pairs:
                    self.problems.append((at, f"is repeated; it is also on line {self.lines[at]}"))
                self.lines[at] = key.start_mark.line + 1
                pairs[key.value] = self.read(value, at)
        return merged | pairs

    def _scalar(self, text: str, where: Location) -> tuple[str, str]:
        key = where[1] if len(where) > 1 and where[0] in _SOURCES else None
        if key in ("sql", "where", "derive"):
            self._check_sql(text, where)
            self._hidden |= secret_parameters(text, key == "sql", self.variables)
            return text, self.secrets.add_sql(text, whole_query=key == "sql")
        value = _VARIABLE.sub(lambda found: self._variable(found, where), text)
        if key == "options" or where[0] == "spark":
            self.secrets.add(value)
            self._hidden.update(_VARIABLE.findall(text))
            return value, HIDDEN
        self.secrets.add_credentials(value)
        filled = _VARIABLE.sub(lambda found: self._shown.get(found[1], found[0]), text)
        if (shown := mask_credentials(filled)) != filled:
            names = _VARIABLE.findall(text)
            self._hidden.update(
                name for name in names if shown.count(own := self._shown.get(name, "")) < filled.count(own)
            )
        return value, shown

    def _variable(self, found: re.Match[str], where: Location) -> str:
        name = found[1]
        self.used.add(name)
        if name.startswith("env:"):
            value, fix = os.environ.get(name[4:]), f"set the environment variable {name[4:]}"
            self.secrets.add(value or "")
        else:
            value, fix = self.variables.get(name), f"pass --var {name}=VALUE"
        if value is None and self._lenient(name, where[0]):
            self.unknown.add(where)
        elif value is None:
            self.problems.append((where, f"{found[0]} has no value; {fix}"))
        return found[0] if value is None else value

    def _check_sql(self, sql: str, where: Location) -> None:
        for name in _VARIABLE.findall(sql):
            plain = name.removeprefix("env:")
            self.problems.append((where, f"in SQL a value is bound, never pasted: write :{plain}, not ${{{name}}}"))
        for name in sql_parameters(sql):
            self.used.add(name)
            if name not in self.variables and not self._lenient(name, where[0]):
                self.problems.append((where, f":{name} has no value; pass --var {name}=VALUE"))
