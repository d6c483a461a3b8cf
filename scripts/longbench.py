#!/usr/bin/env -S sh -c 'exec "$(dirname "$0")/../.venv/bin/python" -X utf8 "$0" "$@"'
"""Runs and scores LongBench and LongBench-E. See docs/benchmarks.md."""

import sys

from endprompt_tools.evaluation.driver import Benchmark, main
from endprompt_tools.evaluation.longbench import data, plan, scoring

LONGBENCH = Benchmark(
    name=scoring.NAME,
    sources=data.SOURCES,
    add_run_arguments=plan.add_run_arguments,
    add_score_arguments=scoring.add_score_arguments,
    plan=plan.plan,
    score=scoring.score,
    compare=scoring.compare,
    paper_rows={
        "EndPrompt": {"mean": 38.30},
        "LCEG": {"mean": 36.61},
        "LongLoRA": {"mean": 36.84},
        "full length": {"mean": 35.63},
        "PoSE": {"mean": 38.51},
        "EndPrompt + PoSE": {"mean": 39.65},
    },
    paper_note=(
        "The paper's rows (arXiv 2605.14589) are Llama-3-8B extended to 64K on 1 B tokens. Its own "
        "category scores for LCEG, LongLoRA and full length average to 33.16, 32.16 and 34.16."
    ),
)

if __name__ == "__main__":
    sys.exit(main(LONGBENCH, sys.argv[1:]))
