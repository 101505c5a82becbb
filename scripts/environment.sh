# shellcheck shell=bash
# Sourced by demo.sh and test.sh: installs the project in .venv, and puts that on PATH.
# PYTHON chooses the interpreter, and VENV the place.

project=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=${VENV:-$project/.venv}

install_project() { # [EXTRAS]
  [[ -x $venv/bin/pip ]] || "${PYTHON:-python3}" -m venv "$venv"
  "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$project${1:-}"
  PATH=$venv/bin:$PATH
}
