"""The summary that a run prints."""

import logging
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from spark_eval.dates import spell_days
from spark_eval.errors import counted
from spark_eval.order import natural
from spark_eval.report.console import plain
from spark_eval.report.excerpt import Excerpt
from spark_eval.report.timeline import Timeline
from spark_eval.report.wording import (
    ROW_COUNTS,
    figure,
    interval,
    metric_name,
    percent,
    remark,
    rows_used,
    segment_name,
    takeaway,
)
from spark_eval.spark.result_table import Row

log = logging.getLogger(__name__)
_MOST_ROWS = 20


def print_summary(timeline: Timeline) -> None:
    print_parts(lambda block: chain(_parts(timeline.latest, block), _in_time(timeline), _verdicts(timeline)))


def print_parts(parts: Callable[[str], Iterable[RenderableType]]) -> None:
    """`parts` takes the character for a bar."""
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 200  # a log has no edge to wrap at
    block = "#" if console.options.ascii_only else "█"
    for part in parts(block):
        console.print()
        console.print(part)


def describe_check(check: Row) -> str:
    return f"{metric_name(check)} of {check['model']}, {segment_name(check['segment'])}: {check['note']}"


def table_of(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> Table:
    """Every cell is Text, so that a value such as [red] is never read as markup."""
    table = Table(title=Text(plain(title), "bold", no_wrap=True, overflow="ignore"), title_justify="left", box=None)
    for i, name in enumerate(columns):
        table.add_column(
            Text(plain(name)), "", justify="left" if i in left else "right", header_style="dim", overflow="fold"
        )
    for row in rows:
        table.add_row(*(Text(plain(cell), "yellow" if cell == "weak correlation" else "") for cell in row))
    table.min_width = len(title)
    return table


def _parts(excerpt: Excerpt, block: str) -> Iterator[RenderableType]:
    run = excerpt.run
    yield Text.assemble((plain(run["name"]), "bold"), plain(f"  run {run['run']}  {run['task']}"))
    gains, worst, classes = (excerpt.overall(table) for table in ("gains", "worst", "classes"))
    for model, metrics in excerpt.metrics.items():
        groups = sorted((row for row in gains if row["model"] == model), key=lambda row: row["bucket"])
        lines = [rows_used(metrics), takeaway(run["task"], metrics, groups)]
        yield Text.assemble((plain(f"Model {model}"), "bold"), *(f"\n{line}" for line in lines if line))
        shown = [row for name, row in metrics.items() if name not in ROW_COUNTS]
        if shown:
            rows = ((row["metric"], figure(row["value"]), interval(row), remark(row)) for row in shown)
            yield table_of("Metrics", ("metric", "value", "95% interval", ""), rows, left=(0, 2, 3))
        if groups:
            yield _gains(groups, run["task"], block)
        if mine := sorted((row for row in worst if row["model"] == model), key=lambda row: row["rank"])[:10]:
            columns = ("actual", "predicted", "error")
            first = "id" if any(row["id"] for row in mine) else "rank"
            cells = ([str(row[first] or ""), *(figure(row[c]) for c in columns)] for row in mine)
            yield table_of("Worst rows", (first, *columns), cells)
        if mine := sorted((row for row in classes if row["model"] == model), key=lambda row: -row["size"]):
            scores = ("size", "precision", "recall", "f1")
            rows_by_class = ([row["class"], *(figure(row[c]) for c in scores)] for row in mine[:_MOST_ROWS])
            yield table_of(_some("Classes", _MOST_ROWS, len(mine)), ("class", *scores), rows_by_class)
            _warn_of_look_alikes(row["class"] for row in mine)
    if comparisons := excerpt.overall("comparisons"):
        yield table_of(
            f"Differences from {comparisons[0]['reference']}",
            ("model", "metric", "difference", "95% interval", "p", ""),
            (
                (
                    row["model"],
                    row["metric"],
                    figure(row["difference"]),
                    interval(row),
                    figure(row["p_value"]),
                    row["note"] or "",
                )
                for row in comparisons
            ),
            left=(0, 1, 3, 5),
        )
    yield from _segments(excerpt)


def runs_table(title: str, runs: Sequence[Row]) -> Table:
    rows = (
        (
            run["run"],
            run["status"],
            figure(run["rows"]),
            run["metric"] or "",
            figure(run["value"]) * bool(run["metric"]),
            interval(run),
        )
        for run in runs
    )
    return table_of(title, ("run", "status", "rows", "metric", "value", "95% interval"), rows, left=(0, 1, 3, 5))


def _in_time(timeline: Timeline) -> Iterator[RenderableType]:
    if timeline.runs[1:]:
        shown = timeline.periods(pending=2, mature=10)
        yield runs_table(_some("Periods, the latest first", len(shown), len(timeline.runs)), shown)
    if windows := timeline.windows():
        models, have = timeline.latest.models, {name for each in windows.values() for _, name in each}
        names = [name for name in ("periods", "rows", *timeline.latest.headlines, "auc_bound") if name in have]
        rows = (
            [
                length,
                *[model] * bool(models[1:]),
                *(figure(found.get((model, name), {}).get("value")) for name in names),
            ]
            for length, found in windows.items()
            for model in models
        )
        yield table_of(f"Windows that end on {timeline.last}", ["window", *["model"] * bool(models[1:]), *names], rows)
        notes = (
            found.get((model, name), {}).get("note") for found in windows.values() for model in models for name in names
        )
        yield from (Text(plain(note), "yellow") for note in dict.fromkeys(notes) if note)


def _verdicts(timeline: Timeline) -> Iterator[Text]:
    if timeline.latest.check_counts:
        yield _gates(timeline.latest, f" on {timeline.last}" * bool(timeline.runs[1:]))
    if pending := [run["run"] for run in timeline.runs if run["status"] == "pending"]:
        yield Text(f"Pending, until their labels are final: {spell_days(pending)}")
    if failed := [run["run"] for run in timeline.runs if run["status"] == "failed" and run["run"] != timeline.last]:
        text = Text.assemble(
            (f"Gates failed on {counted(len(failed), 'earlier period')}", "bold red"), f": {spell_days(failed)}"
        )
        for check in [each for each in timeline.checks if each["status"] == "fail" and each["run"] in failed][:10]:
            text.append("\n  FAIL ", "red").append(plain(f"{check['run']}: {describe_check(check)}"))
        yield text


def _warn_of_look_alikes(names: Iterable[str]) -> None:
    """Values that a reader would take for one."""
    seen: dict[str, str] = {}
    for name in names:
        form = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".")
        if (other := seen.setdefault(form, name)) != name:
            log.warning(
                "%r and %r are counted apart. If they are the same, spell them alike with `derive`.", other, name
            )
            return


def _some(title: str, shown: int, count: int) -> str:
    return title if count <= shown else f"{title} ({shown} of {count:,})"


def _gains(groups: list[Row], task: str, block: str) -> Table:
    longest = max(abs(row["lift"] or 0) for row in groups) or 1
    rows = (
        (
            str(row["bucket"]),
            figure(row["size"]),
            figure(row["positives"]),
            percent(row["capture"]),
            percent(row["cum_gain"]),
            *("n/a" if row[name] is None else f"{row[name]:.2f}" for name in ("cum_lift", "lift")),
            block * round(14 * max(row["lift"] or 0, 0) / longest),
        )
        for row in groups[:_MOST_ROWS]
    )
    total = "positives" if task == "binary" else "label sum"
    columns = ("group", "size", total, "capture", "cum gain", "cum lift", "lift", "")
    return table_of(_some("Lift and gain", _MOST_ROWS, len(groups)), columns, rows, left=(7,))


def _segments(excerpt: Excerpt) -> Iterator[Table]:
    chosen, counts = excerpt.segments(most=200, per_slicing=12), excerpt.segment_counts
    names = ["rows", *excerpt.headlines]
    values = {
        (row["segment"], row["model"], row["metric"]): row for row in excerpt.of_segments("metrics", chosen, names)
    }
    several = len(excerpt.models) > 1

    def cell(row: Row | None) -> str:
        return "" if row is None else figure(row["value"]) + " (weak)" * (remark(row) == "weak correlation")

    for slicing in sorted(counts):
        segments = sorted((each["segment"] for each in chosen if each["segment_by"] == slicing), key=natural)
        rows = (
            [segment_name(segment), *[model] * several, *(cell(values.get((segment, model, name))) for name in names)]
            for segment in segments
            for model in excerpt.models
        )
        title = _some(f"By {slicing}", len(segments), counts[slicing])
        yield table_of(title, ["segment", *["model"] * several, *names], rows, left=range(1 + several))
        _warn_of_look_alikes(map(segment_name, segments))


def _gates(excerpt: Excerpt, when: str) -> Text:
    colour = {"passed": "green", "failed": "red"}.get(excerpt.outcome, "yellow")
    text = Text.assemble((f"Gates {excerpt.outcome}{when}", f"bold {colour}"), f": {excerpt.verdict}")
    for check in excerpt.checks:
        text.append(f"\n  {check['status'].upper()} ", "red" if check["status"] == "fail" else "yellow")
        text.append(plain(describe_check(check)))
    listed = sum(check["status"] != "not judged" for check in excerpt.checks)
    if more := sum(excerpt.check_counts.get(status, 0) for status in ("fail", "warn")) - listed:
        text.append(f"\n  and {more:,} more in the checks table")
    return text
