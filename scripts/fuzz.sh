#!/usr/bin/env bash
# Fuzzes the readers of model files, configs and corpora under the address and undefined-behaviour
# sanitizers. A finding stops it and lands in build-fuzz/; make it a test.
#
#   scripts/fuzz.sh [SECONDS_FOR_EACH] [FILE...]

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

seconds=${1:-60}
files=("${@:2}")
((${#files[@]})) || files=(model.safetensors tokenizer.json config.json train.json train.yaml rows.json)

scripts/setup.sh
apt_install "clang-$llvm" "libclang-rt-$llvm-dev" "libomp-$llvm-dev"
CXX=clang++-$llvm CXXFLAGS=--gcc-install-dir=$(gcc_folder) cmake --preset fuzz >&2
build build-fuzz fuzz

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
for file in "${files[@]}"; do
  say "$file"
  cp -r tests/fuzz/seeds "$scratch/$file"
  mkdir -p "build-fuzz/corpus/$file"
  cp tests/fuzz/seeds/"$file"* "build-fuzz/corpus/$file"
  ENDPROMPT_FUZZ=$scratch/$file/$file OMP_NUM_THREADS=1 build-fuzz/bin/fuzz -max_total_time="$seconds" \
    -timeout=10 -verbosity=0 -print_final_stats=1 -artifact_prefix="build-fuzz/$file-" "build-fuzz/corpus/$file"
done
