"""Evaluate each day's churn scores, and publish them only if the gates hold.

Needs the connection `spark_default`, and the Airflow variable `churn_root`: the folder or URL that holds `scores`.
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG, task

from spark_eval.airflow import SparkEvalOperator

with DAG("churn_evaluation", schedule="@daily", start_date=datetime(2026, 1, 1, tzinfo=UTC), catchup=False):
    evaluate = SparkEvalOperator(
        task_id="evaluate",
        config=str(Path(__file__).with_name("churn.yaml")),
        variables={"root": "{{ var.value.churn_root }}"},
        retries=2,
        retry_delay=timedelta(minutes=10),
    )

    @task
    def publish(verdict: dict) -> str:
        print(f"Run {verdict['run']} passed. Its report is {verdict['report']}")
        return verdict["run"]

    publish(evaluate.output)
