"""The commands. Spark is imported only by those that need it."""

import json
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from spark_eval.errors import ConfigError, DataError, ExitCode, SetupError
from spark_eval.report.console import Steps, plain
from spark_eval.verdict import Verdict
from spark_eval.version import __version__

if TYPE_CHECKING:
    from pyspark.sql import SparkSession

    from spark_eval.config import LoadedConfig

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)

ConfigPath = Annotated[Path, typer.Argument(metavar="CONFIG", help="A YAML file.", show_default=False)]
Variables = Annotated[
    list[str] | None, typer.Option("--var", metavar="NAME=VALUE", help="A value for ${NAME}, or for :NAME in SQL.")
]
Verbose = Annotated[bool, typer.Option("--verbose", "-v", help="Show Spark's log, and stack traces.")]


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


class _Command:
    """Gives every failure its exit code and a message without secrets."""

    def __init__(self, verbose: bool = False) -> None:
        self.verdict = Verdict(ExitCode.PASSED)
        self._verbose = verbose
        self._hide: Callable[[str], str] = str

    def load(self, path: Path, pairs: list[str] | None, stored: bool = False) -> "LoadedConfig":
        from spark_eval.config.loader import load_config, outside_storage

        if wrong := [pair for pair in pairs or () if "=" not in pair[1:]]:
            raise ConfigError(f"--var takes NAME=VALUE, not {wrong[0]!r}.")
        loaded = load_config(
            path, dict(pair.split("=", 1) for pair in pairs or ()), outside_storage if stored else None
        )
        self._hide = loaded.secrets.hide
        return loaded

    @contextmanager
    def guarded(self) -> Iterator[None]:
        try:
            yield
        except (ConfigError, DataError) as error:
            self._fail(ExitCode.CONFIG if isinstance(error, ConfigError) else ExitCode.DATA, str(error))
        except Exception as error:
            self._fail(ExitCode.BROKE, traceback.format_exc() if self._verbose else _summary(error))

    def _fail(self, code: ExitCode, message: str) -> None:
        self.verdict = Verdict(code, message=self._hide(message))
        title = {ExitCode.CONFIG: "Config error", ExitCode.DATA: "Data error"}.get(code, "Error")
        print("\n".join(map(plain, f"{title}: {self.verdict.message}".splitlines())), file=sys.stderr)

    def exit(self) -> None:
        raise typer.Exit(self.verdict.exit_code)


def _summary(error: Exception) -> str:
    if isinstance(error, SetupError):
        return str(error)
    lines = [line for line in str(error).splitlines() if line.strip() and not line.lstrip().startswith(("at ", "... "))]
    causes = [line for line in lines[3:] if line.startswith("Caused by")]
    return "\n".join([f"{type(error).__name__}:", *lines[:3], *causes[-1:], "Use --verbose for the whole error."])


def _evaluate(spark: "SparkSession", loaded: "LoadedConfig", progress: Steps) -> Verdict:
    from spark_eval.job import run_job
    from spark_eval.report.terminal import describe_check, print_summary

    config = loaded.config
    with run_job(spark, loaded, progress) as excerpt:
        progress.stop()
        print_summary(excerpt)
        failed = [describe_check(check) for check in excerpt.checks if check["status"] == "fail"]
    public = json.loads(loaded.public)
    if output := public.get("output"):
        print(plain(f"Stored in {output.get('path') or output.get('schema')}"))
    if report := public.get("report"):
        print(plain(f"Report: {report if '://' in report or '${' in report else Path(report).expanduser().absolute()}"))
    code = ExitCode.PASSED if excerpt.run["status"] == "passed" else ExitCode.GATE
    return Verdict(code, config.name, config.run, "\n".join(failed[:20]), report)


@app.command()
def run(
    config: ConfigPath,
    var: Variables = None,
    verbose: Verbose = False,
    verdict: Annotated[
        str | None, typer.Option(metavar="PATH", help="Also write the outcome here, as JSON, for a scheduler.")
    ] = None,
) -> None:
    """Evaluate, store the results, and judge the gates."""
    command, spark = _Command(verbose), None
    with command.guarded(), ExitStack() as running:
        with command.guarded(), Steps() as progress:
            loaded = command.load(config, var)
            from spark_eval.session import job_session

            progress("Starting Spark")
            spark = running.enter_context(job_session(loaded.config, verbose))
            command.verdict = _evaluate(spark, loaded, progress)
        if verdict:  # before Spark stops, as its settings may be needed to reach the path
            from spark_eval.io.files import write_text

            write_text(
                verdict, json.dumps(asdict(command.verdict)), lambda key: spark.conf.get(key, None) if spark else None
            )
    command.exit()


@app.command()
def check(config: ConfigPath, var: Variables = None) -> None:
    """Validate a config, without starting Spark."""
    command = _Command()
    with command.guarded():
        command.load(config, var)
        print(plain(f"{config} is valid."))
    command.exit()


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
) -> None:
    """Write the HTML report of a stored run."""
    command = _Command(verbose)
    with command.guarded():
        loaded = command.load(config, var, stored=True)
        from spark_eval.job import report_stored
        from spark_eval.session import job_session

        configured = loaded.config.report
        destination = out or (configured if configured and "${" not in configured else "report.html")
        with job_session(loaded.config, verbose) as spark:
            report_stored(spark, loaded.config, run, destination)
        print(plain(loaded.secrets.hide(f"Report: {destination}")))
    command.exit()


@app.command()
def demo(verbose: Verbose = False) -> None:
    """Run two worked examples on a local Spark, writing under ./out."""
    command = _Command(verbose)
    with command.guarded():
        from spark_eval.session import job_session

        folder = Path(__file__).with_name("examples")
        examples = [command.load(folder / name, None) for name in ("forecast.yaml", "campaign.yaml")]
        with job_session(examples[0].config, verbose) as spark:
            for loaded in examples:
                with Steps() as progress:
                    _evaluate(spark, loaded, progress)
    command.exit()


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
    app(arguments, prog_name="spark-eval")
