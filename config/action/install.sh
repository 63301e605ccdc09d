#!/bin/sh
# Runs install.py, or the script given, with the first suitable Python:
# on PATH, in a manylinux image or in the tool cache.
suitable='import pyexpat, ssl, sys, zlib; sys.exit(sys.version_info < (3, 10))'
cache=${RUNNER_TOOL_CACHE-}/Python
IFS=:
for folder in $PATH /opt/python/cp3*/bin "$cache"/3.*/*/bin "$cache"/3.*/*; do
  for python in "$folder"/python "$folder"/python3 "$folder"/python3.[1-9][0-9] "$folder"/py; do
    if [ -x "$python" ] && "$python" -IS -c "$suitable" >/dev/null 2>&1; then
      exec "$python" -ISB -X utf8 "${1-$GITHUB_ACTION_PATH/install.py}"
    fi
  done
done
echo "::error::wheelgate needs Python 3.10 or later, and this job has none." \
  "Put actions/setup-python before this step."
exit 1
