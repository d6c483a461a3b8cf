"""Makes a model with random weights and a tokenizer, for machines that cannot reach the hub."""

import argparse
from pathlib import Path

from endprompt_tools.random_models import SHAPES, save_random_model


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--text", type=Path, required=True, help="what the tokenizer learns from")
    parser.add_argument("--shape", default="small", help=f"a seed, or one of {[*SHAPES]}")
    args = parser.parse_args()
    save_random_model(args.folder, args.text.read_text(encoding="utf-8"), args.shape)


if __name__ == "__main__":
    main()
