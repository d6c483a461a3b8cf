#!/usr/bin/env -S sh -c 'exec "$(dirname "$0")/../.venv/bin/python" -X utf8 "$0" "$@"'
"""Runs and scores RULER. See docs/benchmarks.md."""

import sys

from endprompt_tools.evaluation.driver import Benchmark, main
from endprompt_tools.evaluation.ruler import materials, plan, scoring

RULER = Benchmark(
    name=scoring.NAME,
    sources=materials.SOURCES,
    add_run_arguments=plan.add_run_arguments,
    plan=plan.plan,
    score=scoring.score,
    compare=scoring.compare,
    paper_rows={
        method: dict(zip(("mean", "4K", "8K", "16K", "32K", "64K"), scores, strict=False))
        for method, scores in {
            "EndPrompt": (76.03, 90.92, 87.07, 83.28, 75.23, 43.6),
            "LCEG": (72.24, 82.41, 79.28, 75.14, 71.15, 53.2),
            "LongLoRA": (72.95, 83.48, 79.89, 76.29, 70.30, 54.8),
            "full length": (69.23, 82.99, 78.93, 69.93, 64.64, 49.7),
            "PoSE": (78.91,),
            "EndPrompt + PoSE": (79.44,),
        }.items()
    },
    paper_note=(
        "The paper's rows (arXiv 2605.14589) are Llama-3-8B extended to 64K on 1 B tokens. "
        "Their 64K column is derived: five times the mean, less the other four lengths."
    ),
)

if __name__ == "__main__":
    sys.exit(main(RULER, sys.argv[1:]))
