"""LongBench's table: sets, their categories' means, and the mean of those."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable
from math import inf
from pathlib import Path

from endprompt_tools.evaluation import predictions
from endprompt_tools.evaluation.files import Row
from endprompt_tools.evaluation.longbench import metrics
from endprompt_tools.evaluation.longbench.suite import CATEGORIES, CODE, DATASETS, Dataset, names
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
from endprompt_tools.evaluation.run_folder import Manifest, read_manifest

NAME = "LongBench"
_ALL = "score"
# LongBench-E's columns, by a record's length in words.
_BUCKETS = {"0-4k": (-inf, 4000), "4-8k": (4000, 8000), "8k+": (8000, inf)}


def add_score_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("--e", action="store_true", help="LongBench-E: 13 sets, scored by length")


def _read(folder: Path, manifest: Manifest | None) -> dict[str, Predictions]:
    if manifest:
        found = {path.stem: p for path, p in predictions.of_run(folder, manifest).items()}
    else:
        paths = {name: folder / f"{name}.jsonl" for name in DATASETS}
        found = {name: predictions.of_upstream(p) for name, p in paths.items() if p.is_file()}
    if not found:
        raise InputError(f"{folder} holds no predictions: expected files such as qasper.jsonl")
    return {name: found[name] for name in DATASETS if name in found}


def _mark(dataset: Dataset, row: Row) -> float:
    classes = row.strings("all_classes") if dataset.metric is metrics.classification else []
    try:
        return dataset.mark(row.get("pred", str), row.strings("answers"), classes)
    except ValueError as error:
        raise InputError(f"{row.origin}: {error}") from error


def _cells(dataset: Dataset, found: Predictions, e: bool) -> dict[str, Cell]:
    marks = {row.origin: _mark(dataset, row) for row in found.rows}

    def percentage(rows: list[Row]) -> float:
        return 100 * sum(marks[row.origin] for row in rows) / len(rows)

    cells = {}
    # A missing prediction could belong to any bucket, so none can be scored until all are in.
    if e and not found.missing:
        for label, (low, high) in _BUCKETS.items():
            if rows := [row for row in found.rows if low <= row.get("length", int) < high]:
                cells[label] = Predictions(rows, 0).cell(percentage)
    return cells | {_ALL: found.cell(percentage)}


def _mean_row(rows: list[Scores]) -> Scores:
    """Only columns that every row has, so that a mean always covers the same sets."""
    shared = [column for column in rows[0] if all(column in row for row in rows)]
    return {column: mean(row[column] for row in rows) for column in shared}


def _category_rows(sets: dict[str, Scores], counts: Callable[[Dataset], bool]) -> dict[str, Scores]:
    """The leaderboard's averages: within each category, then over the categories."""
    rows = {}
    for category in CATEGORIES:
        members = [n for n in sets if DATASETS[n].category == category and counts(DATASETS[n])]
        if members:
            rows[category] = _mean_row([sets[name] for name in members])
    return rows | {"mean": _mean_row(list(rows.values()))} if rows else {}


def _english_rows(sets: dict[str, Scores]) -> dict[str, Scores]:
    return _category_rows(sets, lambda dataset: not dataset.chinese)


def _chinese_rows(sets: dict[str, Scores]) -> dict[str, Scores]:
    """Code counts in both languages' tables."""
    if not any(DATASETS[name].chinese for name in sets):
        return {}
    return _category_rows(sets, lambda dataset: dataset.chinese or dataset.category == CODE)


def _notes(found: dict[str, Predictions], e: bool) -> list[str]:
    notes = []
    english = [name for name in names(e) if not DATASETS[name].chinese]
    if (present := sum(name in found for name in english)) < len(english):
        notes.append(f"The mean covers {present} of the {len(english)} English and code sets.")
    sizes = {name: len(p.rows) + p.missing for name, p in found.items()}
    odd = [
        f"{n} {size}/{DATASETS[n].size}" for n, size in sizes.items() if size != DATASETS[n].size
    ]
    if e:
        notes.append("These are LongBench-E's records, not those of the standard sets.")
    elif odd:
        notes.append(f"Not the full sets' numbers of records: {', '.join(odd)}.")
    if cut := sum(bool(row.fields.get("truncated")) for p in found.values() for row in p.rows):
        notes.append(f"{cut} of {sum(sizes.values())} prompts were cut in the middle.")
    return notes


def score(folder: Path, options: Namespace) -> Report:
    manifest = read_manifest(folder, NAME)
    upstream_e = options.e or folder.resolve().parent.name == "pred_e"
    e = manifest.settings["longbench_e"] if manifest else upstream_e
    found = _read(folder, manifest)
    cells = {name: _cells(DATASETS[name], p, e) for name, p in found.items()}
    sets = {name: {label: cell.score for label, cell in row.items()} for name, row in cells.items()}

    english, chinese = _english_rows(sets), _chinese_rows(sets)
    rows = sets | english | {f"Chinese {name}": row for name, row in chinese.items()}
    headline = {name: row[_ALL] for name, row in english.items()}
    return Report(
        title=f"{NAME}{'-E' if e else ''}: {manifest.model if manifest else folder}",
        cells=cells,
        tasks={name: row[_ALL] for name, row in sets.items()},
        table=Table("set", [*_BUCKETS, _ALL] if e else [_ALL], rows),
        mean=headline.get("mean"),
        manifest=manifest,
        notes=_notes(found, e),
        extra={
            "longbench_e": e,
            "categories": {name: value for name, value in headline.items() if name != "mean"},
            "chinese": {name: row[_ALL] for name, row in chinese.items()},
        },
    )


def compare(reports: dict[str, Report], paper: dict[str, Scores]) -> Comparison:
    """Every mean is over the same sets."""
    kinds = {report.extra["longbench_e"] for report in reports.values()}
    if len(kinds) > 1:
        raise InputError("LongBench and LongBench-E have different records; compare runs of one")
    shared, notes = shared_tasks(reports.values())
    rows = {}
    for run, report in reports.items():
        sets = {name: {_ALL: report.tasks[name]} for name in shared}
        rows[run] = {name: row[_ALL] for name, row in _english_rows(sets).items()}
        if chinese := _chinese_rows(sets):
            rows[run]["Chinese mean"] = chinese["mean"][_ALL]
    english = {name for name, dataset in DATASETS.items() if not dataset.chinese}
    if kinds == {False} and english <= set(shared):
        rows |= paper
    elif paper:
        notes.append(f"The paper's rows are left out: they are means of {len(english)} full sets.")
    return rows, notes
