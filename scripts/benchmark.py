"""Times endprompt beside transformers on a model with random weights, taking turns.

Each figure is the median over the rounds, with its range, and a peer's is followed by endprompt's
over it. Training leaves out its first step. Both sides train on the same samples from the same
weights, so their last losses should agree.
"""

import argparse
import sys
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from statistics import median

from endprompt_tools.bench import data_contests
from endprompt_tools.bench.contests import Contest, Figures, open_bench
from endprompt_tools.random_models import SHAPES


def short(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.4g}"


def report(title: str, contest: Contest, rounds: int) -> None:
    results: dict[str, list[Figures]] = {name: [] for name in contest}
    for index in range(rounds):
        for name, measure in contest.items():
            print(f"{title}: round {index + 1}, {name}", file=sys.stderr)
            results[name].append(measure())

    ours = results["endprompt"]
    print(f"\n| {title} | {' | '.join(ours[0])} |\n|{' --- |' * (len(ours[0]) + 1)}")
    for name, runs in results.items():
        cells = []
        for figure in ours[0]:
            values = [run[figure] for run in runs]
            ratio = median(run[figure] for run in ours) / median(values)
            cell = f"{short(median(values))} ({short(min(values))} to {short(max(values))})"
            cells.append(cell if runs is ours else f"{cell}, {ratio:.2f}x")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "work",
        choices=[
            "train",
            "distill",
            "generate",
            "eval",
            "extend",
            "tokenize",
            "corpus",
            "chats",
            "files",
            "start",
        ],
        nargs="?",
        default="train",
    )
    parser.add_argument("--shape", default="smollm2-135m", help=f"a seed, or one of {[*SHAPES]}")
    parser.add_argument("--blocks", type=int, help="fewer than the shape's, so that a peer fits")
    parser.add_argument(
        "--lengths", type=int, nargs="+", help="in tokens; for tokenize, corpus and chats, in MB"
    )
    parser.add_argument(
        "--format", choices=data_contests.FORMATS, default="jsonl", help="for corpus"
    )
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--steps", type=int, default=2, help="timed steps in a round")
    parser.add_argument("--new-tokens", type=int, default=32)
    parser.add_argument("--temperature", type=float, default=0, help="for generate, with top-p 0.9")
    parser.add_argument("--precision", default="auto", help="endprompt's, in training")
    parser.add_argument("--peak-tflops", type=float, help="the device's nominal rate, for MFU")
    settings = ["plain", "checkpointed", "compiled", "liger"]
    parser.add_argument("--peers", nargs="*", choices=settings, help="default: all that can run")
    args = parser.parse_args()

    if args.peers is None:
        args.peers = (
            settings if args.device == "cuda" and find_spec("liger_kernel") else settings[:3]
        )
    peak = args.peak_tflops and args.peak_tflops * 1e12
    training = (args.batch, args.steps, args.peers, args.precision, peak)

    changes = {"num_hidden_layers": args.blocks} if args.blocks else {}
    if args.work == "extend":
        changes["max_position_embeddings"] = 512  # So that a short target is a stretch too.
    with open_bench(args.shape, args.device, **changes) as bench:
        if whole := {"files": bench.files, "start": bench.start}.get(args.work):
            return report(f"{args.work}, {args.shape}", whole(), args.rounds)
        contests: dict[str, tuple[list[int], Callable[[int], Contest]]] = {
            "train": ([2048], lambda n: bench.train(n, *training)),
            "distill": ([2048], lambda n: bench.train(n, *training, distills=True)),
            "generate": (
                [4096, 8192],
                lambda n: bench.generate(n, args.new_tokens, args.batch, args.temperature),
            ),
            "eval": ([1024, 8192], bench.evaluate),
            "extend": ([1024, 8192], bench.extend),
            "tokenize": ([2, 40], partial(data_contests.tokenize, bench)),
            "corpus": (
                [40, 400],
                partial(data_contests.corpus, bench, args.format, bool(args.peers)),
            ),
            "chats": ([2, 40], partial(data_contests.chats, bench)),
        }
        usual, contest = contests[args.work]
        for length in args.lengths or usual:
            report(f"{args.work}, {args.shape}, {length}", contest(length), args.rounds)


if __name__ == "__main__":
    main()
