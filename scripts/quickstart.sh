#!/usr/bin/env bash
# Sets up, builds, takes a small real model from 2K to 8K, and sets the export beside its base.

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
model=HuggingFaceTB/SmolLM-135M
settings=()
if ! "$endprompt" tokenize "$model" --input /dev/null; then
  say "the Hugging Face hub cannot be reached: using a generated model with random weights, which finds nothing"
  model=$run-base
  settings=(--set context.factor=4)
  python scripts/random_model.py "$model" --text LICENSE
fi

say "training $model"
"$endprompt" train --config configs/quickstart.yaml --set model="$model" --set output="$run" "${settings[@]}"
say "exporting"
"$endprompt" export "$run" --out "$run-export"
say "loading the export with transformers"
python scripts/show_export.py "$run" "$run-export"
say "measuring it beside its base"
"$endprompt" eval "$run-export" --baseline "$model" --lengths 8k --samples 2
