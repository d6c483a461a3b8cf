#!/usr/bin/env bash
# From a fresh Debian or Ubuntu machine to .venv/ and build/bin/endprompt. It is safe to run again,
# and then does only what has changed. Arguments go to CMake, as in -DENDPROMPT_CUDA=OFF.
# With --conda first, it needs no root: environment.yml goes into .conda/, and apt is never used.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

if [[ ${1-} == --conda ]]; then
  shift
  if ! cmp -s environment.yml .conda/environment.yml; then
    conda=$(type -P micromamba mamba conda | head -n 1) || true
    [[ -n $conda ]] || { say "--conda needs micromamba, mamba or conda on PATH" && exit 2; }
    rm -rf .conda .venv build
    "$conda" env create --yes --quiet --prefix "$PWD/.conda" --file environment.yml >&2
    cp environment.yml .conda/
  fi
fi

apt_install ca-certificates ccache g++ ninja-build pkg-config python3 python3-venv \
  libcli11-dev libgmock-dev libgtest-dev libpcre2-dev libsentencepiece-dev \
  libspdlog-dev libutf8proc-dev libxxhash-dev libyaml-cpp-dev libzstd-dev nlohmann-json3-dev \
  zlib1g-dev

driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null |
  grep -m1 -oE '^[0-9]+' || true)
packages=()
if [[ -n $driver ]] && ((driver < 580)); then
  say "driver $driver is too old for CUDA 13: using torch 2.10, which needs a CUDA 12 nvcc on PATH"
  packages=(torch==2.10.0)
elif [[ -n $driver ]]; then  # A GPU node often has no nvcc, or another version's.
  packages=('cuda-toolkit[nvcc,cccl,crt,nvvm]==13.0.2')
fi

wanted=$({ echo "$PWD ${packages[*]}" && cat pyproject.toml; } | sha256sum)
if [[ $(cat .venv/installed 2>/dev/null) != "$wanted" ]]; then
  say "installing torch and the other Python packages into .venv"
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  install() { .venv/bin/python -m pip install --quiet "$@" >&2; }
  install 'pip>=26.3'
  install --only-deps .
  install --group development "${packages[@]}"
  install --group data --no-deps
  echo "$wanted" >.venv/installed
  rm -f build/CMakeCache.txt
fi

if (($#)) || [[ ! -f build/CMakeCache.txt || ! -f build/build.ninja ]]; then
  cmake -S . -B build -G Ninja -DCMAKE_PREFIX_PATH="$PWD/.conda" "$@" >&2
fi
build --target endprompt endprompt_shared
