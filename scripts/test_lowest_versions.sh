#!/usr/bin/env bash
# Runs the tests on the lowest version of each dependency that pyproject.toml allows, in an
# environment of their own. Arguments go to pytest.
set -euo pipefail
VENV=${LOWEST_VENV:-$(dirname "$0")/../.venv-lowest}
source "$(dirname "$0")/environment.sh"
[[ -x $venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$venv"
venv=$(cd "$venv" && pwd)
PATH=$venv/bin:$PATH
cd "$project"

# pip cannot choose the lowest versions. The test tools get the newest that work with them.
pip install --quiet --disable-pip-version-check uv
uv pip compile --quiet --python "$venv/bin/python" --resolution lowest-direct --no-deps \
  --extra classify --extra dask --extra hdf5 --extra parquet --extra python2 \
  pyproject.toml >"$venv/lowest.txt"
echo 'grpcio-tools<1.65' >>"$venv/lowest.txt" # later ones write code for a newer protobuf
uv pip install --quiet --python "$venv/bin/python" --constraint "$venv/lowest.txt" --editable '.[dev]'
pytest --numprocesses auto --dist loadfile -m 'not (install or caffe or mxnet or torch)' "$@"
