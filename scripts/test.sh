#!/usr/bin/env bash
# Sets up, builds and runs every test. Arguments go to pytest.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

scripts/setup.sh
apt_install iproute2 procps time  # The tests watch processes, sockets and memory.
[[ -d .venv/transformers4 ]] ||
  python -m pip install --quiet --no-deps --group transformers4 --target .venv/transformers4 >&2
build --target all
ctest --test-dir build --output-on-failure
python -m pytest "$@"
