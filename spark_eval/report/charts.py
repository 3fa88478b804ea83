"""The charting library that goes into the page."""

import os
import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache

_BUNDLE = """import sys, vl_convert
sys.stdout.buffer.write(vl_convert.javascript_bundle("window.vegaEmbed = vegaEmbed;").encode())"""


@cache
def chart_library() -> Future[str]:
    """Bundling holds Python's lock for a second or two, so another process does it while the job goes on."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
    command = [sys.executable, "-P", "-c", _BUNDLE]
    return ThreadPoolExecutor(1).submit(lambda: subprocess.check_output(command, env=environment, encoding="utf-8"))
