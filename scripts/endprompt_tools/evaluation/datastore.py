"""The benchmarks' own files: downloaded once at a pinned checksum, or found in --data-dir."""

import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from zipfile import BadZipFile

import requests

from endprompt_tools.evaluation.files import replacing
from endprompt_tools.evaluation.process import Failure, InputError, log

_TIMEOUT_SECONDS = 60
# LongBench's archive unpacks into data/, and its repository keeps the prompts in config/.
_SUBFOLDERS = ("", "data", "config")


@dataclass(frozen=True)
class Source:
    name: str
    url: str
    sha256: str  # Of the stored file, so after `convert`.
    convert: Callable[[bytes], bytes] = bytes


def sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def cache_folder() -> Path:
    root = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    return Path(root) / "endprompt" / "benchmarks"


def download(source: Source, folder: Path) -> Path:
    """The source's file in `folder`, fetched unless it is there already and intact."""
    path = folder / source.name
    if path.is_file() and sha256(path.read_bytes()) == source.sha256:
        return path
    log(f"downloading {source.url}")
    try:
        response = requests.get(source.url, timeout=_TIMEOUT_SECONDS)
        response.raise_for_status()
        content = source.convert(response.content)
    except (requests.RequestException, BadZipFile) as error:
        raise Failure(
            f"cannot download {source.name} ({error}); on an offline machine, pass --data-dir "
            "a folder that the `download` command filled elsewhere"
        ) from error
    if (found := sha256(content)) != source.sha256:
        raise Failure(f"{source.url}: expected SHA-256 {source.sha256}, found {found}")
    with replacing(path) as file:
        file.write(content)
    return path


def download_all(sources: Iterable[Source], folder: Path) -> None:
    for source in sources:
        path = folder / source.name
        if path.exists() and sha256(path.read_bytes()) != source.sha256:
            raise InputError(f"{path} is not the pinned file; move it away to download that")
        print(download(source, folder))


class DataStore:
    """Hands out files and remembers what they were. With a `folder` it never uses the network."""

    def __init__(self, folder: Path | None) -> None:
        if folder and not folder.is_dir():
            raise InputError(f"--data-dir {folder}: no such folder")
        self.folder = folder
        self.digests: dict[str, str] = {}
        self.unofficial: set[str] = set()

    def find(self, name: str) -> Path | None:
        """The user's own copy of a file."""
        places = [self.folder / sub / name for sub in _SUBFOLDERS] if self.folder else []
        return next((path for path in places if path.is_file()), None)

    def read(self, source: Source) -> bytes:
        path = self.find(source.name) if self.folder else download(source, cache_folder())
        if not path:
            raise InputError(
                f"--data-dir {self.folder} has no {source.name}; the `download` command fetches it"
            )
        content = path.read_bytes()
        if self.record(source.name, content) != source.sha256:
            self.unofficial.add(source.name)
        return content

    def record(self, name: str, content: bytes) -> str:
        self.digests[name] = sha256(content)
        return self.digests[name]
