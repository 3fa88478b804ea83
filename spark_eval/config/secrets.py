"""Keeps reader options, Spark settings, environment values and credentials in URLs out of messages."""

import re
from urllib.parse import quote, unquote

HIDDEN = "***"
_CREDENTIAL = re.compile(r"(?i)((?:password|pwd|secret|token|sig|signature)=|://[^/:@\s]*:(?=[^@/\s]+@))([^&;@\s]+)")
# Hiding these would garble a message and protect nothing.
_PLAIN = re.compile(r"(?i).{0,3}|true|false|null|none")


def mask_credentials(text: str) -> str:
    return _CREDENTIAL.sub(rf"\1{HIDDEN}", text)


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()

    def add(self, value: str) -> None:
        self._add(value)
        self.add_credentials(value)

    def add_credentials(self, text: str) -> None:
        for _, credential in _CREDENTIAL.findall(text):
            self._add(credential)

    def _add(self, secret: str) -> None:
        if not _PLAIN.fullmatch(secret):
            self._values |= {secret, quote(secret, safe=""), unquote(secret), repr(secret)[1:-1]}

    def hide(self, message: str) -> str:
        for secret in sorted(self._values, key=len, reverse=True):
            # A plain word, such as a table's name, is not hidden inside a longer one.
            pattern = rf"\b{secret}\b" if secret.isalpha() else re.escape(secret)
            message = re.sub(pattern, HIDDEN, message)
        return message
