"""Runs the commands in a JSON file in one session of the chosen engine, and prints their exit codes."""

import json
import sys
from pathlib import Path

from spark_eval import cli
from spark_eval.spark.session import job_session

engine, commands = sys.argv[1], json.loads(Path(sys.argv[2]).read_text())
codes = []
with job_session({"spark.sql.session.timeZone": "Europe/Berlin"}, False, False, engine):
    for command in commands:
        try:
            cli.main(command)
        except SystemExit as stop:
            codes.append(int(stop.code))
print(json.dumps(codes))
