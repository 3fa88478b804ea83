#!/usr/bin/env bash
# Installs the Debian packages whose program is missing. Arguments are PROGRAM:PACKAGE; a program may be a glob.
set -euo pipefail

missing=()
for pair in "$@"; do
  command -v "${pair%:*}" >/dev/null || compgen -G "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
done
if ((${#missing[@]})); then
  as_root=()
  ((EUID == 0)) || as_root=(sudo)
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq "${missing[@]}" >/dev/null
fi
