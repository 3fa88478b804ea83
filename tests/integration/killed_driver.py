"""Runs a job, and kills it, JVM and all, in mid-write. Arguments: the write's number, then the command's."""

import os
import signal
import sys
import threading
from itertools import count
from pathlib import Path

from spark_eval.cli import main
from spark_eval.store import folder

write, writes = folder.write_partition, count()


def kill_when_writing(path):
    while not any(Path(path, "_temporary").glob("*")):
        pass
    os.killpg(0, signal.SIGKILL)


def doomed(rows, path):
    if next(writes) == int(sys.argv[1]):
        killer = threading.Thread(target=kill_when_writing, args=[path])
        killer.start()
    write(rows, path)


folder.write_partition = doomed
main(sys.argv[2:])
