#!/usr/bin/env bash
# Installs what the checks need, then runs the linters and the tests. Arguments go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
install_project '[dev]'

cd "$project"
unset PYTHONDONTWRITEBYTECODE # or each process that a test starts compiles the package again
ruff check
ruff format --check
lint-imports --no-logo

# mypy keeps one core busy, so the tests need not wait for it. Its findings come last.
findings=$(mktemp)
trap 'rm -f "$findings"' EXIT
mypy >"$findings" 2>&1 &
type_check=$!
status=0
pytest --numprocesses auto --dist loadfile "$@" || status=$?
wait "$type_check" || status=$?
cat "$findings"
exit "$status"
