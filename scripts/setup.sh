#!/usr/bin/env bash
# From a fresh Linux machine to .venv/ and build/bin/endprompt. It is safe to run again, and then
# does only what has changed. Arguments go to CMake, as in -DENDPROMPT_CUDA=OFF.
#
# The libraries come from apt where the system has GCC 16 and Python 3.11. Elsewhere, or with
# --conda first, environment.yml goes into .conda/, which needs no root.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

find_gcc() {
  local compiler
  for compiler in ${CXX:-g++ g++-16}; do
    if (($("$compiler" -dumpversion 2>/dev/null | cut -d. -f1) + 0 >= 16)); then
      type -P "$compiler"
      return
    fi
  done
  return 1
}

# Says why not, if the system will not do.
use_system() {
  find_gcc >/dev/null || { say "GCC 16 is not on PATH" && return 1; }
  python3 -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null ||
    { say "Python 3.11 or later is not on PATH" && return 1; }
  apt_install ca-certificates ccache ninja-build pkg-config python3-venv \
    libbz2-dev liblzma-dev rapidjson-dev \
    libcli11-dev libgmock-dev libgtest-dev libpcre2-dev libsentencepiece-dev libspdlog-dev \
    libutf8proc-dev libxxhash-dev libyaml-cpp-dev libzstd-dev nlohmann-json3-dev zlib1g-dev ||
    { (($? == 3)) && return 1 || exit 1; }
}

use_conda() {
  unset CXX
  ! cmp -s environment.yml .conda/environment.yml || return 0
  local conda
  conda=$(type -P micromamba mamba conda | head -n 1) || true
  if [[ -z $conda ]]; then
    say "put micromamba, mamba or conda on PATH and run this again: it then needs no root and no system compiler"
    exit 2
  fi
  say "installing GCC 16, Python and the libraries into .conda"
  rm -rf .conda
  "$conda" env create --yes --prefix "$PWD/.conda" --file environment.yml >&2
  rm -rf .venv build # They belong to another Python and compiler.
  cp environment.yml .conda/
  hash -r
}

if [[ ${1-} == --conda ]]; then
  shift
  use_conda
elif [[ -d .conda ]] || ! use_system; then
  use_conda
fi
compiler=$(find_gcc)

driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null |
  grep -m1 -oE '^[0-9]+' || true)
if ((${driver:-580} < 580)); then
  say "driver $driver is older than 580: a data-centre GPU needs NVIDIA's forward-compatibility package, cuda-compat-13-2"
fi

wanted=$({ echo "$PWD" && cat pyproject.toml; } | sha256sum)
if [[ $(cat .venv/installed 2>/dev/null) != "$wanted" ]]; then
  say "installing torch and the other Python packages into .venv"
  [[ -x .venv/bin/pip ]] || python3 -m venv .venv
  install() { .venv/bin/python -m pip install --quiet "$@" >&2; }
  install 'pip>=26.3'
  install --only-deps .
  install --group development
  install --group data --no-deps
  echo "$wanted" >.venv/installed
  rm -f build/build.ninja
fi

# Options that were given earlier stay, unless the compiler has changed.
toolchain=$(echo "$PWD" && "$compiler" --version)
if [[ $(cat build/toolchain 2>/dev/null) != "$toolchain" ]]; then
  rm -rf build/CMakeCache.txt build/CMakeFiles
  mkdir -p build && echo "$toolchain" >build/toolchain
fi

if (($#)) || [[ ! -f build/CMakeCache.txt || ! -f build/build.ninja ]]; then
  CXX=$compiler cmake --preset default -DCMAKE_PREFIX_PATH="$PWD/.conda" "$@" >&2
fi
build build endprompt endprompt_shared
