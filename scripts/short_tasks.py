#!/usr/bin/env -S sh -c 'exec "$(dirname "$0")/../.venv/bin/python" -X utf8 "$0" "$@"'
"""Runs MMLU, GSM8K, HellaSwag and HumanEval on a model, through lm-eval."""

import json
import os
import subprocess
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

from endprompt_tools.evaluation.arguments import Parser, positive, some_of
from endprompt_tools.evaluation.files import read_json, write_json
from endprompt_tools.evaluation.local import find_endprompt
from endprompt_tools.evaluation.model import is_checkpoint, local_folder
from endprompt_tools.evaluation.process import Failure, InputError, exit_code_of, log
from endprompt_tools.evaluation.report import Scores, Table, mean


@dataclass(frozen=True)
class Task:
    shots: int
    metric: str  # lm-eval's name for the figure that is usually quoted.
    runs_model_code: bool = False


TASKS = {
    "mmlu": Task(5, "acc,none"),
    "gsm8k": Task(5, "exact_match,strict-match"),
    "hellaswag": Task(10, "acc_norm,none"),
    "humaneval": Task(0, "pass@1,create_test", runs_model_code=True),
}


def _parse(arguments: Sequence[str]) -> Namespace:
    parser = Parser(description=__doc__)
    parser.add_argument("model", metavar="MODEL", help="a model folder, a run folder or a hub id")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--tasks", type=some_of(TASKS), metavar="A,B,...", help="default: all")
    parser.add_argument(
        "--allow-code-execution",
        action="store_true",
        help="include HumanEval, which runs the model's code on this machine with no sandbox",
    )
    parser.add_argument("--samples", type=positive, metavar="N", help="per task or MMLU subject")
    parser.add_argument("--device", help="as torch names it; default: cuda if there is one")
    parser.add_argument("--batch-size", type=positive, default=8, metavar="N", help="default: 8")
    parser.add_argument("--json", action="store_true", help="print JSON, not Markdown")
    return parser.parse_args(arguments)


def _chosen(options: Namespace) -> list[str]:
    allowed = [n for n, t in TASKS.items() if options.allow_code_execution or not t.runs_model_code]
    if refused := [name for name in options.tasks or () if name not in allowed]:
        raise InputError(f"{refused[0]} runs the model's code; it needs --allow-code-execution")
    return options.tasks or allowed


@contextmanager
def _loadable(model: str, out: Path) -> Iterator[str]:
    """The model as transformers can read it: a checkpoint is exported for the time being."""
    if not is_checkpoint(Path(model)):
        yield model
        return
    out.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".export-", dir=out) as scratch:
        command = [find_endprompt(None), "export", model, "--out", f"{scratch}/model"]
        if subprocess.run(command, stdout=subprocess.DEVNULL).returncode:
            raise Failure(f"{model} cannot be exported, for the reason above")
        yield f"{scratch}/model"


def _evaluate(name: str, model: str, options: Namespace) -> float:
    task, folder = TASKS[name], options.out / name
    command = [sys.executable, "-m", "lm_eval", "--model", "hf", "--tasks", name]
    command += ["--model_args", json.dumps({"pretrained": model}), "--output_path", str(folder)]
    command += ["--num_fewshot", str(task.shots), "--batch_size", str(options.batch_size)]
    command += ["--device", options.device] if options.device else []
    command += ["--limit", str(options.samples)] if options.samples else []
    command += ["--confirm_run_unsafe_code"] if task.runs_model_code else []
    environment = os.environ | {"HF_ALLOW_CODE_EVAL": str(int(task.runs_model_code))}

    earlier = set(folder.rglob("results_*.json"))
    log(f"{name}, {task.shots}-shot")
    status = subprocess.run(command, stdout=sys.stderr, env=environment).returncode
    written = set(folder.rglob("results_*.json")) - earlier
    if status or not written:
        raise Failure(f"lm-eval gave no result for {name} (status {status}); its log is above")
    return round(100 * float(read_json(written.pop())["results"][name][task.metric]), 2)


def _run(arguments: Sequence[str]) -> None:
    options = _parse(arguments)
    names = _chosen(options)
    model = str(local_folder(options.model) or options.model)
    if not all(map(find_spec, ("lm_eval", "datasets", "accelerate"))):
        raise Failure(
            f"install lm-eval first: {sys.executable} -m pip install 'lm-eval[hf]==0.4.13'"
        )

    scores: Scores = dict.fromkeys(names)
    with _loadable(model, options.out) as loadable:
        for name in names:
            scores[name] = _evaluate(name, loadable, options)
            # Written after each task, so that a later failure loses nothing.
            results = {
                "tasks": scores,
                "mean": mean(scores.values()),
                "model": model,
                "samples": options.samples,
            }
            write_json(options.out / "results.json", results)
    rows = {name: {"score": score} for name, score in scores.items()}
    table = Table("task", ["score"], rows | {"mean": {"score": mean(scores.values())}})
    print(json.dumps(results, indent=2) if options.json else table.markdown().rstrip())


def main(arguments: Sequence[str]) -> int:
    return exit_code_of(lambda: _run(arguments))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
