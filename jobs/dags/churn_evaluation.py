"""Each night, judge the churn scores whose labels have just become final, and publish only if the gates hold.

Needs the connection `spark_default`, and the Airflow variable `churn_root`: the folder or URL that holds `scores` and
`cancellations`. One run backfills any number of days:

    airflow dags trigger churn_evaluation --conf '{"days": 180}'
"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

from airflow.sdk import DAG, CronDataIntervalTimetable, task

from spark_eval.airflow import SparkEvalOperator

# A run covers the day that has just ended. With a plain "@daily", its date would be the day that is starting.
DAILY = CronDataIntervalTimetable("@daily", timezone="UTC")
FINISHED_DAY = "{{ (dag_run.data_interval_start or dag_run.run_after - macros.timedelta(days=1)) | ds }}"

with DAG(
    "churn_evaluation",
    schedule=DAILY,
    start_date=datetime(2026, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,  # neighbouring nights share their windows
    params={"days": 14},  # how far back to read
):
    evaluate = SparkEvalOperator(
        task_id="evaluate",
        config=str(Path(__file__).with_name("churn.yaml")),
        variables={"root": "{{ var.value.churn_root }}", "ds": FINISHED_DAY, "days": "{{ params.days }}"},
        retries=2,
        retry_delay=timedelta(minutes=10),
    )

    @task
    def publish(verdict: dict) -> str:
        print(f"Run {verdict['run']} passed. Its report is {verdict['report']}")
        return verdict["run"]

    publish(evaluate.output)
