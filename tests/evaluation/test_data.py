"""Downloads, from a server on the loopback address, and files that the user supplies."""

import hashlib
import io
import json
from dataclasses import replace
from zipfile import ZipFile

import pytest

from endprompt_tools.evaluation.datastore import DataStore, Source, download_all
from endprompt_tools.evaluation.process import Failure, InputError
from endprompt_tools.evaluation.ruler import wording
from endprompt_tools.evaluation.ruler.materials import Materials, join_essays


@pytest.fixture
def hosted(serve, tmp_path, monkeypatch):
    """A source whose content is b"real", and the paths that its server has been asked for."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    asked = []

    def reply(request):
        asked.append(request.path)
        return (200, b"real") if request.path == "/file" else (404, b"")

    return Source("file", f"{serve(reply)}/file", hashlib.sha256(b"real").hexdigest()), asked


def zipped(files):
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(name, text)
    return buffer.getvalue()


def test_downloads_once_and_again_if_the_cache_is_damaged(hosted, tmp_path):
    source, asked = hosted
    assert DataStore(None).read(source) == DataStore(None).read(source) == b"real"
    assert len(asked) == 1
    (tmp_path / "cache/endprompt/benchmarks/file").write_bytes(b"rot")
    assert DataStore(None).read(source) == b"real"


def test_a_failed_download_leaves_nothing(hosted, tmp_path):
    source, _ = hosted
    with pytest.raises(Failure, match="expected SHA-256 00"):
        DataStore(None).read(replace(source, sha256="00"))
    with pytest.raises(Failure, match=r"404.*--data-dir"):
        DataStore(None).read(replace(source, url=f"{source.url}-gone"))
    assert not (tmp_path / "cache").exists()


def test_a_data_dir_is_never_added_to_or_overwritten(hosted, tmp_path):
    source, asked = hosted
    store = DataStore(tmp_path)
    with pytest.raises(InputError, match="has no file"):
        store.read(source)
    (tmp_path / "file").write_bytes(b"mine")
    with pytest.raises(InputError, match="not the pinned file"):
        download_all([source], tmp_path)
    assert (store.read(source), store.unofficial, asked) == (b"mine", {"file"}, [])


def test_download_fills_a_data_dir(hosted, tmp_path):
    source, _ = hosted
    download_all([source], tmp_path / "new")
    store = DataStore(tmp_path / "new")
    assert (store.read(source), store.unofficial) == (b"real", set())


def test_essays_are_joined_in_name_order():
    files = {"x/PaulGrahamEssays/b.txt": "B", "x/PaulGrahamEssays/a.txt": "A", "x/other.txt": "C"}
    assert json.loads(join_essays(zipped(files))) == {"text": "AB"}


def test_the_punkt_model_decides_where_sentences_end(tmp_path):
    text = "Ask prof. Lind. Then wait."
    assert len(Materials(DataStore(tmp_path)).split_sentences(text)) == 3
    tables = dict.fromkeys(["sent_starters.txt", "collocations.tab", "ortho_context.tab"], "")
    tables["abbrev_types.txt"] = "prof"
    archive = zipped({f"punkt_tab/english/{name}": rows for name, rows in tables.items()})
    (tmp_path / "punkt_tab.zip").write_bytes(archive)
    assert Materials(DataStore(tmp_path)).split_sentences(text) == ["Ask prof. Lind.", "Then wait."]


def test_wording_other_than_nvidias_is_refused(monkeypatch):
    altered = replace(wording.load_wording(), filler="Something else.")
    monkeypatch.setattr(wording, "_extract", lambda folder: altered)
    with pytest.raises(Failure, match="as NVIDIA wrote it"):
        wording.load_wording()
