"""Loads an export with transformers, unchanged, and prints it beside its run's loss."""

import argparse
import json
from pathlib import Path
from statistics import mean

from transformers import AutoModelForCausalLM, AutoTokenizer


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", type=Path)
    parser.add_argument("export", type=Path)
    args = parser.parse_args()

    steps = map(json.loads, (args.run / "metrics.jsonl").read_text().splitlines())
    losses = [step["loss"] for step in steps if not step["skipped"]]
    quarter = max(1, len(losses) // 4)
    first, last = mean(losses[:quarter]), mean(losses[-quarter:])
    print(f"loss:   {first:.3f} over the first {quarter} steps, {last:.3f} over the last")

    model = AutoModelForCausalLM.from_pretrained(args.export)
    tokenizer = AutoTokenizer.from_pretrained(args.export)
    print(f"window: {model.config.max_position_embeddings}, RoPE {model.config.rope_parameters}")
    prompt = tokenizer("This program is free software", return_tensors="pt")
    tokens = model.generate(**prompt, max_new_tokens=12, do_sample=False, pad_token_id=0)
    print(f"sample: {tokenizer.decode(tokens[0])!r}")


if __name__ == "__main__":
    main()
