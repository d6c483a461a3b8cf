"""JSON files, read with errors that name the place and written whole or not at all."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from endprompt_tools.evaluation.process import InputError


def parse_json(content: bytes, origin: object) -> Any:
    try:
        return json.loads(content)
    except ValueError as error:
        raise InputError(f"{origin}: not valid JSON ({error})") from error


def read_json(path: Path) -> Any:
    return parse_json(path.read_bytes(), path)


def json_line(value: object) -> bytes:
    return json.dumps(value).encode() + b"\n"


@dataclass(frozen=True)
class Row:
    """One object of a JSON Lines file."""

    fields: dict[str, Any]
    origin: str

    def get(self, name: str, *kinds: type) -> Any:
        """The field, which must be one of `kinds`. Allowing NoneType makes it optional."""
        value = self.fields.get(name)
        if isinstance(value, kinds):
            return value
        if name not in self.fields:
            raise InputError(f'{self.origin}: no "{name}" field (found {", ".join(self.fields)})')
        raise InputError(
            f'{self.origin}: "{name}" should be {kinds[0].__name__}, not {json.dumps(value)[:40]}'
        )

    def strings(self, name: str) -> list[str]:
        """A field that lists at least one string."""
        values: list[str] = self.get(name, list)
        if not values or not all(isinstance(value, str) for value in values):
            raise InputError(f'{self.origin}: "{name}" should list one or more strings')
        return values


def parse_rows(content: bytes, origin: object) -> list[Row]:
    rows = []
    for number, line in enumerate(content.splitlines(), start=1):
        if not line.strip():
            continue
        place = f"{origin}:{number}"
        fields = parse_json(line, place)
        if not isinstance(fields, dict):
            raise InputError(f"{place}: expected a JSON object, found {type(fields).__name__}")
        rows.append(Row(fields, place))
    return rows


def read_rows(path: Path) -> list[Row]:
    return parse_rows(path.read_bytes(), path)


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A file that takes the place of `path` once it is complete."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        with partial.open("wb") as file:
            yield file
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object) -> None:
    with replacing(path) as file:
        file.write(json.dumps(value, indent=2).encode() + b"\n")
