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
  "$python" -m uv venv --quiet --allow-existing --python "$2" "$tools/$1"
  "$python" -m uv pip install --quiet --python "$tools/$1/bin/python" "${@:3}"
}
newest=$(python3.15 -c 'import sys; print(sys.executable)')
environment newest "$newest" --editable '.[dev,connect]'
environment newest_workers "$newest" numpy pandas pyarrow
environment sail "$newest" --editable '.[dev,sail]'
environment airflow "$newest" --editable '.[airflow]'
environment workers "$python" numpy pandas pyarrow
# The lowest versions that pyproject.toml allows.
environment oldest "$python" --editable '.[dev]' 'pyspark==4.1.*' 'numpy==2.3.*' 'pandas==2.3.*' 'pyarrow==22.*'
environment oldest_airflow "$python" --editable '.[airflow]' 'apache-airflow==3.2.0' 'apache-airflow-providers-apache-spark==6.3.0'

# Iceberg is built per Spark version, and for none after 4.1, whose Hadoop is 3.4.2.
for jar in \
  org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:1.12.0 \
  io.delta:delta-{spark_4.1_2.13,storage,kernel-api,kernel-defaults,kernel-unitycatalog}:4.4.1 \
  org.postgresql:postgresql:42.7.15 \
  org.apache.hadoop:hadoop-aws:3.4.2 \
  software.amazon.s3.analyticsaccelerator:analyticsaccelerator-s3:1.2.1 \
  software.amazon.awssdk:bundle:2.29.52; do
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
