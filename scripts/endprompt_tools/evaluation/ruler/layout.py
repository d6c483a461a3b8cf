"""Finds each task's file in a folder that NVIDIA's scripts, or copies of them, wrote."""

from collections.abc import Iterable
from pathlib import Path
from types import NoneType

from endprompt_tools.evaluation.files import read_rows
from endprompt_tools.evaluation.process import InputError
from endprompt_tools.evaluation.ruler.suite import TASKS

_SHORTEST_FOLDER_LENGTH = 128  # A smaller number in a path is a seed or a version.


def _nominal_length(path: Path, root: Path) -> int:
    """The length in the path, or else the power of two that the samples stay within."""
    near_root = root.resolve().parts[-2:]  # Upstream's folders are LENGTH/data and LENGTH/pred.
    longest: int = max(
        (row.get("length", int, NoneType) or 0 for row in read_rows(path)), default=0
    )
    for part in reversed([*near_root, *path.relative_to(root).parent.parts]):
        if part.isdecimal() and int(part) >= max(longest, _SHORTEST_FOLDER_LENGTH):
            return int(part)
    if not longest:
        raise InputError(f'{path}: no "length" field, and no folder named after the length')
    return 1 << (longest - 1).bit_length()


def index_files(root: Path, files: Iterable[tuple[str, Path]]) -> dict[tuple[int, str], Path]:
    """Those of the (name, path) pairs that name a task, by length and task."""
    found: dict[tuple[int, str], Path] = {}
    for name, path in sorted(files):
        if name not in TASKS:
            continue
        key = (_nominal_length(path, root), name)
        if key in found:
            raise InputError(f"{found[key]} and {path} both hold {name} at length {key[0]}")
        found[key] = path
    return dict(sorted(found.items()))
