"""An Airflow 3 operator. It needs the `airflow` extra."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk.exceptions import AirflowException, AirflowFailException

from spark_eval.errors import ConfigError, ExitCode
from spark_eval.verdict import Verdict

if TYPE_CHECKING:
    from spark_eval.config import LoadedConfig

# Where each cluster manager tells the driver's exit code. In cluster mode, spark-submit's own is always 1.
_DRIVER_EXIT = re.compile(
    r"Kubernetes spark exit code is: (\d+)|exit_code=(\d+)|User application exited with (?:status )?(\d+)"
)
_SCRIPT = "import sys\n\nfrom spark_eval.cli import run_script\n\nrun_script(sys.argv[1:])\n"
_DEPLOY_MODE = "spark.submit.deployMode"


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
    conf: dict[Any, Any] | None
    _deploy_mode: str | None
    template_fields: Sequence[str] = (*SparkSubmitOperator.template_fields, "config", "variables", "verdict_dir")

    def __init__(
        self,
        *,
        config: str,
        variables: Mapping[str, Any] | None = None,
        verdict_dir: str | None = None,
        # Named, since `default_args` fills only the arguments that a signature has.
        name: str = "spark-eval",
        durable: bool = False,  # a durable task on YARN would need its REST API
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, durable=durable, **kwargs)
        self.config, self.variables, self.verdict_dir = config, dict(variables or {}), verdict_dir

    def execute(self, context: Any) -> dict[str, Any]:
        # A run that an asset or a person triggered may have no logical date.
        date = context.get("logical_date") or context["dag_run"].run_after
        try:
            verdict = self._submitted(context, self._checked(date.strftime("%Y-%m-%d")))
        except ConfigError as error:
            verdict = Verdict(ExitCode.CONFIG, message=str(error))
        verdict = replace(verdict, message=self._without_settings(verdict.message))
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

    def _checked(self, day: str) -> LoadedConfig:
        """A bad config never reaches the cluster. The driver's environment is not this worker's, so is not checked."""
        from spark_eval.config import load_config

        variables = {"ds": day} | {name: str(value) for name, value in self.variables.items()}
        return load_config(self.config, variables, lenient=lambda name, key: name.startswith("env:"))

    def _without_settings(self, message: str) -> str:
        from spark_eval.config.secrets import Secrets

        secrets = Secrets()
        for value in (*(self.conf or {}).values(), *(self.env_vars or {}).values()):
            secrets.add(str(value))
        return secrets.hide(message)

    def _in_cluster(self) -> bool:
        """As spark-submit decides it. The hook has to know too, to follow the driver to its end."""
        mode = self._get_hook()._connection["deploy_mode"] or (self.conf or {}).get(_DEPLOY_MODE)
        if not mode and self.properties_file and Path(self.properties_file).is_file():
            found = re.findall(rf"(?m)^\s*{_DEPLOY_MODE}[\s=:]+(\w+)", Path(self.properties_file).read_text())
            mode = found[-1] if found else None
        self._deploy_mode = mode
        return mode == "cluster"

    def _submitted(self, context: Any, loaded: LoadedConfig) -> Verdict:
        from spark_eval.spark.files import own_file

        # YARN would run the whole job again after a failed gate.
        self.conf = {"spark.yarn.maxAppAttempts": "1", **(self.conf or {})}
        in_cluster = self._in_cluster()
        if in_cluster and not (self._yarn_track_via_rm_api or self._track_driver_via_k8s_api):
            # Otherwise spark-submit may return 0 as soon as the job is accepted.
            self.conf |= {f"spark.{at}.waitAppCompletion": "true" for at in ("yarn.submit", "kubernetes.submission")}
        with TemporaryDirectory() as folder:
            # Plain names, because --files is a comma-separated list of URIs.
            config, script = Path(folder, "spark_eval_config.yaml"), Path(folder, "spark_eval_job.py")
            config.write_bytes(Path(self.config).read_bytes())
            script.write_text(_SCRIPT)
            shared = self.verdict_dir or (None if in_cluster else folder)
            told = (
                own_file(f"{shared.rstrip('/')}/verdict-{uuid4().hex}.json", "verdict_dir", self.conf.get)
                if shared
                else None
            )

            self.application = self.application or str(script)
            if in_cluster:
                self.files = ",".join(filter(None, [self.files, str(config)]))
            unasked = {"ds"} & {*loaded.unused} - self.variables.keys()
            self.application_args = [
                config.name if in_cluster else str(config),
                *(f"--var={name}={value}" for name, value in loaded.variables.items() if name not in unasked),
                *([f"--verdict={told.url}"] if told else []),
                *(self.application_args or []),
            ]
            failure = None
            try:
                super().execute(context)
            except (AirflowException, RuntimeError) as error:
                failure = error
            if told:
                with suppress(OSError, ValueError):
                    return Verdict(**json.loads(told.read()))
        if failure is None:
            lost = Verdict(ExitCode.BROKE, message="spark-submit returned 0, but the driver left no verdict.")
            return lost if told else Verdict(ExitCode.PASSED)
        # The error's own text holds the command line, with every setting.
        found = _DRIVER_EXIT.search(str(failure))
        code = (found and int(found[found.lastindex or 0])) or ExitCode.BROKE
        return Verdict(code, message="spark-submit failed, and the driver left no verdict. See the task's log.")
