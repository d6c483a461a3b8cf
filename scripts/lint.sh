#!/usr/bin/env bash
# Checks the formatting and runs the linters, on the tests too. With --fix it only reformats.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

apt_install "clang-format-$llvm" "clang-tidy-$llvm" "libomp-$llvm-dev" shellcheck
mapfile -t cpp < <(find apps include src tests -name '*.h' -o -name '*.cpp' -o -name '*.cu')

if [[ ${1-} == --fix ]]; then
  "clang-format-$llvm" -i "${cpp[@]}"
  ruff format --quiet
  exit
fi

scripts/setup.sh -DENDPROMPT_STRICT=ON
say "clang-format, ruff, mypy, shellcheck"
"clang-format-$llvm" --dry-run --Werror "${cpp[@]}"
ruff format --check
ruff check
mypy
shellcheck --external-sources scripts/*.sh scripts/*.sbatch tests/*/*.sh .ci/run

# clang cannot read nvcc's command line; nvcc compiles the .cu file with warnings as errors.
say "clang-tidy"
"run-clang-tidy-$llvm" -quiet -extra-arg="--gcc-install-dir=$(gcc_folder)" -p build -j "$(nproc)" '\.(cpp|cxx)$'
