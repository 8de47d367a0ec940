#!/bin/sh
# SPDX-License-Identifier: MIT
# What `./run.sh test [--fast]` runs, once the tools are on PATH.
set -eu
cd "$(dirname "$0")/.."
case $* in
'' | --fast) ;;
*) echo "usage: ./run.sh test [--fast]" >&2; exit 2 ;;
esac
cache=${XDG_CACHE_HOME:-$HOME/.cache}/smiscope

ruff check --no-cache
ruff format --no-cache --check
lint-imports --no-cache --no-logo
find run.sh firmware runner smi-driver stap-scripts tests workloads -name '*.sh' \
	-exec shellcheck .ci/run stap-scripts/smistap stap-scripts/ftrace-ticks {} +
mypy --cache-dir "$cache/mypy"

if [ "$*" = --fast ]; then
	exec pytest -q -n 2 -m 'not vm and not slow'
fi
smiscope vm build --target vm --target vm:kernel=rt --target vm:kernel=old --target vm:kernel=new
# Each worker has one VM at a time, so the tests that link two VMs go alone.
pytest -q -n 2 --dist loadgroup -m 'not pair' --durations 15
pytest -q -m pair
