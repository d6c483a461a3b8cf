#!/usr/bin/env bash
# The acceptance run for a GPU node, from a checkout or from the bundle that bundle.sh packs. It
# needs no network, goes on past a failure, and writes one report.
#
#   scripts/gpu_check.sh [--device cuda|cpu] [--out DIR] [PART...]

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

device=cuda
out=${OUT:-$PWD/runs/gpu_check}
parts=()
while (($#)); do
  case $1 in
  --device) device=$2 && shift ;;
  --out) out=$(cd "$OLDPWD" && realpath -m "$2") && shift ;;
  *) parts+=("$1") ;;
  esac
  shift
done
all=(doctor operators suite sanitizer collectives gloo lifecycle memory
  train_speed fp8_speed distill_speed generate_speed batch_speed eval_speed extend_speed)
((${#parts[@]})) || parts=("${all[@]}")

# A bundle brings its small libraries and pytest, and finds LibTorch and CUDA in the node's Python.
if [[ -d sanitizer ]]; then
  torch=$(python3 -c 'import importlib.util as u; print(u.find_spec("torch").origin)')
  ln -sfn "${torch%/torch/__init__.py}" site-packages
  export PYTHONPATH=$PWD/python
  PATH=$PWD/sanitizer:$PATH
fi
export ENDPROMPT_TEST_DEVICE=$device HF_HUB_OFFLINE=1

readonly skipped=77 limit=470
tests=(python3 -m pytest -q --tb=short -p no:cacheprovider -m any_device)
backends=tests/distributed/test_backends.py
# transformers' fp32 state for all 32 blocks of 8B does not fit one card, so both sides get four.
speed=(--device cuda --shape llama3-8b --blocks 4 --rounds 2 --lengths 8192)
[[ $device == cuda ]] || speed=(--shape small --rounds 1 --lengths 1024)

run_part() {
  local command
  case $1 in
  doctor) command=(build/bin/endprompt doctor) ;;
  operators) command=(build/bin/ops_test "--gtest_filter=*/${device}_*") ;;
  suite) command=("${tests[@]}" tests/model tests/train/test_{steps,methods,lora,distill}.py tests/{infer,eval}) ;;
  sanitizer)
    [[ $device == cuda ]] || { echo "it needs a GPU" && return $skipped; }
    command -v compute-sanitizer || { echo "compute-sanitizer is not on PATH" && return $skipped; }
    # shellcheck disable=SC2016
    command=(env PYTORCH_NO_CUDA_MEMORY_CACHING=1 bash -ec 'for tool in memcheck racecheck synccheck; do
      compute-sanitizer --tool $tool --error-exitcode 1 --kernel-name kns=run_rows \
        --target-processes application-only \
        build/bin/ops_test --gtest_filter="*References/cuda_*"; done')
    ;;
  collectives) command=("${tests[@]}" "$backends" -k 'one_rank or every_gpu') ;;
  gloo) command=("${tests[@]}" "$backends" -k two_sharing) ;;
  lifecycle) command=("${tests[@]}" "$backends" -k kill) ;;
  memory) command=("${tests[@]}" -s tests/train/test_eight_billion.py) ;;
  train_speed) command=(python3 scripts/benchmark.py train "${speed[@]}" --steps 5) ;;
  fp8_speed)
    command=(python3 scripts/benchmark.py train "${speed[@]}" --steps 5 --precision fp8 --peers)
    ;;
  distill_speed) command=(python3 scripts/benchmark.py distill "${speed[@]}" --peers plain) ;;
  generate_speed) command=(python3 scripts/benchmark.py generate "${speed[@]}") ;;
  batch_speed) command=(python3 scripts/benchmark.py generate "${speed[@]}" --batch 8 --temperature 1) ;;
  eval_speed) command=(python3 scripts/benchmark.py eval "${speed[@]}") ;;
  extend_speed) command=(python3 scripts/benchmark.py extend "${speed[@]}") ;;
  *) echo "no such part; they are: ${all[*]}" && return 2 ;;
  esac
  timeout --kill-after=5 $limit "${command[@]}"
}

# Without this, every CUDA test would report itself skipped, and its part would pass.
if [[ $device == cuda ]] && ! (build/bin/endprompt doctor || true) | grep '^cuda:0:' >&2; then
  say "no usable GPU; see build/bin/endprompt doctor, or rehearse with --device cpu"
  exit 2
fi

mkdir -p "$out"
report=$out/report.md
printf '# Check on %s\n\n| part | result | seconds |\n| --- | --- | --- |\n' "$device" >"$report"
failed=0
for part in "${parts[@]}"; do
  SECONDS=0 status=0
  run_part "$part" >"$out/$part.log" 2>&1 || status=$?
  case $status in
  0) result=passed ;;
  "$skipped") result=skipped ;;
  124) result="FAILED (over $limit s)" failed=1 ;;
  *) result="FAILED (exit $status)" failed=1 ;;
  esac
  echo "| $part | $result | $SECONDS |" | tee -a "$report"
done
for part in "${parts[@]}"; do
  printf '\n## %s\n\n' "$part" && tail -n 60 "$out/$part.log" | sed 's/^/    /'
done >>"$report"
say "report: $report"
exit $failed
