#!/usr/bin/env -S sh -c 'exec "$(dirname "$0")/../.venv/bin/python" -X utf8 "$0" "$@"'
"""Pre-trains a small model, extends it eightfold by every method, and looks for a better recipe.

All training and scoring goes through the endprompt program. Run it again to resume. The report goes
to stdout and to report.md in --out.
"""

import argparse
import json
import os
import sys
import sysconfig
from pathlib import Path

from endprompt_tools.evaluation.local import find_endprompt
from endprompt_tools.evaluation.process import exit_code_of
from endprompt_tools.study import material, report
from endprompt_tools.study.lab import Lab, Recipe, Scores
from endprompt_tools.study.search import search
from endprompt_tools.study.sizes import SIZES
from endprompt_tools.study.tasks import CHANCE

PLANS = ("short", "endprompt", "tail", "pose", "endprompt_pose", "recall", "full")
METHODS: dict[str, Recipe] = {f"`{plan}`": {"context.method": plan} for plan in PLANS} | {
    "LongLoRA": {"context.method": "full", "context.attention_groups": 4, "lora.rank": 8}
}
UNTRAINED = {"context.method": "short", "train.steps": 1, "train.learning_rate": 0}
ROPES = ("linear", "yarn")


def text_files(folder: Path | None) -> list[Path]:
    """By default Python's own modules, which every machine has."""
    if folder is not None:
        return sorted(path for path in folder.rglob("*") if path.is_file())
    root = Path(sysconfig.get_path("stdlib"))
    left_out = {"site-packages", "test", "tests", "idle_test", "encodings"}
    return sorted(
        path for path in root.rglob("*.py") if not left_out & {*path.relative_to(root).parts}
    )


def compare(lab: Lab, rope: str, tuned: Recipe) -> dict[str, list[Scores]]:
    """Under a RoPE that only the search chose, the tuned recipe meets just the two it must beat."""
    methods = (
        METHODS if rope in ROPES else {name: METHODS[name] for name in ("`endprompt`", "`full`")}
    )
    if rope == tuned["context.rope"]:
        quarter = tuned | {"train.steps": lab.size.extension_steps // 4}
        methods = methods | {"tuned": tuned, "tuned, 1/4 of the tokens": quarter}
    runs = {"no training": [UNTRAINED]} | {
        name: [recipe | {"seed": seed} for seed in range(lab.size.seeds)]
        for name, recipe in methods.items()
    }
    scores = iter(
        lab.measure(
            [run | {"context.rope": rope} for seeds in runs.values() for run in seeds], "report"
        )
    )
    return {name: [next(scores) for _ in seeds] for name, seeds in runs.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path("runs/study"))
    parser.add_argument("--size", choices=SIZES, default="cpu")
    parser.add_argument(
        "--text", type=Path, help="a folder of long documents; default: Python's modules"
    )
    parser.add_argument(
        "--jobs", type=int, help="runs at a time; default: one a core, or 1 on a GPU"
    )
    parser.add_argument("--endprompt", metavar="PATH", help="default: $ENDPROMPT, build/bin, $PATH")
    args = parser.parse_args()

    size = SIZES[args.size]
    cores = len(os.sched_getaffinity(0))
    lab = Lab(
        args.out / args.size,
        size,
        find_endprompt(args.endprompt),
        args.jobs or (cores if size.device == "cpu" else 1),
    )
    material.prepare(lab.material, size, text_files(args.text))
    lab.pretrain()
    tasks = report.counted_tasks(size, lab.measure_base("tuning"))
    sections = {"Base model": report.base_table(size, lab.measure_base("report"), tasks)}
    if not tasks:
        sections["Base model"] += "\nNo task counts, so the scores below say nothing.\n"
        tasks = list(CHANCE)

    tuned, log = search(lab, tasks)
    sections["Search"] = report.search_table(size, log, tasks) + f"\nTuned: `{json.dumps(tuned)}`\n"
    results = {
        rope: compare(lab, rope, tuned) for rope in dict.fromkeys((tuned["context.rope"], *ROPES))
    }
    for rope, methods in results.items():
        sections[f"Methods under `{rope}`"] = report.methods_table(size, methods, tasks)
    sections["Goals"] = report.goals_table(size, results[tuned["context.rope"]], tasks)

    text = "\n".join(f"### {title}\n\n{body}" for title, body in sections.items())
    (lab.folder / "report.md").write_text(text)
    print(text, end="")


if __name__ == "__main__":
    sys.exit(exit_code_of(main))
