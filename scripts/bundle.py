"""Build an environment archive for `spark-submit --archives`: this package and its libraries, without PySpark.

python -m scripts.bundle ARCHIVE.tar.gz
"""

import subprocess
import sys
import tarfile
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]

# Spark puts its own PySpark on PYTHONPATH. The interpreter is the node's, of the version that the libraries are for.
LAUNCHER = f"""#!/bin/sh
PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$(cd "$(dirname "$0")/../lib" && pwd)"
export PYTHONPATH
exec "${{SPARK_EVAL_PYTHON:-python{sys.version_info.major}.{sys.version_info.minor}}}" "$@"
"""


def main(archive):
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    with tempfile.TemporaryDirectory() as folder:
        install = [sys.executable, "-m", "pip", "install", "--quiet", "--no-compile", "--target", f"{folder}/lib"]
        subprocess.run([*install, *(each for each in dependencies if not each.startswith("pyspark"))], check=True)
        subprocess.run([*install, "--no-deps", "--upgrade", ROOT], check=True)
        launcher = Path(folder, "bin", "python")
        launcher.parent.mkdir()
        launcher.write_text(LAUNCHER)
        launcher.chmod(0o755)
        Path(archive).parent.mkdir(parents=True, exist_ok=True)
        with tarfile.open(archive, "w:gz", compresslevel=1) as tar:
            for name in ("bin", "lib"):
                tar.add(Path(folder, name), name)
    print(archive)


if __name__ == "__main__":
    main(*sys.argv[1:])
