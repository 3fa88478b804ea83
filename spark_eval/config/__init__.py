"""The typed config, from YAML or Python keywords. Imports no Spark."""

from spark_eval.config.loader import LoadedConfig, load_config
from spark_eval.config.model import Config, Evaluation, Gate, Labels, Model, Output, Source
from spark_eval.config.validation import validate

__all__ = [
    "Config",
    "Evaluation",
    "Gate",
    "Labels",
    "LoadedConfig",
    "Model",
    "Output",
    "Source",
    "load_config",
    "validate",
]
