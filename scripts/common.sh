# shellcheck shell=bash
# Sourced by the other scripts. It moves to the repository's root.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
export PATH="$PWD/.venv/bin:$PWD/.conda/bin:$PATH"

# Formatting differs between releases, and older clang-tidy spends minutes in LibTorch's headers.
export llvm=22

say() { printf '== %s\n' "$*" >&2; }

# Installs those of the named Debian packages that are missing, unless conda stands in for them.
apt_install() {
  [[ ! -d .conda ]] || return 0
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  say "installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2
}

# A file that includes LibTorch takes over a gigabyte to compile.
build() {
  local by_memory=$(($(awk '/MemAvailable/ {print $2}' /proc/meminfo) / 2000000 + 1))
  local cores
  cores=$(nproc)
  cmake --build build --parallel $((cores < by_memory ? cores : by_memory)) "$@" >&2
}
