# shellcheck shell=bash
# Sourced by the other scripts. It moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export PATH="$PWD/.venv/bin:$PWD/.conda/bin:$PATH"

# Formatting differs between releases, and older clang-tidy spends minutes in LibTorch's headers.
export llvm=22

say() { printf '== %s\n' "$*" >&2; }

# Installs those of the named Debian packages that are missing, unless conda stands in for them.
# It fails with status 3 if there is no apt, or no way to become root.
apt_install() {
  [[ ! -d .conda ]] || return 0
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  if ! { type -P apt-get && "${as_root[@]}" true; } >/dev/null 2>&1; then
    say "apt cannot install ${missing[*]}"
    return 3
  fi
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2 &&
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
      apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# build FOLDER TARGET... A file that includes LibTorch takes over a gigabyte to compile.
build() {
  local by_memory=$(($(awk '/MemAvailable/ {print $2}' /proc/meminfo) / 2000000 + 1))
  local cores
  cores=$(nproc)
  cmake --build "$1" --parallel $((cores < by_memory ? cores : by_memory)) --target "${@:2}" >&2
}

# The GCC that setup.sh chose, and its folder for clang's tools, which would pick the system's.
compiler() { sed -n 's/^CMAKE_CXX_COMPILER:[A-Z]*=//p' build/CMakeCache.txt; }
gcc_folder() { dirname "$("$(compiler)" -print-libgcc-file-name)"; }
