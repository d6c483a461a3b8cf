"""Published corpora give the samples of plain JSON Lines, or a refusal by file and line."""

import bz2
import csv
import gzip
import io
import json
import lzma
import re

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

from support.runs import CAPPED, PROSE, assert_refused, run_endprompt, write_lines

# Several pieces' worth, with all that could mislead a search for the end of a row.
TEXTS = [
    PROSE[start : start + 500] + ' "],\n{ 文字 \\'[: start % 13] for start in range(0, 150_000, 500)
]
ROWS = [{"meta": {"tags": ["]", "}"]}, "text": text} for text in TEXTS]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS).encode()
ARRAY = json.dumps(ROWS, indent=2, ensure_ascii=False).encode()


def in_members(compress, data):
    return b"".join(compress(data[at : at + 40_001]) for at in range(0, len(data), 40_001))


def parquet(table, **options):
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink, row_group_size=70, **options)
    return sink.getvalue().to_pybytes()


def delimited(**options):
    sink = io.StringIO()
    rows = ([i, text, "NaN"] for i, text in enumerate(TEXTS))
    csv.writer(sink, **options).writerows([["id", "text", "score"], *rows])
    return sink.getvalue().encode()


def arrow(writer):
    sink, table = pa.BufferOutputStream(), pa.Table.from_pylist(ROWS)
    with writer(sink, table.schema) as batches:
        batches.write_table(table, 70)
    return sink.getvalue().to_pybytes()


ODD_NUMBERS = {"score": float("nan"), "bounds": [float("-inf"), float("inf")], "id": 2**70}

FORMS = {
    "a.csv": delimited(),
    "semicolons.csv": delimited(delimiter=";") + b"  \r\n",
    "tabs.csv": delimited(delimiter="\t"),
    "excel.CSV": b"\xef\xbb\xbf" + delimited(lineterminator="\n").replace(b"\n", b"\r\n")[:-2],
    "a.tsv.gz": gzip.compress(delimited(delimiter="\t", quoting=csv.QUOTE_ALL)),
    "stream.arrow": arrow(pa.ipc.new_stream),
    "file.arrow": arrow(pa.ipc.new_file),
    "a.jsonl.xz": in_members(lzma.compress, LINES),
    "a.jsonl.bz2": in_members(bz2.compress, LINES),
    "strings.json": json.dumps(TEXTS, indent=1).encode(),
    "strings.jsonl": "\n".join(map(json.dumps, TEXTS)).encode(),
    "nan.jsonl": "\n".join(json.dumps(ODD_NUMBERS | row) for row in ROWS).encode(),
    "nan.json": json.dumps([row | ODD_NUMBERS for row in ROWS]).encode(),
    "rows.txt": LINES,
    "part-00000.gz": gzip.compress(LINES),
    "array.data": ARRAY,
    "table.txt": delimited(),
    "semicolons.txt": delimited(delimiter=";"),
    "a.jsonl.gz": gzip.compress(LINES),
    "members.JSON.GZ": in_members(gzip.compress, b"\xef\xbb\xbf" + LINES.replace(b"\n", b"\r\n")),
    "a.jsonl.zst": zstandard.compress(LINES),
    "frames.jsonl.zst": in_members(zstandard.compress, LINES),
    "array.json": b"\xef\xbb\xbf\r\n" + (ARRAY + b"\n\n").replace(b"\n", b"\r\n"),
    "one line.json.gz": gzip.compress(json.dumps(ROWS).encode()),
    "a.parquet": parquet(pa.Table.from_pylist(ROWS)),
    "large.PARQUET": parquet(
        pa.table({"text": pa.array([None, *TEXTS], pa.large_string())}), compression="zstd"
    ),
    "dictionary.parquet": parquet(pa.table({"text": pa.array(TEXTS).dictionary_encode()})),
}


def saved(path, contents):
    path.write_bytes(contents)
    return path


@pytest.mark.parametrize("name", FORMS)
def test_it_reads_as_plain_json_lines(name, epoch, tmp_path):
    assert epoch(saved(tmp_path / name, FORMS[name])) == epoch(
        saved(tmp_path / "plain.jsonl", LINES)
    )


def test_packed_text_and_tokens_in_parquet(epoch, tmp_path):
    text = saved(tmp_path / "a.txt", PROSE.encode())
    assert epoch(saved(tmp_path / "a.txt.zst", zstandard.compress(PROSE.encode()))) == epoch(text)
    rows = [{"input_ids": list(range(i, 300))} for i in range(2, 9)]
    table = saved(tmp_path / "ids.parquet", parquet(pa.Table.from_pylist(rows)))
    expected = epoch(write_lines(tmp_path / "ids.jsonl", rows))
    assert epoch(table) == expected
    padded = [
        {"input_ids": [7, *ids, 7], "attention_mask": [0, *[1] * len(ids), 0]}
        for ids in (row["input_ids"] for row in rows)
    ]
    assert (
        epoch(saved(tmp_path / "padded.parquet", parquet(pa.Table.from_pylist(padded)))) == expected
    )


def test_a_data_sets_own_readme_is_not_trained_on(epoch, tmp_path):
    (tmp_path / "set").mkdir()
    readme = saved(tmp_path / "set/README.md", PROSE[:999].encode())
    assert epoch(tmp_path / "set") == epoch(readme)
    rows = saved(tmp_path / "set/a.parquet", FORMS["a.parquet"])
    assert epoch(tmp_path / "set") == epoch(rows)


@pytest.fixture
def refusal(run, tmp_path):
    def refuse(name, contents, *phrases):
        result = run.train(status=2, data__files=saved(tmp_path / name, contents))
        assert_refused(result, tmp_path / name, *phrases)
        assert not run.folder.exists()
        line = re.search(rf"{re.escape(name)}:(\d+):", result.stderr)
        return line and int(line[1])

    return refuse


@pytest.mark.parametrize(
    "name", ["a.jsonl.gz", "members.JSON.GZ", "frames.jsonl.zst", "a.jsonl.xz", "a.jsonl.bz2"]
)
def test_a_cut_off_archive(name, refusal):
    whole = FORMS[name]
    assert 50 < refusal(name, whole[: len(whole) // 2], "cut off") < 200
    assert refusal(name, whole[:-2], "cut off") > 200


def test_other_damage(refusal):
    packed = FORMS["a.jsonl.gz"]
    refusal("crc.jsonl.gz", packed[:-8] + b"1234" + packed[-4:], "damaged")
    refusal("member.jsonl.gz", packed + b"?" + packed[1:], "damaged")
    refusal("member.jsonl.gz", packed + packed[:1], "cut off")
    refusal("nothing.jsonl.gz", b"", "cut off")
    refusal("nothing.jsonl.zst", b"", "cut off")
    refusal("package.json", json.dumps(ROWS[0], indent=2).encode(), "glob")
    refusal("plain.jsonl.zst", LINES, "damaged")
    refusal("cut.parquet", FORMS["a.parquet"][:-20], "Parquet")
    assert (
        refusal(
            "other.parquet", parquet(pa.table({"content": ["x"]})), "content", "data.text_field"
        )
        == 1
    )
    assert refusal("real.parquet", parquet(pa.table({"text": [None, 1.5]})), "should be text") == 2
    refusal("a.tar.gz", packed, ".tar")


def test_indented_rows_are_never_text(refusal):
    refusal("rows.txt", "\n".join(json.dumps(row, indent=2) for row in ROWS).encode(), "JSON")


def test_a_broken_table(refusal):
    refusal("cut.csv", b'id,text\n1,"never closed\n2,more\n', "quote")
    refusal("ragged.csv", b"id,text\n1,a,b\n", "Expected 2 columns")
    refusal("other.csv", b"id,content\n1,a\n", "content", "data.text_field")
    refusal("cut.arrow", FORMS["stream.arrow"][:9000], "Arrow")


@pytest.mark.parametrize("name", ["a.txt", "a.parquet", "a.jsonl.zst", "a.csv"])
def test_a_pointer_is_not_the_data(name, refusal):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 9\n"
    refusal(name, pointer.encode(), "Git LFS pointer")


def test_a_format_that_cannot_be_told_is_named(refusal, epoch, tmp_path):
    refusal("a.bin", FORMS["a.parquet"], "data.format")
    rows = saved(tmp_path / "a.jsonl", LINES)
    assert epoch(tmp_path / "a.bin", data__format="parquet") == epoch(rows)
    assert len(epoch(rows, data__format="text")) > len(epoch(rows))


def test_text_that_only_begins_like_rows_is_text(epoch, tmp_path):
    for start in ("[1] See ", '["Hello," she said] ', "{note} ", "Some text, and more "):
        path = saved(tmp_path / "a.txt", (start + PROSE[:900]).encode())
        assert epoch(path) == epoch(path, data__format="text")


def test_a_broken_array(refusal):
    lines = ARRAY.count(b"\n") + 1
    assert refusal("a.json", ARRAY[:-2], "cut off") == lines - 1
    assert refusal("b.json", ARRAY + b"\n[]", "one JSON array") == lines
    assert refusal("c.json", ARRAY[:-2] + b',\n{"text": 5}]', "should be text") == lines
    assert refusal("d.json", b"[[1]]", "JSON object") == 1


@pytest.mark.parametrize(
    ("name", "start", "filler", "cause"),
    [
        ("a.jsonl.zst", b'{"text": "', b"word ", "a row is over the limit"),
        ("a.json.zst", b'[{"text": "', b"word ", "a row is over the limit"),
        ("a.txt.zst", b"", b"a", "unbroken text is over the limit"),
        ("deep.json.zst", b"", b"[", "nested over"),
    ],
)
def test_an_endless_row_is_refused_under_a_memory_cap(name, start, filler, cause, run, tmp_path):
    block = zstandard.compress(filler * (2**24 // len(filler)))
    bomb = saved(tmp_path / name, zstandard.compress(start) + block * 1024)  # 16 GiB.
    assert_refused(
        run_endprompt("inspect", *run.arguments(data__files=bomb), status=2, prefix=CAPPED),
        f"{bomb}:1:",
        cause,
    )
