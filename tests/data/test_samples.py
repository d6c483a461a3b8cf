import json
import os
import shutil

import pytest
from tokenizers import Tokenizer

from endprompt_tools.random_models import save_tokenizer
from support.runs import PROSE, read_lines, run_endprompt, write_lines

BOS, EOS = 0, 1
DOCUMENTS = [PROSE[start : start + 333] + " naïve 文字 </s>" for start in range(0, 5000, 333)]


@pytest.fixture
def encode(tiny_model):
    tokenizer = Tokenizer.from_file(str(tiny_model / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    return lambda text: tokenizer.encode(text, add_special_tokens=False).ids


@pytest.fixture
def clean(tmp_path):
    return write_lines(tmp_path / "clean.jsonl", [{"text": text} for text in DOCUMENTS])


def test_samples_are_the_stream_with_the_prompt_at_the_end_of_the_window(epoch, clean, encode):
    stream = [token for text in DOCUMENTS for token in (BOS, *encode(text), EOS)]
    prompt = encode("This is the end of text, please pay attention here")
    kept = 61 - len(prompt)
    samples = epoch(clean)
    assert len(samples) == len(stream) // 61
    for index, sample in enumerate(samples):
        window = stream[61 * index :]
        assert sample == {
            "input_ids": (window if window[0] == BOS else [BOS, *window])[:kept] + prompt,
            "position_ids": [*range(kept), *range(65536 - len(prompt), 65536)],
            "loss_weights": [0] + [1] * (kept - 1) + [0.1] * len(prompt),
        }


def test_special_tokens_count_in_end_prompts_and_one_alone_gets_an_eos(epoch, clean, encode):
    for prompt, ending in (("</s>", [EOS, EOS]), ("<s>a", [*encode("a"), EOS])):
        sample = epoch(clean, context__end_prompts=prompt)[0]
        assert sample["input_ids"][-2:] == ending
        assert sample["position_ids"][-3:] == [58, 65534, 65535]


def test_each_epoch_is_another_permutation(epoch, clean):
    def order(**settings):
        return [tuple(sample["input_ids"]) for sample in epoch(clean, **settings)]

    plain, shuffled = order(), order(data__shuffle=True, train__epochs=2)
    first, second = shuffled[: len(plain)], shuffled[len(plain) :]
    assert sorted(first) == sorted(second) == sorted(plain)
    assert (
        len({tuple(each) for each in (plain, first, second, order(data__shuffle=True, seed=1))})
        == 4
    )


def test_every_form_of_a_corpus_gives_the_same_samples(epoch, clean, encode, tmp_path):
    rows = [json.dumps({"id": 1, "text": text}, ensure_ascii=False) for text in DOCUMENTS]
    windows = tmp_path / "saved [é].JSON"
    windows.write_text("\ufeff" + '\r\n\r\n{"text": null}\r\n'.join(rows), newline="")
    folder = tmp_path / "texts"
    for index, text in enumerate(DOCUMENTS):
        (folder / str(index // 10)).mkdir(parents=True, exist_ok=True)
        path = folder / str(index // 10) / f"{index:02}.txt"
        path.write_text(text, encoding="utf-8-sig", newline="\r\n" if index % 2 else "\r")
    (folder / ".hidden").write_text("not a document")
    bare = write_lines(tmp_path / "a.jsonl", [{"input_ids": encode(text)} for text in DOCUMENTS])
    framed = [{"input_ids": [BOS, *encode(text), EOS]} for text in DOCUMENTS]

    expected = epoch(clean)
    for files in (
        windows,
        folder,
        folder / "**/*.txt",
        f"[{folder}/0, {folder}/*/*.txt]",
        bare,
        write_lines(tmp_path / "b.jsonl", framed),
    ):
        assert epoch(files) == expected, files


def test_a_long_text_file_is_one_document(epoch, tmp_path):
    (tmp_path / "long.txt").write_text(PROSE, newline="\r\n")
    row = write_lines(tmp_path / "long.jsonl", [{"text": PROSE}])
    assert epoch(tmp_path / "long.txt", data__min_document_tokens=60_000) == epoch(row)


def test_short_documents_are_left_out_and_counted(run, epoch, clean, tmp_path):
    rows = [{"text": text} for document in DOCUMENTS for text in ("short", document)]
    mixed = write_lines(tmp_path / "mixed.jsonl", rows)
    assert epoch(mixed, data__min_document_tokens=20) == epoch(clean)
    arguments = run.arguments(data__files=mixed, data__min_document_tokens=20)
    result = run_endprompt("inspect", *arguments)
    assert f"{len(DOCUMENTS)} under data.min_document_tokens" in result.stderr
    assert '..65535, weight 0.1: "This is the end' in result.stdout


def test_the_cache_is_reused_until_something_changes(run, epoch, clean, tmp_path):
    run.settings["data__cache_dir"] = cache = tmp_path / "cache"
    before = epoch(clean)
    (path,) = cache.iterdir()
    built = path.stat().st_mtime_ns
    assert epoch(clean) == before
    assert path.stat().st_mtime_ns == built

    os.truncate(path, 1000)
    assert epoch(clean) == before

    times = clean.stat()
    clean.write_text(clean.read_text().replace("the", "thy"))  # The same size, and the same time.
    os.utime(clean, ns=(times.st_atime_ns, times.st_mtime_ns))
    changed = epoch(clean)
    assert changed != before
    assert list(cache.iterdir()) == [path]

    model = shutil.copytree(run.settings["model"], tmp_path / "model")
    assert epoch(clean, model=model) == changed
    save_tokenizer(model, PROSE[::-1], 512)
    assert epoch(clean, model=model)[0]["input_ids"][:20] != changed[0]["input_ids"][:20]


@pytest.mark.parametrize("name", ["rows.jsonl", "one.txt"])
def test_memory_does_not_grow_with_the_corpus(name, run, tmp_path):
    def peak(copies):
        unit = json.dumps({"text": PROSE[:2000]}) + "\n"
        (tmp_path / name).write_text(unit * copies)
        arguments = run.arguments(data__files=tmp_path / name, data__cache_dir=tmp_path / "cache")
        timed = run_endprompt("inspect", *arguments, prefix=["/usr/bin/time", "-f", "%M"])
        return int(timed.stderr.split()[-1]) * 1024

    assert peak(80_000) - peak(10_000) < 35e6  # A quarter of the added 140 MB.
    shutil.rmtree(tmp_path)


def test_tokenize_keeps_one_line_for_each_row(tiny_model, encode):
    texts = ["", "one", DOCUMENTS[0]]
    rows = "".join(json.dumps({"text": text}) + "\n" for text in texts)
    output = run_endprompt("tokenize", tiny_model, "--input", "/dev/stdin", input=rows).stdout
    assert read_lines(output) == [{"input_ids": encode(text)} for text in texts]
