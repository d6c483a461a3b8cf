"""A file of predictions, ours or upstream's, ready to score."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import NoneType

from endprompt_tools.evaluation.files import Row, read_rows
from endprompt_tools.evaluation.report import Cell
from endprompt_tools.evaluation.run_folder import Manifest, read_predictions


@dataclass(frozen=True)
class Predictions:
    rows: list[Row]  # Only those that hold a prediction.
    missing: int

    @staticmethod
    def among(rows: list[Row], expected: int) -> "Predictions":
        answered = [row for row in rows if _is_answered(row)]
        return Predictions(answered, expected - len(answered))

    def cell(self, percentage: Callable[[list[Row]], float]) -> Cell:
        score = round(percentage(self.rows), 2) if self.rows and not self.missing else None
        empty = sum(not row.get("pred", str).strip() for row in self.rows)
        return Cell(score, len(self.rows), self.missing, empty)


def _is_answered(row: Row) -> bool:
    """A null is a request that failed. A row with no "pred" at all is not a prediction."""
    kinds = (str, NoneType) if "pred" in row.fields else (str,)
    return row.get("pred", *kinds) is not None


def of_run(folder: Path, manifest: Manifest) -> dict[Path, Predictions]:
    """Each file that the manifest promises, by its path within `folder`."""
    found = {}
    for file, count in manifest.samples.items():
        rows = [row for i, row in read_predictions(folder / file).items() if 0 <= i < count]
        found[Path(file)] = Predictions.among(rows, count)
    return found


def of_upstream(path: Path) -> Predictions:
    """Upstream records no plan, so only nulls and empty files are known to be gaps."""
    rows = read_rows(path)
    return Predictions.among(rows, max(1, len(rows)))
