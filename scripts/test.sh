#!/usr/bin/env bash
# Installs what the checks need, then runs the linters and the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
install_project '[dev]'

cd "$project"
ruff check
ruff format --check
mypy
lint-imports --no-logo
pytest --numprocesses auto --dist loadfile "$@"
