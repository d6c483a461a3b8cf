"""The commands that both drivers have: run, score, compare and download."""

import json
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from endprompt_tools.evaluation import plot, runner
from endprompt_tools.evaluation.arguments import Parser, length, positive
from endprompt_tools.evaluation.backend import Backend, add_backend_arguments
from endprompt_tools.evaluation.datastore import DataStore, Source, download_all
from endprompt_tools.evaluation.files import write_json
from endprompt_tools.evaluation.model import Model
from endprompt_tools.evaluation.process import InputError, Stopped, exit_code_of
from endprompt_tools.evaluation.report import Comparison, Report, Scores, Table, markdown

QUICK_SAMPLES = 10


@dataclass(frozen=True)
class Benchmark:
    name: str
    sources: Sequence[Source]
    add_run_arguments: Callable[[ArgumentParser], None]
    plan: Callable[[Namespace, Model, DataStore], runner.Plan]
    score: Callable[[Path, Namespace], Report]
    compare: Callable[[dict[str, Report], dict[str, Scores]], Comparison]
    paper_rows: dict[str, Scores]
    paper_note: str
    add_score_arguments: Callable[[ArgumentParser], None] = lambda parser: None


def _publish(
    options: Namespace,
    results: dict[str, Any],
    text: str,
    draw: Callable[[Path], None],
) -> None:
    print(json.dumps(results, indent=2) if options.json else text.rstrip())
    if options.out:
        write_json(options.out / "results.json", results)
        (options.out / "results.md").write_text(text, encoding="utf-8")
        draw(options.out / "results.png")


def _publish_report(report: Report, options: Namespace) -> None:
    text = markdown(report.table, report.all_notes())
    _publish(
        options, report.json(), text, lambda path: plot.heat_map(report.table, report.title, path)
    )


def _require_complete(folder: Path, report: Report) -> None:
    if count := sum(report.missing.values()):
        remedy = "; repeat its `run` command to add them" if report.manifest else ""
        raise InputError(f"{folder} is missing {count} of its predictions{remedy}")


def _run(benchmark: Benchmark, options: Namespace) -> None:
    if options.quick and not options.samples:
        options.samples = QUICK_SAMPLES
    try:
        backend, store = Backend(options), DataStore(options.data_dir)
        model = Model(options.model, options.chat_template, options.window)
        plan = benchmark.plan(options, model, store)
        runner.run(benchmark.name, plan, model, store, backend, options.out)
        _publish_report(benchmark.score(options.out, options), options)
    except KeyboardInterrupt:
        raise Stopped from None


def _score(benchmark: Benchmark, options: Namespace) -> None:
    report = benchmark.score(options.folder, options)
    _publish_report(report, options)
    _require_complete(options.folder, report)


def _compare(benchmark: Benchmark, options: Namespace) -> None:
    reports = {folder: benchmark.score(folder, options) for folder in options.folders}
    paper = {f"paper: {method}": row for method, row in benchmark.paper_rows.items()}
    rows, notes = benchmark.compare(
        {str(folder): report for folder, report in reports.items()}, paper if options.paper else {}
    )
    notes += [f"{folder}: {note}" for folder, r in reports.items() for note in r.all_notes()]
    if not paper.keys().isdisjoint(rows):
        notes.append(benchmark.paper_note)
    columns = list(dict.fromkeys(column for row in rows.values() for column in row))
    table = Table("run", sorted(columns, key=_column_order), rows)
    _publish(
        options,
        {"runs": rows, "notes": notes},
        markdown(table, notes),
        lambda path: plot.bars(table, benchmark.name, path),
    )
    for folder, report in reports.items():
        _require_complete(folder, report)


def _column_order(column: str) -> tuple[bool, int]:
    """Lengths ascend, the mean comes last, and other columns keep their places."""
    return column == "mean", length(column) if column.removesuffix("K").isdecimal() else 0


def _download(benchmark: Benchmark, options: Namespace) -> None:
    download_all(benchmark.sources, options.folder)


def _parser(benchmark: Benchmark) -> Parser:
    parser = Parser(description=f"Run and score {benchmark.name}. See docs/benchmarks.md.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def command(name: str, action: Callable[[Benchmark, Namespace], None], text: str) -> Parser:
        subparser = commands.add_parser(name, help=text, description=text)
        subparser.set_defaults(action=action)
        return subparser

    run = command("run", _run, "generate and score predictions, or resume doing so")
    run.add_argument("model", metavar="MODEL", help="a model folder, a run folder or a hub id")
    run.add_argument("--out", type=Path, required=True, metavar="DIR")
    run.add_argument("--samples", type=positive, metavar="N", help="the first N of each task")
    run.add_argument("--quick", action="store_true", help=f"{QUICK_SAMPLES} samples of each task")
    run.add_argument("--data-dir", type=Path, metavar="DIR", help="read data here; never download")
    run.add_argument("--window", type=length, metavar="N", help="default: the model's")
    run.add_argument(
        "--chat-template",
        choices=("auto", "on", "off"),
        default="auto",
        help="auto: on for a chat model, off for a base model",
    )
    benchmark.add_run_arguments(run)
    add_backend_arguments(run)

    score = command("score", _score, "score a folder of predictions, ours or upstream's")
    score.add_argument("folder", type=Path, metavar="DIR")
    compare = command("compare", _compare, "set several runs side by side")
    compare.add_argument("folders", type=Path, nargs="+", metavar="DIR")
    compare.add_argument("--paper", action="store_true", help="add the EndPrompt paper's rows")
    for reader in (score, compare):
        reader.add_argument("--out", type=Path, metavar="DIR", help="write results.{json,md,png}")
    for reporter in (run, score, compare):
        reporter.add_argument("--json", action="store_true", help="print JSON, not Markdown")
        benchmark.add_score_arguments(reporter)

    download = command("download", _download, "fill a folder for --data-dir on an offline machine")
    download.add_argument("folder", type=Path, metavar="DIR")
    return parser


def main(benchmark: Benchmark, arguments: Sequence[str]) -> int:
    def command() -> None:
        options = _parser(benchmark).parse_args(arguments)
        options.action(benchmark, options)

    return exit_code_of(command)
