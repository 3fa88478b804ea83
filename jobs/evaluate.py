"""spark-submit jobs/evaluate.py CONFIG [--var NAME=VALUE ...]"""

import sys

from spark_eval.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
