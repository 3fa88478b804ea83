"""Keeps reader options, Spark settings and environment values out of messages."""

import re
from urllib.parse import quote, unquote

HIDDEN = "***"
_IN_URL = re.compile(r"(?i)(?:password|pwd|secret|token)=([^&;\s]+)|://[^/:@\s]*:([^@/\s]+)@")
# Hiding these would garble a message and protect nothing.
_PLAIN = re.compile(r"(?i).{0,3}|true|false|null|none")


class Secrets:
    def __init__(self) -> None:
        self._values: set[str] = set()

    def add(self, value: str) -> None:
        inner = [part for found in _IN_URL.findall(value) for part in found]
        for secret in (value, *inner):
            if not _PLAIN.fullmatch(secret):
                self._values |= {secret, quote(secret, safe=""), unquote(secret), repr(secret)[1:-1]}

    def hide(self, message: str) -> str:
        for secret in sorted(self._values, key=len, reverse=True):
            message = message.replace(secret, HIDDEN)
        return message
