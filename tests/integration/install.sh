#!/usr/bin/env bash
# Puts what the integration tests run against into .cache/integration. The argument is the project's Python.
set -euo pipefail
python=$1
cd "$(dirname "$0")/../.."
tools=$PWD/.cache/integration
mkdir -p "$tools/jars"

tests/integration/debian.sh mvn:maven '/usr/lib/postgresql/*/bin/initdb:postgresql'

"$python" -m pip install --quiet uv
environment() {
  "$python" -m uv venv --quiet --allow-existing --python "$python" "$tools/$1"
  "$python" -m uv pip install --quiet --python "$tools/$1/bin/python" "${@:2}"
}
environment spark35 --editable '.[dev]' 'pyspark==3.5.*'
environment sail --editable '.[dev,sail]'
environment airflow --editable '.[airflow]'
environment workers numpy 'pandas<3' pyarrow
# The lowest versions that pyproject.toml and docs/deployment.md allow.
environment oldest_airflow --editable '.[airflow]' 'apache-airflow==3.2.0' 'apache-airflow-providers-apache-spark==6.3.0'
environment oldest_workers 'numpy==1.24.*' 'pandas==2.0.*' 'pyarrow==15.*'

# Iceberg and Delta are built per Spark version. These are for 3.5, whose Hadoop is 3.3.4.
for jar in \
  org.apache.iceberg:iceberg-spark-runtime-3.5_2.12:1.12.0 \
  io.delta:delta-spark_2.12:3.3.2 \
  io.delta:delta-storage:3.3.2 \
  org.postgresql:postgresql:42.7.15 \
  org.apache.hadoop:hadoop-aws:3.3.4 \
  com.amazonaws:aws-java-sdk-bundle:1.12.262; do
  IFS=: read -r _ name version <<<"$jar"
  [ -f "$tools/jars/$name-$version.jar" ] ||
    mvn --quiet --batch-mode dependency:copy -Dartifact="$jar" -DoutputDirectory="$tools/jars"
done

conda() {
  [ -x "$tools/$1/bin/$2" ] && return
  command -v micromamba >/dev/null || { echo "Install micromamba, which fetches $3." >&2; exit 1; }
  micromamba create --quiet --yes --prefix "$tools/$1" --channel conda-forge "$3"
}
conda seaweedfs weed seaweedfs
conda java21 java openjdk=21
