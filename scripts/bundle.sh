#!/usr/bin/env bash
# Packs build/bundle.tar.gz: all that scripts/gpu_check.sh needs on an offline node that has only
# Python with torch and transformers, and a glibc and libstdc++ as new as this machine's.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

scripts/setup.sh
programs=(endprompt ops_test dump_tensors)
build --target "${programs[@]}"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT
bundle=$stage/endprompt
mkdir -p "$bundle"/{build/bin,lib,sanitizer}
tar -c --exclude=__pycache__ configs scripts tests pyproject.toml LICENSE | tar -x -C "$bundle"

for program in "${programs[@]}"; do
  strip -o "$bundle/build/bin/$program" "build/bin/$program"
  # With no path to this machine's LibTorch left in it, a rehearsal here proves something.
  cmake -DPROGRAM="$bundle/build/bin/$program" -P cmake/RemoveRpath.cmake
  ldd "build/bin/$program" |
    awk '$3 ~ /^\// && $3 !~ /site-packages/ &&
         $1 !~ /^lib(c|m|mvec|dl|rt|pthread|util|gcc_s|stdc\+\+|gomp|cuda)\./ {print $3}' |
    xargs -r cp -L -t "$bundle/lib"
done

python -m pip install --quiet --no-compile --no-warn-conflicts --target "$bundle/python" 'pytest>=9,<10' >&2
python -m pip install --quiet --no-deps --target "$stage/tool" 'nvidia-cuda-sanitizer-api==13.0.*' >&2
cp -t "$bundle/sanitizer" "$stage"/tool/nvidia/*/{bin/compute-sanitizer,lib/*.so}

tar -czf build/bundle.tar.gz -C "$stage" endprompt
du -h build/bundle.tar.gz
