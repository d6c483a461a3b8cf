"""Which files of a real data set's folder are trained on."""

import gzip
import json
import os

import datasets
import pytest

from support.runs import PROSE, assert_identical, assert_refused, run_endprompt, write_lines

ROWS = [{"text": PROSE[start : start + 400]} for start in range(0, 8000, 400)]
DATA = "".join(json.dumps(row) + "\n" for row in ROWS)
OTHER = json.dumps({"text": PROSE[50_000:51_000]}) + "\n"
SCRIPT = "import datasets\n" * 20


@pytest.fixture
def folder(tmp_path):
    def lay_out(files):
        for name, contents in files.items():
            (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
            data = contents if isinstance(contents, bytes) else contents.encode()
            (tmp_path / "set" / name).write_bytes(data)
        return tmp_path / "set"

    return lay_out


@pytest.fixture
def only_the_data(epoch, tmp_path):
    return epoch(write_lines(tmp_path / "plain.jsonl", ROWS))


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("**/*.jsonl", ["train/chunk1/0.jsonl", "validation/chunk1/0.jsonl", "test/0.jsonl"]),
        ("", ["data/train-00000-of-00001.jsonl", "data/test-00000-of-00001.jsonl"]),
        ("", ["data/train-00000-of-00001.jsonl", "data/unsupervised-00000-of-00001.jsonl"]),
        ("*", ["c4-train.00000.jsonl", "c4-validation.00000.jsonl", "dev.jsonl"]),
    ],
)
def test_only_the_split_that_datasets_calls_train(pattern, names, folder, epoch, only_the_data):
    root = folder(dict.fromkeys(names, OTHER) | {names[0]: DATA})
    splits = datasets.data_files.get_data_patterns(str(root))
    found = datasets.data_files.DataFilesDict.from_patterns(splits, str(root))
    assert found["train"] == [str(root / names[0])]
    assert epoch(root / pattern) == only_the_data


def test_another_split_is_read_when_it_is_named(folder, epoch, only_the_data, run):
    root = folder({"validation/0.jsonl": DATA, "data/test-0.jsonl": DATA, "train/0.jsonl": OTHER})
    for named in ("validation", "validation/*.jsonl", "*/test-*", "data/test-0.jsonl"):
        assert epoch(root / named) == only_the_data
    assert_refused(run.train(status=2, data__files=root / "data"), "no training split")
    assert len(epoch(root, data__select="all")) > 2 * len(only_the_data)


@pytest.mark.parametrize(
    "clutter",
    [
        {"dataset_infos.json": "{\n}", "logo.png": b"\x89PNG\0", "loader.py": SCRIPT},
        {"_metadata": b"PAR1\0", "_SUCCESS": "", "CITATION.cff": "title: x", "notes.md": "# Notes"},
        {"stats.json": '{\n "rows": 20\n}', "info.json": '{"rows": 20}', "sizes.csv": "a,b\n1,2\n"},
        {"requirements.txt": "datasets", "LICENSE.txt": "Terms", "dummy_data.zip": b"PK\0"},
    ],
)
@pytest.mark.parametrize("name", ["data/part.jsonl", "data/part-00000"])
def test_a_snapshot_is_only_its_data(name, clutter, folder, epoch, only_the_data):
    assert epoch(folder({name: DATA, "README.md": PROSE[:900]} | clutter)) == only_the_data


def test_text_is_kept_beside_rows_and_a_source_tree_is_kept_whole(folder, epoch):
    root = folder({"a/rows.jsonl": DATA, "a/the final test.txt": PROSE[:900]})
    folder({"b/__init__.py": SCRIPT * 9, "b/tests/test_x.py": SCRIPT * 9, "b/todo.txt": "more"})
    for part in ("a", "b"):
        assert epoch(root / part) == epoch(root / part, data__select="all")


@pytest.mark.parametrize("name", ["wiki.{}.raw", "{}/notes.md", "{}.txt"])
def test_plain_text_has_splits_too(name, folder, epoch):
    root = folder({name.format(x): PROSE[: 900 * len(x)] for x in ("train", "valid", "test")})
    assert epoch(root) == epoch(root / name.format("train"))


@pytest.mark.parametrize(
    "others",
    [
        {"metadata.json": '{"title": "x"}'},
        {"extra.jsonl": OTHER},
        {"the_great_train_robbery.txt": PROSE[:900], "the_acid_test.txt": PROSE[900:1800]},
    ],
)
def test_documents_are_kept_whatever_lies_beside_them(others, folder, epoch):
    root = folder({"a.md": PROSE[2000:9000], "notes.txt": PROSE[9000:11000]} | others)
    named = sorted(str(path) for path in root.iterdir() if path.name != "metadata.json")
    assert epoch(root) == epoch(json.dumps(named))


CARD = """---
configs:
- config_name: one
  data_files:
  - {split: train, path: "**/main.jsonl"}
  - {split: test, path: [holdout.jsonl]}
- config_name: two
  data_files: two/*
---
"""


def test_a_card_says_which_files_are_which(folder, epoch, only_the_data, run):
    root = folder({"README.md": CARD, "main.jsonl": DATA, "holdout.jsonl": OTHER})
    assert epoch(root) == only_the_data
    folder({"two/other.jsonl": OTHER * 2})
    assert_refused(run.train(status=2, data__files=root), "one and two")
    folder({"README.md": CARD.replace("name: one", "name: one\n  default: true")})
    assert datasets.load_dataset(str(root), cache_dir=root.parent)["train"].to_list() == ROWS
    assert epoch(root) == only_the_data


def test_a_folder_from_save_to_disk(tmp_path, epoch, only_the_data):
    rows, others = datasets.Dataset.from_list(ROWS), datasets.Dataset.from_list(ROWS[:3])
    rows.save_to_disk(tmp_path / "one", num_shards=3)
    datasets.load_from_disk(tmp_path / "one").map(lambda row: {"text": row["text"].upper()})
    assert list((tmp_path / "one").glob("cache-*.arrow"))
    splits = datasets.DatasetDict({"train": rows, "test": others, "extra": others})
    splits.save_to_disk(tmp_path / "splits")
    assert epoch(tmp_path / "one") == epoch(tmp_path / "splits") == only_the_data


@pytest.mark.parametrize("twin", ["a.jsonl.gz", "a.json", "a.JSONL.gz"])
def test_a_copy_is_refused(twin, folder, run):
    root = folder({"a.jsonl": DATA, twin: gzip.compress(DATA.encode())})
    assert_refused(run.train(status=2, data__files=root), "a.jsonl", twin, "twice")


@pytest.mark.parametrize("output", ["runs/one", "."])
def test_nothing_that_we_wrote_is_corpus(output, folder, run):
    root = folder({"book.md": PROSE[:9000]})
    calm = run.beside("calm", data__files=root / "book.md")
    run.folder = root / output
    run.settings |= {"data__files": root, "data__cache_dir": root / "cache"}
    run.train(train__steps=2)
    run_endprompt("export", run.folder, "--out", root / "export")
    run_endprompt("eval", run.folder, "--lengths", 200, "--out", root / "report")
    run.train()
    calm.train()
    assert run.metrics("loss") == calm.metrics("loss")


def test_a_tilde_is_the_home_folder_in_every_path(run, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for name in ("model", "data__files"):
        (tmp_path / name).symlink_to(run.settings[name])
    paths = {"model": "~/model", "data__files": "~/data__f*", "data__cache_dir": "~/cache"}
    run.train(output="~/run", **paths)
    run_endprompt("export", "~/run", "--out=~/export")
    run_endprompt("eval", "~/export", "--lengths=200", "--data=~/data__files", "--out=~/report")
    assert {*os.listdir(tmp_path)} == {"model", "data__files", "cache", "run", "export", "report"}
    calm = run.beside("calm")
    calm.train()
    assert_identical(run, calm)
