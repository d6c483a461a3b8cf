#!/usr/bin/env -S sh -c 'exec "$(dirname "$0")/../.venv/bin/python" -X utf8 "$0" "$@"'
"""Extends a real model eightfold in every way, at equal compute, and finds the best recipe.

Short runs screen the field. The best distillation, and EndPrompt on the same RoPE, then run in full
on several seeds, and are judged on other facts and text. Run it again to resume. The report goes to
stdout and to report.md in --out.
"""

import argparse
import sys
from dataclasses import replace
from pathlib import Path

from transformers import AutoConfig

from endprompt_tools.evaluation.local import find_endprompt
from endprompt_tools.evaluation.process import InputError, exit_code_of
from endprompt_tools.study import arms, report
from endprompt_tools.study.judge import Judge, Score
from endprompt_tools.study.lab import Arm, Lab
from endprompt_tools.study.sizes import SIZES


def halves(path: Path) -> tuple[str, str]:
    """For screening, and for the report."""
    try:
        text = path.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"{path}: {error}") from error
    return text[: len(text) // 2], text[len(text) // 2 :]


def measure(lab: Lab, judge: Judge, named: dict[str, Arm]) -> tuple[dict[str, Score], Score]:
    base, *scores = lab.scores([None, *named.values()], judge)
    return dict(zip(named, scores, strict=True)), base


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    parser.add_argument("--size", choices=SIZES, default="cpu")
    parser.add_argument("--text", required=True, action="append", help="to train on, as data.files")
    parser.add_argument(
        "--exam-text", required=True, type=Path, help="other text, to hide facts in"
    )
    parser.add_argument(
        "--short-text", required=True, type=Path, help="a third, for the short loss"
    )
    parser.add_argument("--model", help="default: the size's")
    parser.add_argument("--jobs", type=int, default=1, help="runs at a time")
    parser.add_argument("--endprompt", metavar="PATH", help="default: $ENDPROMPT, build/bin, $PATH")
    args = parser.parse_args()

    size = SIZES[args.size]
    model = args.model or size.model
    tuning, final = (
        Judge(model, split, hay, short, size.prompts)
        for split, hay, short in zip(
            ("tuning", "report"), halves(args.exam_text), halves(args.short_text), strict=True
        )
    )
    window = AutoConfig.from_pretrained(model).max_position_embeddings
    lab = Lab(
        args.out / args.size, find_endprompt(args.endprompt), model, window, args.text, args.jobs
    )

    field = arms.screening(size)
    scores, base = measure(lab, tuning, field)
    sections = {"Screening": report.table(scores, base)}

    winner = min(
        (name for name in field if "distilled" in name), key=lambda name: report.cost(scores[name])
    )
    best = replace(field[winner], flops=size.flops)
    rival = arms.changed(best, arms.ENDPROMPT)  # With the winner's batch and rate too.
    seeded = {
        f"{name}, seed {seed}": arms.changed(arm, {"seed": seed})
        for name, arm in ((winner, best), (f"`{best.rope}`, EndPrompt", rival))
        for seed in range(size.seeds)
    }
    untrained = {
        f"`{rope}`, untrained": Arm(arms.STRETCH, rope) for rope in ("banded", "calibrated")
    }
    scores, base = measure(lab, final, untrained | seeded)
    trained = [scores[name] for name in seeded]
    verdict = report.verdict(trained[: size.seeds], trained[size.seeds :])
    sections[f"At {arms.STRETCH}x"] = f"{report.table(scores, base)}\n{verdict}"

    half = arms.STRETCH // 2
    nearer = {
        name: replace(arm, stretch=half) for name, arm in (untrained | {winner: best}).items()
    }
    sections[f"At {half}x"] = report.table(*measure(lab, final, nearer))

    text = "\n".join(f"### {title}\n\n{body}" for title, body in sections.items())
    (lab.folder / "report.md").write_text(text)
    print(text, end="")


if __name__ == "__main__":
    sys.exit(exit_code_of(main))
