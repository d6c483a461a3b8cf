"""Scores by task and column, as JSON and Markdown. A gap is shown, never averaged over."""

import re
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any

from endprompt_tools.evaluation.process import InputError
from endprompt_tools.evaluation.run_folder import Manifest

Score = float | None  # A percentage, or None where predictions are missing.
Scores = dict[str, Score]
Comparison = tuple[dict[str, Scores], list[str]]  # A row for each run, and notes.


def mean(scores: Iterable[Score]) -> Score:
    values = list(scores)
    known = [value for value in values if value is not None]
    return round(fmean(known), 2) if known and len(known) == len(values) else None


def as_text(words: str) -> str:
    """Markdown that shows `words` as they are. An underscore within a word needs no escape."""
    return re.sub(r"[\\`*\[\]<>|&$~]|\b_|_\b", r"\\\g<0>", " ".join(words.splitlines()))


@dataclass(frozen=True)
class Cell:
    score: Score
    samples: int  # Those that have a prediction.
    missing: int
    empty: int  # Blank predictions, which are scored like any other.


@dataclass(frozen=True)
class Table:
    corner: str
    columns: list[str]
    rows: dict[str, Scores]  # A row may lack a column, which is not the same as a None.

    def text(self, row: str, column: str) -> str:
        if column not in self.rows[row]:
            return ""
        score = self.rows[row][column]
        return "missing" if score is None else f"{score:.2f}"

    def markdown(self) -> str:
        lines = [[self.corner, *self.columns]]
        lines += [
            [as_text(row), *(self.text(row, column) for column in self.columns)]
            for row in self.rows
        ]
        first, *rest = (max(4, *map(len, column)) for column in zip(*lines, strict=True))
        lines.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in rest)])
        return "".join(
            f"| {' | '.join([name.ljust(first), *map(str.rjust, values, rest)])} |\n"
            for name, *values in lines
        )


@dataclass(frozen=True)
class Report:
    title: str
    cells: dict[str, dict[str, Cell]]  # By task, then by column.
    tasks: Scores  # One score for each task.
    table: Table
    mean: Score
    manifest: Manifest | None
    notes: list[str]
    extra: dict[str, Any] = field(default_factory=dict)

    @property
    def missing(self) -> dict[str, int]:
        counts = {task: sum(c.missing for c in row.values()) for task, row in self.cells.items()}
        return {task: count for task, count in counts.items() if count}

    def all_notes(self) -> list[str]:
        notes = list(self.notes)
        if self.missing:
            gaps = ", ".join(f"{task} {count}" for task, count in self.missing.items())
            notes.insert(0, f"Predictions are missing: {gaps}.")
        if self.manifest and self.manifest.unofficial_data:
            notes.append(f"Not the pinned data: {', '.join(self.manifest.unofficial_data)}.")
        return notes

    def json(self) -> dict[str, Any]:
        return {
            "tasks": self.tasks,
            "mean": self.mean,
            **self.extra,
            "missing": self.missing,
            "cells": {
                task: {column: asdict(cell) for column, cell in row.items()}
                for task, row in self.cells.items()
            },
            "notes": self.all_notes(),
            "run": asdict(self.manifest) if self.manifest else None,
        }


def shared_tasks(reports: Collection[Report]) -> tuple[list[str], list[str]]:
    """The tasks that every run has, and a note on any others."""
    every = list(dict.fromkeys(task for report in reports for task in report.cells))
    shared = [task for task in every if all(task in report.cells for report in reports)]
    if not shared:
        raise InputError("these runs have no task in common")
    others = ", ".join(task for task in every if task not in shared)
    return shared, [f"Left out, as not every run has them: {others}."] if others else []


def markdown(table: Table, notes: list[str]) -> str:
    return (
        table.markdown()
        + ("\n" if notes else "")
        + "".join(f"- {as_text(note)}\n" for note in notes)
    )
