"""spark-submit jobs/evaluate.py CONFIG [--var NAME=VALUE ...]"""

import sys

from spark_eval.cli import run_script

if __name__ == "__main__":
    run_script(sys.argv[1:])
