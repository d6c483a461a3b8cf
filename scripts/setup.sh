#!/usr/bin/env bash
# From a fresh Debian or Ubuntu machine to .venv/ and build/bin/endprompt. It is safe to run again,
# and then does only what has changed. Arguments go to CMake, as in -DENDPROMPT_CUDA=OFF.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

apt_install ca-certificates ccache g++ ninja-build pkg-config python3 python3-venv \
  libcli11-dev libgloo-dev libgmock-dev libgtest-dev libpcre2-dev libsentencepiece-dev \
  libspdlog-dev libutf8proc-dev libxxhash-dev libyaml-cpp-dev nlohmann-json3-dev

driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null |
  grep -m1 -oE '^[0-9]+' || true)
packages=(torch==2.11.0)
if [[ -n $driver ]] && ((driver < 580)); then
  say "driver $driver is too old for CUDA 13: using torch 2.10, which needs a CUDA 12 nvcc on PATH"
  packages=(torch==2.10.0)
elif [[ -n $driver ]]; then  # A GPU node often has no nvcc, or another version's.
  packages+=('cuda-toolkit[nvcc,cccl,crt,nvvm]==13.0.*')
fi

wanted=$({ echo "$PWD ${packages[*]}" && cat scripts/requirements*.txt; } | sha256sum)
if [[ $(cat .venv/installed 2>/dev/null) != "$wanted" ]]; then
  say "installing ${packages[*]} and the Python packages into .venv"
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  python -m pip install --quiet "${packages[@]}" \
    -r scripts/requirements.txt -r scripts/requirements-eval.txt >&2
  python -m pip install --quiet --no-deps -r scripts/requirements-data.txt >&2
  # NVIDIA's nvcc wheel links from lib64, and ships lib.
  for nvcc in .venv/lib/python3*/site-packages/nvidia/cu13/bin/nvcc; do
    [[ ! -x $nvcc ]] || ln -sfn lib "${nvcc%/bin/nvcc}/lib64"
  done
  echo "$wanted" >.venv/installed
  rm -f build/CMakeCache.txt
fi

if (($#)) || [[ ! -f build/CMakeCache.txt || ! -f build/build.ninja ]]; then
  cmake -S . -B build -G Ninja "$@" >&2
fi
build --target endprompt
