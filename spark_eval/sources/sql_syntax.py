"""What a user's SQL does, as a parser sees it. Spark always runs the user's own text, never a translation of it."""

import logging
import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from itertools import pairwise
from typing import Literal, NamedTuple

from sqlglot import Dialect, TokenType, exp, parse_one
from sqlglot.errors import SqlglotError

from spark_eval.config.sql_text import rename_parameters

logging.getLogger("sqlglot").disabled = True  # it quotes SQL, secrets and all
_DIALECT = Dialect.get_or_raise("spark")
_NUMBER = re.compile(r"(?i)\s*[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?\s*")
_EQUALITY = (exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Nullif, exp.Case)
_ORDER = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between, exp.Greatest, exp.Least)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Abs, exp.Round)
_PARSERS = re.compile(r"(?i)(to_date|to_timestamp(_ntz|_ltz)?|unix_timestamp)\s*\(\s*(source\s*\.\s*)?$")
_OF_TEXT = (
    *(exp.Like, exp.ILike, exp.RegexpLike, exp.RegexpExtract, exp.StartsWith, exp.EndsWith),
    *(exp.Contains, exp.Concat, exp.ConcatWs, exp.DPipe, exp.Length, exp.Lower, exp.Upper),
    *(exp.RegexpSplit, exp.SplitPart, exp.MD5, exp.SHA2),
)
_RANDOM = {"rand", "randn", "random", "randstr", "uniform", "uuid", "shuffle", "monotonically_increasing_id"}
_CLEANING = (exp.Trim, exp.Replace, exp.Translate, exp.RegexpReplace)
_OF_TEXT_FIRST = (exp.Substring, exp.SubstringIndex, exp.Left, exp.Right, exp.Pad)

# parsed: as a date, by the SQL itself. equal: tested for being some string. number: ordered, or computed with.
Kind = Literal["text", "parsed", "equal", "number", "copied", "other"]


class Use(NamedTuple):
    """One mention of a column of the source."""

    name: str
    span: tuple[int, int]
    kind: Kind
    strings: tuple[str, ...] = ()  # what it is compared with
    cast: bool = False  # the SQL itself says what becomes of text that is not a number
    as_text: bool = False  # on its way there, the SQL makes text of it

    @property
    def beside_words(self) -> bool:
        return not all(map(_NUMBER.fullmatch, self.strings))


def _safe_name(parameter: str) -> str:
    """Spark takes `:from` as a parameter, and this parser as a keyword. The length stays, and so do all places."""
    return f"{parameter[:-1]}_" if parameter.upper() in _DIALECT.tokenizer_class.KEYWORDS else parameter


def _with_safe_names(sql: str) -> str:
    return rename_parameters(sql, _safe_name)


@lru_cache(256)
def expression(sql: str) -> exp.Expr:
    """Not as a statement, which a column named `load` or `set` would start."""
    tokens = _DIALECT.tokenize(f"({_with_safe_names(sql)}\n)")
    for token in tokens:
        token.start, token.end = token.start - 1, token.end - 1
    (tree,) = _DIALECT.parser().parse_into(exp.Condition, tokens, sql)
    assert tree
    return tree.unnest().pop()


def uses(sql: str, variables: Mapping[str, str]) -> list[Use]:
    """In the order of the text. Raises SqlglotError."""
    found = []
    variables = {_safe_name(name): value for name, value in variables.items()}
    for column in expression(sql).find_all(exp.Column):
        own = column.table.lower() == "source" or not (column.table or column.find_ancestor(exp.Select))
        if own and "start" in (place := column.this.meta):
            use = Use(column.name, (place["start"], place["end"] + 1), "parsed")
            found.append(use if _PARSERS.search(sql, 0, place["start"]) else _use(use, column, variables))
    return sorted(found, key=lambda use: use.span)


def _use(use: Use, node: exp.Expr, variables: Mapping[str, str]) -> Use:
    """Follows the column's value up through whatever hands it on unchanged."""
    parent, first = node.parent, node.arg_key == "this"
    if parent is None:
        return use._replace(kind="copied" if isinstance(node, exp.Column) else "other")
    others = [each.unnest() for each in parent.iter_expressions() if each is not node]
    if isinstance(parent, exp.Case) and first:
        others = [branch.this for branch in parent.args["ifs"]]
    beside = use._replace(strings=tuple(_strings(others, variables)))
    chosen = not first and isinstance(parent, exp.If | exp.Case)
    if chosen or isinstance(parent, exp.Paren | exp.Coalesce | exp.Nullif):
        return _use(use._replace(as_text=use.as_text or beside.beside_words), parent, variables)
    if first and isinstance(parent, _CLEANING):
        return _use(use._replace(as_text=True), parent, variables)
    if isinstance(parent, exp.Cast):
        if parent.to.is_type(*exp.DataType.NUMERIC_TYPES):
            return use._replace(kind="number", cast=True)
        return use._replace(kind="text" if parent.to.is_type(*exp.DataType.TEXT_TYPES) else "other")
    if isinstance(parent, _EQUALITY):
        numeric = any(each.is_number for each in others)
        return beside._replace(kind="equal" if beside.strings else "number" if numeric else "other")
    if isinstance(parent, _ORDER + _ARITHMETIC):
        return beside._replace(kind="number")
    return use._replace(kind="text" if isinstance(parent, _OF_TEXT + _OF_TEXT_FIRST * first) else "other")


def _strings(nodes: list[exp.Expr], variables: Mapping[str, str]) -> Iterator[str]:
    for node in nodes:
        if isinstance(node, exp.Placeholder):
            yield variables.get(node.name, "")
        elif node.is_string:
            yield node.name


def conjuncts(where: str) -> list[str]:
    """The conditions that must all hold."""
    if not isinstance(expression(where), exp.And):
        return [where]
    parts, start, depth, in_between = [], 0, 0, False
    for token in _DIALECT.tokenize(_with_safe_names(where)):
        kind = token.token_type
        depth += kind in (TokenType.L_PAREN, TokenType.L_BRACKET, TokenType.CASE)
        depth -= kind in (TokenType.R_PAREN, TokenType.R_BRACKET, TokenType.END)
        if depth == 0 and kind in (TokenType.BETWEEN, TokenType.AND):
            if kind == TokenType.AND and not in_between:
                parts.append(where[start : token.start])
                start = token.end + 1
            in_between = kind == TokenType.BETWEEN
    return [*parts, where[start:]]


def is_random(sql: str) -> bool:
    calls = pairwise(_DIALECT.tokenize(_with_safe_names(sql)))
    return any(name.text.lower() in _RANDOM and after.token_type == TokenType.L_PAREN for name, after in calls)


def names_a_place(query: str) -> bool:
    """Whether it reads a schema's table, or files as parquet.`path` does."""
    try:
        return any(table.db for table in parse_one(_with_safe_names(query), dialect=_DIALECT).find_all(exp.Table))
    except SqlglotError:
        return ".`" in query


def reads_a_table(query: str) -> bool:
    """Whether it may need a catalog."""
    try:
        tree = parse_one(_with_safe_names(query), dialect=_DIALECT)
    except SqlglotError:
        return True
    own = {each.alias.lower() for each in tree.find_all(exp.CTE)}
    named = (table for table in tree.find_all(exp.Table) if table.this.name.lower() != "range" or table.name)
    return not isinstance(tree, exp.Query) or any(
        "/" not in table.name and (table.db or table.name.lower() not in own) for table in named
    )
