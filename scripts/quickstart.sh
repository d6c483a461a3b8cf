#!/usr/bin/env bash
# Sets up, builds, trains a small real model toward 64K for a few steps, and exports it.

# shellcheck source=scripts/common.sh
source "$(dirname "$0")/common.sh"

scripts/setup.sh
endprompt=build/bin/endprompt

run=runs/quickstart
for ((n = 2; ; n++)); do
  [[ -e $run || -e $run-export ]] || break
  run=runs/quickstart-$n
done

# Tokenizing nothing fetches a model's config and tokenizer, or fails if it is out of reach.
model=
for candidate in HuggingFaceTB/SmolLM2-135M HuggingFaceTB/SmolLM2-135M-Instruct; do
  if "$endprompt" tokenize "$candidate" --input /dev/null; then
    model=$candidate
    break
  fi
done
if [[ -z $model ]]; then
  say "the Hugging Face hub cannot be reached: using a small generated model with random weights"
  model=$run-base
  python scripts/random_model.py "$model" --text LICENSE
fi

say "training $model"
"$endprompt" train --config configs/quickstart.yaml --set model="$model" --set output="$run"
say "exporting"
"$endprompt" export "$run" --out "$run-export"

say "loading the export with transformers"
python scripts/show_export.py "$run" "$run-export"
say "So few steps only demonstrate the pipeline: this model cannot use its new window yet."
say "For a real run, see configs/llama3_64k.json."
