"""What the config says of a table's columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from spark_eval.config import Evaluation, Model
from spark_eval.sources.periods import Period


@dataclass(frozen=True)
class Roles:
    task: str
    label: str | None
    positive: str | None
    classes: Sequence[str] | None
    models: Mapping[str, Model]
    proper: Sequence[Model]  # those whose class scores must be probabilities
    weight: str | None
    segments: Sequence[Sequence[str]]
    max_segments: int
    ids: Sequence[str] | None  # of the worst rows, if those are wanted
    skip_invalid: bool
    period: Period | None

    @classmethod
    def of(cls, config: Evaluation, period: Period | None = None) -> Roles:
        models, everywhere = config.all_models, config.metrics is None or "log_loss" in config.metrics
        gates = [gate for gate in config.gates if gate.metric == "log_loss"]
        proper = [
            model
            for name, model in models.items()
            if everywhere or any(gate.model in (None, name) or gate.no_worse_than == name for gate in gates)
        ]
        return cls(
            config.task,
            config.label,
            config.positive,
            config.classes,
            models,
            proper,
            config.weight,
            config.segments,
            config.max_segments,
            config.worst.id if config.worst else None,
            config.invalid == "skip",
            period,
        )
