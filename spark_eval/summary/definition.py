"""What a stored summary was made under. Summaries merge only where that is the same."""

import json
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from hashlib import sha256

from spark_eval.config import Config, Evaluation
from spark_eval.config.sql_text import sql_parameters
from spark_eval.dates import as_day
from spark_eval.summary.summary import Summary


@dataclass(frozen=True)
class Definition:
    """Stored as JSON in `runs.summary`. Settings are hashed, since SQL may hold a secret."""

    models: dict[str, str]  # what each one's sums mean; the reference comes first
    scores: dict[str, str]  # by model
    slicings: dict[str, str]
    # Of a stored run:
    sums: tuple[str, ...] = ()  # their names, in order
    segments: tuple[int, ...] = ()  # how many, by slicing
    in_floats: tuple[str, ...] = ()  # the models whose scores have 32 bits

    @classmethod
    def of(cls, config: Evaluation, variables: Mapping[str, str]) -> Definition:
        sources = [each for each in (config.input, config.labels) if each] if isinstance(config, Config) else []
        derived = [(name.casefold(), sql) for source in sources for name, sql in source.derive.items()]

        def columns(*names: str | None) -> object:
            return _columns([name.casefold() for name in names if name], derived, variables)

        unmatched = config.labels.unmatched if isinstance(config, Config) and config.labels else None
        shared = [config.task, columns(config.label), config.positive, config.classes, columns(config.weight)]
        shared += [columns(config.period), getattr(unmatched, "label", None)]
        models, scores = {}, {}
        for name, model in config.all_models.items():
            threshold = 0.5 if model.threshold is None else model.threshold
            models[name] = _hashed([shared, bool(model.score), threshold, model.higher_is == "negative"])
            scores[name] = _hashed(columns(model.score) if isinstance(model.score, str) else None)
        slicings = zip(config.slicings, [[], *config.segments], strict=True)
        return cls(models, scores, {label: _hashed(columns(*names)) for label, names in slicings})

    def of_run(self, summary: Summary, run: str) -> Definition:
        in_floats = tuple(model.name for model in summary.plan.models if model.setup.single_precision)
        return replace(self, sums=stored_sums(summary), segments=tuple(summary.segments[run]), in_floats=in_floats)

    def to_json(self) -> str:
        return json.dumps(asdict(self), ensure_ascii=False)

    @classmethod
    def from_json(cls, stored: str) -> Definition:
        return cls(**json.loads(stored))

    def admits(self, stored: str | None) -> bool:
        return bool(stored and self.namesakes(self.from_json(stored)))

    def namesakes(self, stored: Definition) -> dict[str, str]:
        """A stored run's model for each of these that has one. Lone models match whatever they are called."""
        lone = len(self.models) == len(stored.models) == 1
        pairs = ((name, next(iter(stored.models)) if lone else name) for name in self.models)
        return {name: other for name, other in pairs if stored.models.get(other) == self.models[name]}


def stored_sums(summary: Summary) -> tuple[str, ...]:
    centres = (name for name in ("centre_y", "centre_p") if name in summary.overall)
    return (*(each.name for each in summary.plan.aggregates), *centres)


def _columns(names: list[str], derived: Iterable[tuple[str, str]], variables: Mapping[str, str]) -> object:
    """The names, and the SQL that they are derived by. A variable that holds a date is taken to be the night's."""
    steps: list[object] = []
    mentions = " ".join(names)
    for name, sql in reversed(list(derived)):
        if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", mentions):
            values = (variables.get(each, "") for each in sql_parameters(sql))
            steps.append([name, sql.split(), [value for value in values if not as_day(value[:10])]])
            mentions += f" {sql.casefold()}"
    return [names, steps]


def _hashed(settings: object) -> str:
    return sha256(json.dumps(settings).encode()).hexdigest()[:16]
