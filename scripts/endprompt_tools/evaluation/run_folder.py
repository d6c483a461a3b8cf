"""A folder of predictions, which survives a kill at any moment.

The manifest says what the folder should hold. Each prediction is one line, appended when it
arrives and keyed by its sample's position, so a last line without its newline was cut short.
"""

import fcntl
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from endprompt_tools.evaluation.files import Row, json_line, parse_rows, read_json, write_json
from endprompt_tools.evaluation.generation import Job
from endprompt_tools.evaluation.process import InputError

MANIFEST = "endprompt-run.json"


@dataclass(frozen=True)
class Manifest:
    benchmark: str
    model: str
    settings: dict[str, Any]  # Everything that shapes a prediction.
    data: dict[str, str]  # The SHA-256 of each file that prompts were made from.
    unofficial_data: list[str]  # Those that are not the pinned ones.
    samples: dict[str, int]  # How many predictions each file should hold.

    def extending(self, earlier: "Manifest", folder: Path) -> "Manifest":
        """Both runs as one. Tasks, lengths or samples may be added; nothing else may change."""
        ours, theirs = self.settings | self.data, earlier.settings | earlier.data
        for name, value in ours.items():
            if theirs.get(name, value) != value:
                raise InputError(
                    f"{folder} holds a run whose {name} was {theirs[name]}, not {value}; "
                    "choose another --out"
                )
        more = {file: n for file, n in self.samples.items() if n > earlier.samples.get(file, 0)}
        return Manifest(
            self.benchmark,
            self.model,
            self.settings,
            earlier.data | self.data,
            sorted({*earlier.unofficial_data, *self.unofficial_data}),
            earlier.samples | more,
        )


def read_manifest(folder: Path, benchmark: str) -> Manifest | None:
    if not folder.is_dir():
        raise InputError(f"{folder}: no such folder")
    path = folder / MANIFEST
    if not path.exists():
        return None
    try:
        manifest = Manifest(**read_json(path))
    except TypeError as error:
        raise InputError(f"{path}: not a run's manifest ({error})") from error
    if manifest.benchmark != benchmark:
        raise InputError(f"{folder} holds a {manifest.benchmark} run, not a {benchmark} one")
    return manifest


def _whole_lines(path: Path) -> bytes:
    content = path.read_bytes() if path.exists() else b""
    return content[: content.rfind(b"\n") + 1]


def read_predictions(path: Path) -> dict[int, Row]:
    rows = {row.get("index", int): row for row in parse_rows(_whole_lines(path), path)}
    return dict(sorted(rows.items()))


class RunFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def missing(self, file: str, count: int) -> list[int]:
        """The samples of `file` that are still to do. Drops a line that a kill cut short."""
        path = self._folder / file
        path.parent.mkdir(exist_ok=True)
        done = read_predictions(path)
        with path.open("ab") as stream:
            stream.truncate(len(_whole_lines(path)))
        return [index for index in range(count) if index not in done]

    def append(self, job: Job, text: str) -> None:
        sizes = {"prompt_tokens": len(job.input_ids), "max_new_tokens": job.max_new_tokens}
        with (self._folder / job.file).open("ab") as stream:
            stream.write(json_line({"index": job.index, "pred": text} | job.reference | sizes))


@contextmanager
def open_run(folder: Path, manifest: Manifest) -> Iterator[RunFolder]:
    """Starts or resumes the run in `folder`, and keeps other processes out of it."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / ".lock").open("w") as lock:
        try:
            # GPFS keeps flock within one node. An open file description's lock reaches them all.
            fcntl.fcntl(lock, fcntl.F_OFD_SETLK, struct.pack("hhqqi4x", fcntl.F_WRLCK, 0, 0, 0, 0))
        except BlockingIOError:
            raise InputError(f"{folder} is in use by another run") from None
        earlier = read_manifest(folder, manifest.benchmark)
        if not earlier and any(folder.rglob("*.jsonl")):
            raise InputError(f"{folder} holds .jsonl files of other origin; choose another --out")
        # A run that failed before its first prediction has nothing to stay consistent with.
        if earlier and any(_whole_lines(folder / file) for file in earlier.samples):
            manifest = manifest.extending(earlier, folder)
        write_json(folder / MANIFEST, asdict(manifest))
        yield RunFolder(folder)
