#!/usr/bin/env bash
# Sets up, builds and runs every test. Arguments go to pytest.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

scripts/setup.sh
apt_install iproute2 procps time  # The tests watch processes, sockets and memory.
build --target all
ctest --test-dir build --output-on-failure
python -m pytest "$@"
