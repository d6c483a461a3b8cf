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

apt_install "clang-$llvm" "libclang-rt-$llvm-dev" "libomp-$llvm-dev"
cmake -S . -B build-fuzz -G Ninja -DENDPROMPT_CUDA=OFF -DCMAKE_BUILD_TYPE=None \
  -DCMAKE_CXX_COMPILER="clang++-$llvm" \
  -DCMAKE_CXX_FLAGS='-O1 -g1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all' >&2
cmake --build build-fuzz --parallel "$(nproc)" --target fuzz >&2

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
