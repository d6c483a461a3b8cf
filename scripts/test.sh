#!/usr/bin/env bash
# Sets up, builds and runs every test. Arguments go to pytest.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

scripts/setup.sh
apt_install iproute2 procps time  # The tests watch processes, sockets and memory.
[[ -d .venv/transformers4 ]] ||
  python -m pip install --quiet --no-deps --group transformers4 --target .venv/transformers4 >&2
build build all
ctest --test-dir build --output-on-failure --parallel
# Many tests wait on a process, so there is a worker more than the cores. Each may take 4 GB.
cores=$(nproc)
python -m pytest --numprocesses $((cores < 4 ? cores + 1 : 4)) --dist worksteal "$@"
