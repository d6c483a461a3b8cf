"""Pictures of a table: a heat map for one run, bars for several."""

import math
from pathlib import Path
from typing import Any

from endprompt_tools.evaluation.files import replacing
from endprompt_tools.evaluation.report import Table

_DPI = 130


def _axes(width: float, height: float, title: str) -> Any:
    from matplotlib.figure import Figure  # Slow to import, and most commands draw nothing.

    figure = Figure(figsize=(width, height), layout="constrained")
    figure.suptitle(title, parse_math=False)
    return figure.subplots()


def _save(axes: Any, path: Path) -> None:
    with replacing(path) as file:
        axes.figure.savefig(file, format="png", dpi=_DPI, bbox_inches="tight")


def _values(table: Table, row: str) -> list[float]:
    scores = (table.rows[row].get(column) for column in table.columns)
    return [math.nan if score is None else score for score in scores]


def heat_map(table: Table, title: str, path: Path) -> None:
    axes = _axes(3.2 + 0.85 * len(table.columns), 1.2 + 0.3 * len(table.rows), title)
    grid = [_values(table, row) for row in table.rows]
    image = axes.imshow(grid, cmap="viridis", vmin=0, vmax=100, aspect="auto")
    axes.figure.colorbar(image, label="score")
    axes.set_xticks(range(len(table.columns)), table.columns)
    axes.set_yticks(range(len(table.rows)), list(table.rows))
    axes.tick_params(length=0)
    for y, row in enumerate(table.rows):
        for x, column in enumerate(table.columns):
            color = "white" if grid[y][x] < 55 else "black"
            axes.text(x, y, table.text(row, column), ha="center", va="center", color=color)
    _save(axes, path)


def bars(table: Table, title: str, path: Path) -> None:
    count = len(table.rows)
    axes = _axes(3.5 + len(table.columns) * max(1.0, 0.2 * count), 4.5, title)
    width = 0.8 / count
    for number, row in enumerate(table.rows):
        places = [x + (number - (count - 1) / 2) * width for x in range(len(table.columns))]
        axes.bar(places, _values(table, row), width, label=row.replace("$", r"\$"))
    labels = [column.replace(" ", "\n") for column in table.columns]
    axes.set_xticks(range(len(labels)), labels, fontsize="small")
    axes.set(ylabel="score", ylim=(0, 100), axisbelow=True)
    axes.grid(axis="y", alpha=0.3)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    _save(axes, path)
