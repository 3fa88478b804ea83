"""Evaluate each day's churn scores, and publish them only if the gates hold.

Needs the connection `spark_default`, and the Airflow variable `churn_root`: the folder or URL that holds `scores`.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG, CronDataIntervalTimetable, task

from spark_eval.airflow import SparkEvalOperator

# A run covers the day that has just ended. With a plain "@daily", its date would be the day that is starting.
DAILY = CronDataIntervalTimetable("@daily", timezone="UTC")
FINISHED_DAY = "{{ (dag_run.data_interval_start or dag_run.run_after - macros.timedelta(days=1)) | ds }}"

with DAG("churn_evaluation", schedule=DAILY, start_date=datetime(2026, 1, 1, tzinfo=UTC), catchup=False):
    evaluate = SparkEvalOperator(
        task_id="evaluate",
        config=str(Path(__file__).with_name("churn.yaml")),
        variables={"root": "{{ var.value.churn_root }}", "ds": FINISHED_DAY},
        retries=2,
        retry_delay=timedelta(minutes=10),
    )

    @task
    def publish(verdict: dict) -> str:
        print(f"Run {verdict['run']} passed. Its report is {verdict['report']}")
        return verdict["run"]

    publish(evaluate.output)
