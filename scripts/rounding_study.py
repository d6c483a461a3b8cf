"""Trains a small model in cheaper number formats, and sets their loss curves side by side.

state: bf16 state with stochastic rounding, and plain bf16, against fp32 state. It runs at 2e-5
       with 64 micro-batches a step, the setting of 8B on one GPU.
fp8:   fp8 products against bf16, at 1e-3.
"""

import argparse

from endprompt_tools.bench.contests import open_bench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=["state", "fp8"])
    parser.add_argument("--steps", type=int, default=150)
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    args = parser.parse_args()

    with open_bench("tiny", args.device) as bench:
        if args.study == "state":
            curves = bench.state_curves(length=64, batch=64, steps=args.steps)
        else:
            curves = bench.fp8_curves(length=128, batch=8, steps=args.steps)
    shown = sorted({max(1, args.steps * part // 3) for part in range(4)})
    reference = next(iter(curves.values()))
    print("| loss at step |", " | ".join(map(str, shown)), "| largest gap to the first |")
    print("|" + " --- |" * (len(shown) + 2))
    for name, losses in curves.items():
        gap = max(abs(loss - exact) for loss, exact in zip(losses, reference, strict=True))
        print(f"| {name} |", " | ".join(f"{losses[s - 1]:.4f}" for s in shown), f"| {gap:.4f} |")


if __name__ == "__main__":
    main()
