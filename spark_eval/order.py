"""The order in which people expect runs, segments and classes."""

import re


def natural(name: str) -> tuple[list[tuple[str, int]], str]:
    """Orders v9 before v10."""
    return [(word, int(digits or -1)) for word, digits in re.findall(r"(\D*)(\d*)", name)], name
