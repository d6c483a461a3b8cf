#!/usr/bin/env bash
# Packs build/bundle.tar.gz: all that scripts/gpu_check.sh needs on an offline node that has only
# Python with torch 2.11.0+cu130 and transformers, and a glibc as new as this machine's.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

readonly most_bytes=$((64 << 20))
install() { python -m pip install --quiet --no-compile --no-warn-conflicts "$@" >&2; }

scripts/setup.sh
[[ -d build-bundle/site-packages/torch ]] ||
  install --group bundle --target build-bundle/site-packages
CXX=$(compiler) cmake --preset bundle -DCMAKE_PREFIX_PATH="$PWD/.conda" >&2
programs=(endprompt ops_test dump_tensors)
build build-bundle "${programs[@]}"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle=$stage/endprompt
mkdir -p "$bundle"/{build/{bin,lib,libexec},sanitizer}
tar -c --exclude=__pycache__ configs scripts tests pyproject.toml LICENSE | tar -x -C "$bundle"
cp -r build-bundle/lib/endprompt "$bundle/build/lib"
mkdir -p "$bundle/build/share/endprompt"
ln -s ../../../configs "$bundle/build/share/endprompt/configs"  # Where recipes are found by name.
for program in "${programs[@]}"; do
  strip -o "$bundle/build/bin/$program" "build-bundle/bin/$program"
done
strip -o "$bundle/build/libexec/endprompt-libtorch" build-bundle/libexec/endprompt-libtorch

install --target "$bundle/python" 'pytest>=9.2,<10'
install --no-deps --target "$stage/tool" 'nvidia-cuda-sanitizer-api==13.0.*'  # The driver's release.
cp -t "$bundle/sanitizer" "$stage"/tool/nvidia/*/{bin/compute-sanitizer,lib/*.so}

tar -czf build/bundle.tar.gz -C "$stage" endprompt
du -h build/bundle.tar.gz
(($(stat -c %s build/bundle.tar.gz) <= most_bytes)) || { say "the nodes take 64 MiB at most" && exit 1; }
