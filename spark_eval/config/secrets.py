"""Keeps options, Spark settings, environment values, text in SQL and credentials in URLs out of what we write."""

import re
from collections.abc import Mapping
from urllib.parse import quote, unquote

from spark_eval.config.sql_text import free_text

HIDDEN = "***"
_SENSITIVE = r"(?:password|passwd|pwd|secret|token|credential|(?:api|access|account|private|secret)_?key)s?(?![a-z])"
# A password may hold any character, so each of these reaches as far as one could.
_CREDENTIALS = [
    re.compile(r"(?i)(://[^/:\s]*:|jdbc:oracle:\w+:\w+/)(\S+)(?=@)"),
    re.compile(rf"(?i)((?:{_SENSITIVE}|[?&;]sig|signature)=)(\S+)"),
]
_HDFS_PORT = re.compile(r"(?i)hdfs://[^/:@\s]*:\d+/")  # so a later @ is part of the path
# Hiding these would garble a message and protect nothing.
_PLAIN = re.compile(r"(?i).{0,3}|true|false|null|none")
_NEAR_A_SECRET = re.compile(rf"(?is)({_SENSITIVE}|\bkey\b|identified\s+by)\w*\W{{0,8}}$|crypt\w*\s*\([^;]*$")
_DATE_OR_NUMBER = re.compile(r"[0-9]{4}-[0-9]{2}[-0-9T :.+Z]*|-?[0-9]{1,8}([.][0-9]+)?")
_COMPARED = re.compile(
    r"(?is)([=<>]|\b(between|and|like|date|timestamp|interval|then|else)|\bin\s*\((\s*'[^']*'\s*,)*)\s*$"
)


def mask_credentials(text: str) -> str:
    for pattern in _patterns(text):
        text = pattern.sub(rf"\1{HIDDEN}", text)
    return text


def secret_parameters(sql: str, whole_query: bool, values: Mapping[str, str]) -> set[str]:
    """Those that stand where a string would be masked. Away from a secret's name, a date or a number is kept."""
    hidden = set()
    for found in re.finditer(r":(\w+)", sql):
        before, plain = (
            sql[max(found.start() - 200, 0) : found.start()],
            _DATE_OR_NUMBER.fullmatch(values.get(found[1], "")),
        )
        if _NEAR_A_SECRET.search(before) or not (plain or (_COMPARED.search(before) and not whole_query)):
            hidden.add(found[1])
    return hidden


def _patterns(text: str) -> list[re.Pattern[str]]:
    return _CREDENTIALS[1:] if _HDFS_PORT.match(text) else _CREDENTIALS


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()
        self._sql_text: set[str] = set()

    def add(self, value: str) -> None:
        self._values |= _spellings(value)
        self.add_credentials(value)

    def add_variable(self, name: str, value: str) -> bool:
        """Whether its name makes it a secret."""
        secret = bool(re.search(f"(?i){_SENSITIVE}", name))
        self.add(value) if secret else self.add_credentials(value)
        return secret

    def add_credentials(self, text: str) -> None:
        for pattern in _patterns(text):
            for _, credential in pattern.findall(text):
                # A library that takes the URL apart quotes it in pieces.
                for piece in (credential, *re.split(r"[/&;@?#:'\"`]", credential)):
                    self._values |= _spellings(piece)

    def add_sql(self, sql: str, whole_query: bool) -> str:
        """The SQL as it may be stored. Only a filter or an expression keeps the strings that it compares with."""
        masked, end = "", 0
        for found in free_text(sql):
            before, content = sql[max(found.start() - 200, 0) : found.start()], found[0].strip("'\"-/* ")
            self.add_credentials(content)
            if secret := _NEAR_A_SECRET.search(before):
                self.add(content)
            if (
                secret
                or whole_query
                or content != mask_credentials(content)
                or found[0][0] in "-/"
                or not _COMPARED.search(before)
            ):
                self._sql_text |= _spellings(content)
                masked += sql[end : found.start()] + (f"/* {HIDDEN} */" if found[0][0] in "-/" else f"'{HIDDEN}'")
                end = found.end()
        masked += sql[end:]
        for name in re.findall("`([^`]*)`", masked):
            self.add_credentials(name)
        return re.sub("`([^`]*)`", lambda found: f"`{mask_credentials(found[1])}`", masked)

    def spare(self, public: str) -> None:
        """Text that the config also shows in the open, such as a column's name, is no secret for being in SQL."""
        self._sql_text = {each for each in self._sql_text if each not in public}

    def hide(self, message: str, may_quote_sql: bool = True) -> str:
        for secret in sorted(self._values | (self._sql_text if may_quote_sql else set()), key=len, reverse=True):
            # A plain word, such as a table's name, is not hidden inside a longer one.
            pattern = rf"\b{secret}\b" if secret.isalpha() else re.escape(secret)
            message = re.sub(pattern, HIDDEN, message)
        return message


def _spellings(secret: str) -> set[str]:
    return set() if _PLAIN.fullmatch(secret) else {secret, quote(secret, safe=""), unquote(secret), repr(secret)[1:-1]}
