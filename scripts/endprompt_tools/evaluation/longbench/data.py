"""LongBench's records, prompts and generation caps."""

import io
from functools import cached_property
from zipfile import BadZipFile, ZipFile

from endprompt_tools.evaluation.datastore import DataStore, Source
from endprompt_tools.evaluation.files import Row, parse_json, parse_rows
from endprompt_tools.evaluation.process import InputError

_CONFIG = (
    "https://raw.githubusercontent.com/THUDM/LongBench/"
    "2e00731f8d0bff23dc4325161044d0ed8af94c1e/LongBench/config"
)
PROMPTS = Source(
    "dataset2prompt.json",
    f"{_CONFIG}/dataset2prompt.json",
    "56d22ad4f382169c2b8a11ff4c982a4a1bea096c8152b0f0b85b64686b157c30",
)
CAPS = Source(
    "dataset2maxlen.json",
    f"{_CONFIG}/dataset2maxlen.json",
    "72966b3c0933e214591637fb085798c5e687ebff4ddaab5d99bbc31120532022",
)
ARCHIVE = Source(
    "data.zip",
    "https://huggingface.co/datasets/zai-org/LongBench/resolve/"
    "5e628be450b7e67fb7ae6e201bd6d8f7056f7672/data.zip",
    "cb45b11a4133c6bc1d6a44b0f8e701335ff1e543195db1103472e575857f7f64",
)
SOURCES = (PROMPTS, CAPS, ARCHIVE)


class Data:
    def __init__(self, store: DataStore) -> None:
        self._store = store
        self.prompts, self.caps = self._table(PROMPTS), self._table(CAPS)

    def _table(self, source: Source) -> Row:
        fields = parse_json(self._store.read(source), source.name)
        if not isinstance(fields, dict):
            raise InputError(f"{source.name}: expected an object with a field for each set")
        return Row(fields, source.name)

    @cached_property
    def _archive(self) -> ZipFile:
        return ZipFile(io.BytesIO(self._store.read(ARCHIVE)))

    def records(self, name: str) -> list[Row]:
        """From an unpacked NAME.jsonl in --data-dir, or else from the archive."""
        file, store = f"{name}.jsonl", self._store
        if path := store.find(file):
            content = path.read_bytes()
        elif store.folder and not store.find(ARCHIVE.name):
            raise InputError(
                f"--data-dir {store.folder} has neither {file} nor {ARCHIVE.name}; "
                "choose sets with --tasks, or fetch them with the `download` command"
            )
        else:
            try:
                content = self._archive.read(f"data/{file}")
            except (BadZipFile, KeyError) as error:
                raise InputError(f"{ARCHIVE.name}: cannot read data/{file} ({error})") from error
        store.record(file, content)
        if not (rows := parse_rows(content, path or file)):
            raise InputError(f"{path or file} holds no records")
        return rows
