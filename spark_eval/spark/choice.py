"""The engine that the user asks for. It loads nothing heavy."""

import os

from spark_eval.errors import ConfigError, suggest

ENGINES = ("jvm", "sail")


def chosen_engine(option: str | None) -> str | None:
    """By `--engine`, or else by the environment."""
    name = option or os.environ.get("SPARK_EVAL_ENGINE")
    if name and name.lower() not in ENGINES:
        raise ConfigError(
            f"{'--engine' if option else 'SPARK_EVAL_ENGINE'}: no engine {name!r}. {suggest(name, ENGINES)}"
        )
    return name.lower() if name else None


def needs_jvm(what: str) -> ConfigError:
    return ConfigError(f"Sail cannot {what}. Use `--engine jvm`.")
