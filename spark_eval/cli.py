"""The commands. Spark is imported only by those that need it."""

import io
import json
import sys
import warnings
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spark_eval.command import Command
from spark_eval.dates import as_day
from spark_eval.errors import ConfigError, ExitCode, counted, suggest
from spark_eval.report.charts import chart_library
from spark_eval.report.console import Steps, plain
from spark_eval.spark.choice import chosen_engine
from spark_eval.spark.local import LocalFile, scheme_of
from spark_eval.verdict import Verdict
from spark_eval.version import __version__

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from spark_eval.config import Config, LoadedConfig

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML file.", show_default=False)]
Variables = Annotated[
    list[str] | None, typer.Option("--var", metavar="NAME=VALUE", help="A value for ${NAME}, or for :NAME in SQL.")
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show Spark's log, and stack traces.")]
Engine = Annotated[
    str | None,
    typer.Option(
        metavar="jvm|sail", help="Sail needs no Java, and runs on one machine. Default: $SPARK_EVAL_ENGINE, else jvm."
    ),
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"spark-eval {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Exact model evaluation on Spark: errors, lift and gain, and classification metrics for every segment.

    Exit codes: 0 done, 1 something broke, 2 wrong config, 3 a gate failed, 4 the data cannot be evaluated.
    """


def _session(config: Config, verbose: bool, engine: str | None) -> AbstractContextManager[SparkSession]:
    from spark_eval.sources.sql_syntax import reads_a_table
    from spark_eval.spark.session import job_session

    sources = [source for source in (config.input, config.labels, config.baseline) if source]
    reads = any(source.table or (source.sql and reads_a_table(source.sql)) for source in sources)
    needs_catalog = reads or bool(config.output and config.output.catalog_schema)
    return job_session(config.spark, needs_catalog, verbose, chosen_engine(engine))


def _evaluate(spark: SparkSession, loaded: LoadedConfig, progress: Steps) -> Verdict:
    from spark_eval.job import run_job
    from spark_eval.report.moves import print_moves
    from spark_eval.report.terminal import describe_check, print_summary

    config = loaded.config
    with run_job(spark, loaded, progress) as (timeline, passed, report, moves):
        progress.stop()
        print_summary(timeline)
        if moves:
            print_moves(moves[0], config.task, moves[1])
        checks, dated = timeline.checks, bool(config.period)
        lines = [f"{each['run']}: " * dated + describe_check(each) for each in checks if each["status"] == "fail"][:20]
        lines += [
            f"Not judged: {describe_check(each)}" for each in timeline.latest.checks if each["status"] == "not judged"
        ]
    public = json.loads(loaded.public)
    if output := public.get("output"):
        print(plain(f"Stored in {output.get('path') or output.get('schema')}"))
    if report:
        print(plain(f"Report: {report.location if public['report'] == config.report else public['report']}"))
    code = ExitCode.PASSED if passed else ExitCode.GATE
    return Verdict(code, config.name, timeline.last, "\n".join(lines[:40]), public.get("report"), checks)


# Stray arguments are refused inside, where that also replaces the last run's verdict.
@app.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def run(
    context: typer.Context,
    config: ConfigPath,
    var: Variables = None,
    verbose: Verbose = False,
    engine: Engine = None,
    verdict: Annotated[
        str | None, typer.Option(metavar="PATH", help="Also write the outcome here, as JSON, for a scheduler.")
    ] = None,
) -> None:
    """Evaluate, store the results, and judge the gates."""
    with Command(verbose) as command, ExitStack() as running:
        spark, local = None, verdict and scheme_of(verdict) in (None, "file")
        with command.guarded(), Steps() as progress:
            if verdict and local:  # else it may take Spark's settings to reach
                command.start_verdict(LocalFile(verdict))
            for stray in [str(config)] * str(config).startswith("--") + context.args:
                options = suggest(stray.partition("=")[0], ("--var", "--verbose", "--verdict", "--engine"))
                raise ConfigError(f"Unexpected argument {stray.partition('=')[0]!r}. {options}")
            loaded = command.load(config, var)
            progress("Starting Spark")
            if loaded.config.report:
                chart_library()  # is built while Spark starts
            spark = running.enter_context(_session(loaded.config, verbose, engine))
            from spark_eval.spark.files import named_file

            command.catch_signals()
            if verdict:
                command.start_verdict(named_file(spark, verdict, "--verdict"))
            command.verdict = _evaluate(spark, loaded, progress)
        if verdict and not (spark or local):
            from spark_eval.spark.files import own_file

            command.start_verdict(own_file(verdict, "--verdict"))
        command.write_verdict()  # before Spark stops


@app.command()
def check(config: ConfigPath, var: Variables = None, engine: Engine = None) -> None:
    """Validate a config, without starting Spark."""
    with Command() as command:
        command.load(config, var)
        chosen_engine(engine)
        print(plain(f"{config} is valid."))


@app.command()
def report(
    config: ConfigPath,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Default: the latest mature run.")] = None,
    first: Annotated[
        str | None, typer.Option("--from", metavar="DATE", help="Merge the periods from this day.")
    ] = None,
    last: Annotated[str | None, typer.Option("--to", metavar="DATE", help="Merge the periods up to this day.")] = None,
    out: Annotated[
        str | None,
        typer.Option("--out", "-o", metavar="PATH", help="Default: the config's `report`, else report.html."),
    ] = None,
    var: Variables = None,
    verbose: Verbose = False,
    engine: Engine = None,
) -> None:
    """Write the HTML report of a stored run, or of a span of days."""
    with Command(verbose) as command:
        loaded = command.load(config, var, stored=True)
        _check_days({"--from": first, "--to": last})
        if run is not None and (first or last):
            raise ConfigError("Give --run, or else --from and --to, not both.")
        from spark_eval.stored import report_span, report_stored

        configured = loaded.config.report
        destination = out or (configured if configured and "${" not in configured else "report.html")
        with _session(loaded.config, verbose, engine) as spark:
            command.catch_signals()
            if first or last:
                written = report_span(spark, loaded, first, last, destination)
            else:
                written = report_stored(spark, loaded.config, run, destination)
        print(plain(command.hide(f"Report: {written.location}")))


def _check_days(given: dict[str, str | None]) -> None:
    for option, day in given.items():
        if day is not None and not as_day(day):
            raise ConfigError(f"{option} takes a date such as 2026-12-31, not {day!r}.")


@app.command()
def runs(
    config: ConfigPath,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON array.")] = False,
    var: Variables = None,
    verbose: Verbose = False,
    engine: Engine = None,
) -> None:
    """List the stored runs, the latest first."""
    with Command(verbose) as command:
        loaded = command.load(config, var, stored=True)
        from spark_eval.report.terminal import print_parts, runs_table
        from spark_eval.stored import list_runs

        with _session(loaded.config, verbose, engine) as spark:
            command.catch_signals()
            found = list_runs(spark, loaded.config)
        if as_json:
            print(json.dumps(found))
        elif found:
            print_parts(lambda _: [runs_table(f"Runs of {loaded.config.name}", found)])
        else:
            print(plain(f"No run of {loaded.config.name!r} is stored yet."))


@app.command()
def compare(
    config: ConfigPath,
    run: Annotated[str | None, typer.Option(metavar="ID", help="Default: the latest mature run.")] = None,
    against: Annotated[str | None, typer.Option(metavar="ID", help="Default: the one before it.")] = None,
    var: Variables = None,
    verbose: Verbose = False,
    engine: Engine = None,
) -> None:
    """Show what moved between two stored runs, and where."""
    with Command(verbose) as command:
        loaded = command.load(config, var, stored=True)
        from spark_eval.report.moves import print_moves
        from spark_eval.stored import compare_runs, open_store

        with _session(loaded.config, verbose, engine) as spark, ExitStack() as until:
            command.catch_signals()
            print_moves(compare_runs(open_store(spark, loaded.config), run, against, until), loaded.config.task)


@app.command()
def delete(
    config: ConfigPath,
    run: Annotated[str | None, typer.Option(metavar="ID", help="One run.")] = None,
    before: Annotated[str | None, typer.Option(metavar="DATE", help="The runs whose ids are earlier dates.")] = None,
    yes: Annotated[bool, typer.Option("--yes", help="Delete them. Without it, they are only listed.")] = False,
    var: Variables = None,
    verbose: Verbose = False,
    engine: Engine = None,
) -> None:
    """Delete stored runs of the config's name, and their windows."""
    with Command(verbose) as command:
        loaded = command.load(config, var, stored=True)
        _check_days({"--before": before})
        if (run is None) == (before is None):
            raise ConfigError("Give exactly one of --run and --before.")
        from spark_eval.stored import delete

        with _session(loaded.config, verbose, engine) as spark:
            command.catch_signals()
            going = delete(spark, loaded.config, run, before, yes)
        for name, ids in going.items():
            print(plain(f"{'Deleted' if yes else 'Would delete'} {counted(len(ids), 'run')} of {name}"))
            print("".join(f"  {plain(each)}\n" for each in ids), end="")
        if not yes and any(going.values()):
            print("Nothing was deleted. Add --yes to delete them.")


@app.command()
def demo(verbose: Verbose = False, engine: Engine = None) -> None:
    """Run two worked examples on a local Spark, writing under ./out."""
    with Command(verbose) as command:
        folder = Path(__file__).with_name("examples")
        examples = [command.load(folder / name, None) for name in ("forecast.yaml", "campaign.yaml")]
        with _session(examples[0].config, verbose, engine) as spark:
            command.catch_signals()
            for loaded in examples:
                with Steps() as progress:
                    _evaluate(spark, loaded, progress)


@app.command()
def metrics(markdown: Annotated[bool, typer.Option("--markdown", help="Print the reference page.")] = False) -> None:
    """List the metrics."""
    from spark_eval.report.reference import metrics_page, print_metrics

    if markdown:
        print(metrics_page(), end="")
    else:
        print_metrics()


@app.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from spark_eval.config import Config

    print(json.dumps(Config.model_json_schema(), indent=2))


def main(arguments: list[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a terminal that lacks a letter must not fail the job
    # Our tables reach Spark as Arrow, not through pandas.
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
    app(arguments, prog_name="spark-eval")


def run_script(arguments: list[str]) -> None:
    """`run`, for a submitted script. It returns on success, as Databricks takes any SystemExit for a failure."""
    try:
        main(["run", *arguments])
    except SystemExit as stop:
        if stop.code:
            raise
