"""An Airflow 3 operator. It needs the `airflow` extra."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from uuid import uuid4

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from spark_eval.errors import ConfigError, ExitCode
from spark_eval.verdict import Verdict

# Where each cluster manager tells the driver's exit code. In cluster mode, spark-submit's own is always 1.
_DRIVER_EXIT = re.compile(
    r"Kubernetes spark exit code is: (\d+)|exit_code=(\d+)|User application exited with (?:status )?(\d+)"
)


class SparkEvalOperator(SparkSubmitOperator):
    """Runs a config through spark-submit.

    A failed gate or a bad config fails the task at once; any other failure is retried. The verdict is pushed to XCom
    under the key `verdict`, pass or fail, and is also the return value.

    :param config: The YAML file, on the Airflow worker.
    :param variables: Values for the config's variables. `ds` is the run's date unless given here.
    :param verdict_dir: In cluster mode, a folder or object-store URL that the driver can write and this worker read.
        Without it the verdict is the exit code alone, where the cluster manager tells it.
    """

    application: str
    application_args: list[Any] | None
    files: str | None
    template_fields: Sequence[str] = (*SparkSubmitOperator.template_fields, "config", "variables", "verdict_dir")

    def __init__(
        self, *, config: str, variables: Mapping[str, Any] | None = None, verdict_dir: str | None = None, **kwargs: Any
    ) -> None:
        # YARN would run the whole job again after a failed gate. A durable task would need its REST API.
        conf = {"spark.yarn.maxAppAttempts": "1", **(kwargs.pop("conf", None) or {})}
        super().__init__(**{"application": "", "name": "spark-eval", "durable": False, **kwargs}, conf=conf)
        self.config, self.variables, self.verdict_dir = config, dict(variables or {}), verdict_dir

    def execute(self, context: Any) -> dict[str, Any]:
        # A run that an asset or a person triggered may have no logical date.
        date = context.get("logical_date") or context["dag_run"].run_after
        variables = {"ds": date.strftime("%Y-%m-%d")} | {name: str(value) for name, value in self.variables.items()}
        verdict = self._checked(variables) or self._submitted(context, variables)
        outcome = asdict(verdict) | {
            "exit_code": int(verdict.exit_code),
            "passed": verdict.exit_code == ExitCode.PASSED,
        }
        context["ti"].xcom_push(key="verdict", value=outcome)
        if verdict.exit_code == ExitCode.GATE:
            raise AirflowFailException(f"A gate failed.\n{verdict.message}")
        if verdict.exit_code == ExitCode.CONFIG:
            raise AirflowFailException(f"The config is wrong.\n{verdict.message}")
        if verdict.exit_code != ExitCode.PASSED:
            raise AirflowException(f"spark-eval stopped with exit code {verdict.exit_code}.\n{verdict.message}")
        return outcome

    def _checked(self, variables: dict[str, str]) -> Verdict | None:
        """A bad config never reaches the cluster. The driver's environment is not this worker's, so is not checked."""
        from spark_eval.config import load_config

        try:
            load_config(self.config, variables, lenient=lambda name, key: name.startswith("env:"))
        except ConfigError as error:
            return Verdict(ExitCode.CONFIG, message=str(error))
        return None

    def _submitted(self, context: Any, variables: dict[str, str]) -> Verdict:
        from spark_eval.io.files import read_text

        in_cluster = self._get_hook()._connection["deploy_mode"] == "cluster"
        with TemporaryDirectory() as folder:
            # Plain names, because --files is a comma-separated list of URIs.
            config, script = Path(folder, "spark_eval_config.yaml"), Path(folder, "spark_eval_job.py")
            config.write_bytes(Path(self.config).read_bytes())
            script.write_text('import sys\n\nfrom spark_eval.cli import main\n\nmain(["run", *sys.argv[1:]])\n')
            shared = self.verdict_dir or (None if in_cluster else folder)
            told = shared and f"{shared.rstrip('/')}/verdict-{uuid4().hex}.json"

            self.application = self.application or str(script)
            if in_cluster:
                self.files = ",".join(filter(None, [self.files, str(config)]))
            self.application_args = [
                config.name if in_cluster else str(config),
                *(f"--var={name}={value}" for name, value in variables.items()),
                *([f"--verdict={told}"] if told else []),
                *(self.application_args or []),
            ]
            failure = None
            try:
                super().execute(context)
            except (AirflowException, RuntimeError) as error:
                failure = error
            if told:
                try:
                    return Verdict(**json.loads(read_text(told, (self.conf or {}).get)))
                except OSError:
                    self.log.info("The driver left no verdict.")
        if failure is None:
            return Verdict(ExitCode.PASSED)
        found = _DRIVER_EXIT.search(str(failure))
        return Verdict(
            int(found[found.lastindex or 0]) or ExitCode.BROKE if found else ExitCode.BROKE, message=str(failure)
        )
