"""The commands. Spark is imported only by those that need it."""

import io
import json
import sys
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spark_eval.command import Command
from spark_eval.errors import ConfigError, ExitCode, suggest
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


def _session(config: "Config", verbose: bool, engine: str | None) -> "AbstractContextManager[SparkSession]":
    from spark_eval.sources.sql_syntax import reads_a_table
    from spark_eval.spark.session import job_session

    sources = [source for source in (config.input, config.labels, config.baseline) if source]
    reads = any(source.table or (source.sql and reads_a_table(source.sql)) for source in sources)
    needs_catalog = reads or bool(config.output and config.output.catalog_schema)
    return job_session(config.spark, needs_catalog, verbose, chosen_engine(engine))


def _evaluate(spark: "SparkSession", loaded: "LoadedConfig", progress: Steps) -> Verdict:
    from spark_eval.job import run_job
    from spark_eval.report.terminal import describe_check, print_summary

    config = loaded.config
    with run_job(spark, loaded, progress) as (excerpt, report):
        progress.stop()
        print_summary(excerpt)
        lines = [describe_check(check) for check in excerpt.checks if check["status"] == "fail"][:20]
        lines += [f"Not judged: {describe_check(check)}" for check in excerpt.checks if check["status"] == "not judged"]
    public = json.loads(loaded.public)
    if output := public.get("output"):
        print(plain(f"Stored in {output.get('path') or output.get('schema')}"))
    if report:
        print(plain(f"Report: {report.location if public['report'] == config.report else public['report']}"))
    code = ExitCode.PASSED if excerpt.run["status"] == "passed" else ExitCode.GATE
    return Verdict(code, config.name, config.run, "\n".join(lines[:40]), public.get("report"))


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
    run: Annotated[str | None, typer.Option(metavar="ID", help="Default: the latest stored run.")] = None,
    out: Annotated[
        str | None,
        typer.Option("--out", "-o", metavar="PATH", help="Default: the config's `report`, else report.html."),
    ] = None,
    var: Variables = None,
    verbose: Verbose = False,
    engine: Engine = None,
) -> None:
    """Write the HTML report of a stored run."""
    with Command(verbose) as command:
        loaded = command.load(config, var, stored=True)
        from spark_eval.job import report_stored

        configured = loaded.config.report
        destination = out or (configured if configured and "${" not in configured else "report.html")
        with _session(loaded.config, verbose, engine) as spark:
            command.catch_signals()
            written = report_stored(spark, loaded.config, run, destination)
        print(plain(command.hide(f"Report: {written.location}")))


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
    app(arguments, prog_name="spark-eval")


def run_script(arguments: list[str]) -> None:
    """`run`, for a submitted script. It returns on success, as Databricks takes any SystemExit for a failure."""
    try:
        main(["run", *arguments])
    except SystemExit as stop:
        if stop.code:
            raise
