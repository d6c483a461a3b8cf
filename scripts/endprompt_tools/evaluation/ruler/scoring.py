"""RULER's metric, and its table by task and length."""

import re
from argparse import Namespace
from functools import partial
from pathlib import Path

from endprompt_tools.evaluation import predictions
from endprompt_tools.evaluation.arguments import length_label
from endprompt_tools.evaluation.files import Row
from endprompt_tools.evaluation.predictions import Predictions
from endprompt_tools.evaluation.process import InputError
from endprompt_tools.evaluation.report import (
    Cell,
    Comparison,
    Report,
    Scores,
    Table,
    mean,
    shared_tasks,
)
from endprompt_tools.evaluation.ruler.layout import index_files
from endprompt_tools.evaluation.ruler.suite import PAPER_LENGTHS, PAPER_SAMPLES, TASKS
from endprompt_tools.evaluation.run_folder import Manifest, read_manifest

NAME = "RULER"
# What Llama-2-7B-chat scores at 4K. A length counts as effective if it beats this.
_EFFECTIVE_SCORE = 85.6


def mark(task: str, prediction: str, answers: list[str]) -> float:
    """The share of the answers that occur in the prediction; for qa, whether any does."""
    text = re.sub(r"[\x00-\x1f]", "\n", prediction.strip()).strip().lower()
    found = [answer.lower() in text for answer in answers]
    return float(any(found)) if TASKS[task].any_answer_suffices else sum(found) / len(found)


def _percentage(task: str, rows: list[Row]) -> float:
    marks = [mark(task, row.get("pred", str), row.strings("outputs")) for row in rows]
    return sum(marks) / len(marks) * 100


def _read(folder: Path, manifest: Manifest | None) -> dict[tuple[int, str], Predictions]:
    if manifest:
        ours = predictions.of_run(folder, manifest)
        return {(int(path.parent.name), path.stem): found for path, found in ours.items()}
    files = index_files(folder, ((path.stem, path) for path in folder.rglob("*.jsonl")))
    if not files:
        raise InputError(f"{folder} holds no predictions: expected files such as vt.jsonl")
    return {key: predictions.of_upstream(path) for key, path in files.items()}


def _notes(cells: dict[str, dict[str, Cell]], columns: int) -> list[str]:
    notes = []
    if len(cells) < len(TASKS):
        notes.append(f"The means cover {len(cells)} of the {len(TASKS)} tasks.")
    if uneven := [task for task, row in cells.items() if len(row) < columns]:
        notes.append(f"Not run at every length, so some means are absent: {', '.join(uneven)}.")
    counts = {cell.samples + cell.missing for row in cells.values() for cell in row.values()}
    if counts != {PAPER_SAMPLES}:
        used = " or ".join(map(str, sorted(counts)))
        notes.append(f"Samples per task and length: {used}; the protocol has {PAPER_SAMPLES}.")
    return notes


def score(folder: Path, options: Namespace) -> Report:
    manifest = read_manifest(folder, NAME)
    found = _read(folder, manifest)
    labels = {length: length_label(length) for length, _ in sorted(found)}
    cells = {
        task: {
            label: found[length, task].cell(partial(_percentage, task))
            for length, label in labels.items()
            if (length, task) in found
        }
        for task in TASKS
        if any(name == task for _, name in found)
    }

    rows: dict[str, Scores] = {
        task: {label: cell.score for label, cell in row.items()} for task, row in cells.items()
    }
    rows["mean"] = {
        label: mean(row.get(label) for row in rows.values()) for label in labels.values()
    }
    by_length = {length: rows["mean"][label] for length, label in labels.items()}
    for row in rows.values():
        row["mean"] = mean(row.values())
    effective = [n for n, value in by_length.items() if (value or 0) > _EFFECTIVE_SCORE]
    return Report(
        title=f"{NAME}: {manifest.model if manifest else folder}",
        cells=cells,
        tasks={task: rows[task]["mean"] for task in cells},
        table=Table("task", [*labels.values(), "mean"], rows),
        mean=rows["mean"]["mean"],
        manifest=manifest,
        notes=_notes(cells, len(labels)),
        extra={"lengths": by_length, "effective_length": max(effective, default=None)},
    )


def _by_length(report: Report, tasks: list[str]) -> Scores:
    """The mean of `tasks`, at each length where the run has them all."""
    rows = [report.cells[task] for task in tasks]
    whole = [label for label in rows[0] if all(label in row for row in rows)]
    return {label: mean(row[label].score for row in rows) for label in whole}


def compare(reports: dict[str, Report], paper: dict[str, Scores]) -> Comparison:
    """Every figure is over the same tasks, and every overall mean over the same lengths."""
    tasks, notes = shared_tasks(reports.values())
    rows = {name: _by_length(report, tasks) for name, report in reports.items()}
    if paper and len(tasks) < len(TASKS):
        notes.append(f"The paper's rows are left out: they are means of all {len(TASKS)} tasks.")
    elif paper:  # Its mean is for its own five lengths, and for some methods is all that it gives.
        rows |= {name: dict(row) for name, row in paper.items()}
    by_length = [row for row in rows.values() if row.keys() != {"mean"}]
    lengths = [label for label in by_length[0] if all(label in row for row in by_length)]
    as_in_the_paper = lengths == list(map(length_label, PAPER_LENGTHS))
    for row in rows.values():
        if not as_in_the_paper:
            row.pop("mean", None)
        if row and lengths and "mean" not in row:
            row["mean"] = mean(row[label] for label in lengths)
    if not lengths:
        notes.append("There is no overall mean, as the rows have no length in common.")
    elif any(row.keys() - {"mean", *lengths} for row in rows.values()):
        notes.append(f"The mean is over the lengths that every row has: {', '.join(lengths)}.")
    return {name: row for name, row in rows.items() if row}, notes
