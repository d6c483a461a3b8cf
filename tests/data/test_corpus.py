"""Many files: how far they are read, in what order, and how sources mix."""

import json
import os
import re
from collections import Counter

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from transformers import AutoTokenizer

from support import oracle
from support.runs import (
    assert_close,
    assert_identical,
    assert_refused,
    read_lines,
    run_endprompt,
    wait_until,
    write_lines,
)

FILES, ROWS, LENGTH = 40, 150, 8
SHORT = {"context__method": "short", "data__sequence_length": LENGTH}


def write_shard(path, number, rows=ROWS):
    """With BOS and EOS, each row is one sample, and it spells out where it came from."""
    return write_lines(
        path, [{"input_ids": [2 + number, 2 + row, 9, 9, 9, 9]} for row in range(rows)]
    )


@pytest.fixture
def shards(run, tmp_path):
    (tmp_path / "shards").mkdir()
    run.settings |= SHORT | {
        "data__files": tmp_path / "shards",
        "data__cache_dir": tmp_path / "cache",
        "train__batch_size": 100,
    }
    return [write_shard(tmp_path / f"shards/{number:02}.jsonl", number) for number in range(FILES)]


def origins(run, **settings):
    return [
        (sample["input_ids"][1] - 2, sample["input_ids"][2] - 2)
        for sample in run.samples(**settings)
    ]


def cached(run):
    return {path: path.stat().st_mtime_ns for path in run.settings["data__cache_dir"].iterdir()}


def test_waves_of_whole_files_read_a_seeded_few(run, shards):
    run.settings["data__wave_unit"] = "file"
    first = {file for file, _ in origins(run, train__steps=5)}
    assert len(first) == len(cached(run)) == 7  # The fewest that hold 1024 samples.
    assert max(first) > 10
    assert {file for file, _ in origins(run, train__steps=5, seed=1)} != first
    assert "only these 7 of 40 files" in run_endprompt("inspect", *run.arguments()).stderr


def web_and_books(folder, layout):
    """Half of the tokens are each kind's. Rows of books have the token 3, and the others 2."""
    web, books = ([{"input_ids": [kind] * 6}] * 30_000 for kind in (2, 3))
    if layout == "one file":
        return write_lines(folder / "all.jsonl", web + books)
    if layout == "in turns":
        for number in range(1024):
            write_lines(folder / f"{number:04}.jsonl", (books if number % 2 else web)[:60])
        return folder
    for number in range(15):
        write_lines(folder / f"web-{number}.jsonl", web[:2000])
    if layout == "parquet":
        pq.write_table(
            pa.Table.from_pylist(books),
            folder / "books.parquet",
            use_dictionary=False,
            compression="none",
        )
    elif layout == "array":
        (folder / "books.json").write_text(json.dumps(books, indent=1))
    else:
        write_lines(folder / "books.jsonl", books)
    return folder


@pytest.mark.parametrize("layout", ["jsonl", "parquet", "array", "one file", "in turns"])
def test_a_small_budget_sees_the_mix_and_tokenizes_little(layout, run, tmp_path):
    (tmp_path / "set").mkdir()
    files = web_and_books(tmp_path / "set", layout)
    run.settings |= SHORT | {"data__files": files, "data__cache_dir": tmp_path / "cache"}
    kinds = [kind for kind, _ in origins(run, train__steps=160)]
    assert kinds.count(1) / len(kinds) == pytest.approx(
        0.5, abs=0.15 if layout == "in turns" else 0.08
    )
    assert sum(path.stat().st_size for path in cached(run)) < 0.2 * 60_000 * 8 * 4


def test_one_long_text_is_sliced_and_an_epoch_has_all_of_it(run, tmp_path):
    (tmp_path / "book.txt").write_text("\n".join(f"{number:06}" for number in range(60_000)))
    run.settings |= SHORT | {"data__files": tmp_path / "book.txt", "train__batch_size": 100}
    tokenizer = AutoTokenizer.from_pretrained(run.settings["model"])
    digits = tokenizer.decode([x for sample in run.samples() for x in sample["input_ids"]])
    assert {"\n00", "\n01", "\n02", "\n03", "\n04", "\n05"} <= {*re.findall("\n0.", digits)}
    assert "only these 32 of 256 slices" in run_endprompt("inspect", *run.arguments()).stderr
    log = run_endprompt("inspect", *run.arguments(train__steps=5000)).stderr
    tokens, stretches = map(int, re.search(r"(\d+) tokens in (\d+) documents", log).groups())
    whole = tokenizer.encode((tmp_path / "book.txt").read_text(), add_special_tokens=False)
    assert tokens - 2 * stretches == len(whole)


@pytest.mark.parametrize("place", [0, 0.5, 0.9])
def test_a_damaged_cache_is_rebuilt(place, run, tmp_path):
    run.settings |= {"data__cache_dir": tmp_path / "cache", "train__steps": 200}
    before = run.samples()
    (path,) = cached(run)
    with path.open("r+b") as file:
        file.seek(int(path.stat().st_size * place) // 4 * 4)
        file.write(bytes(400))
    assert run.samples() == before


def test_a_complete_cache_may_be_read_only(run, shards):
    shards[3].write_text("")
    before = run.samples()
    run.settings["data__cache_dir"].chmod(0o555)
    # Root ignores permissions, unless it gives that up.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
    inspect = ["inspect", *run.arguments(), "--json"]
    assert read_lines(run_endprompt(*inspect, prefix=prefix).stdout) == before
    assert_refused(run_endprompt(*inspect, "--set=seed=1", prefix=prefix, status=2), "denied")


def test_more_steps_never_reorder_and_an_epoch_has_every_sample_once(run, shards):
    orders = [origins(run, train__steps=steps) for steps in (3, 15, 30, 120)]
    assert all(order == orders[-1][: len(order)] for order in orders)
    everything = [(file, row) for file in range(FILES) for row in range(ROWS)]
    assert sorted(orders[-1][:6000]) == sorted(orders[-1][6000:]) == everything
    assert (
        "the budget is 2 epochs"
        in run_endprompt("inspect", *run.arguments(train__steps=120)).stderr
    )


def test_a_budget_in_epochs_shuffles_across_all_files(run, shards):
    del run.settings["train__steps"]
    assert len({file for file, _ in origins(run, train__epochs=0.05)}) > 35


def test_a_run_goes_on_into_files_that_it_had_not_read(run, shards):
    whole = run.beside("whole", train__steps=16)
    run.train(train__steps=3)
    run.train(train__steps=16)
    whole.train()
    assert_identical(run, whole)

    read = origins(run, train__steps=16)
    shards[7].unlink()
    assert_refused(run.train(status=2, train__steps=17), "corpus", "has changed")
    write_shard(shards[7], 7)
    write_shard(shards[read[0][0]], 77)
    assert_refused(run.train(status=2, train__steps=17), "corpus", "has changed")


def test_a_run_in_epochs_keeps_its_order_when_it_is_given_steps(run, shards):
    del run.settings["train__steps"]
    whole = run.beside("whole")
    run.train(train__epochs=0.05)
    run.train(train__steps=6)
    whole.train(train__epochs=0.1)
    assert_identical(run, whole)


def test_preparation_resumes_where_it_was_killed(run, shards):
    run.settings |= {"train__steps": 60, "data__shuffle": False}
    write_lines(shards[20], [{"text": "many words " * 400}] * 5000)
    job = run.start()
    folder = run.settings["data__cache_dir"]
    wait_until(lambda: len(list(folder.glob("*.tokens"))) >= 18)  # Those of the first 20 files.
    # The last of them appears a moment before its lock goes.
    wait_until(lambda: not any(x.with_suffix(".lock").exists() for x in folder.glob("*.tokens")))
    job.kill()
    job.communicate()
    done = {path: time for path, time in cached(run).items() if path.suffix == ".tokens"}
    assert len(done) == 18
    assert origins(run) == origins(run, data__cache_dir=folder.with_name("fresh"))
    assert done.items() < cached(run).items()
    assert {path.suffix for path in cached(run)} == {".tokens"}


def test_sources_mix_by_weight_in_every_stretch(run, tmp_path):
    paths = [
        str(write_shard(tmp_path / f"{number}.jsonl", number, rows))
        for number, rows in enumerate([400, 30, 200])
    ]
    run.settings |= SHORT | {
        "data__files": json.dumps(paths),
        "data__weights": [5, 3, 2],
        "train__steps": 80,
    }
    order = origins(run)
    for start in range(0, 380, 7):
        counts = Counter(source for source, _ in order[start : start + 20])
        assert all(abs(counts[source] - share) <= 1 for source, share in enumerate([10, 6, 4]))
    assert Counter(Counter(order).values()) == {1: 200 + 80, 4: 30}
    assert "1.jsonl: 240 tokens" in (log := run_endprompt("inspect", *run.arguments()).stderr)
    assert "the budget is 4 epochs" in log
    assert_refused(run.train(status=2, data__weights=[1, 2]), "data.weights has 2", "3 entries")


@pytest.mark.parametrize("ranks", [1, 2])
def test_the_held_out_share_is_never_trained_on_and_its_loss_is_logged(ranks, run, tmp_path):
    run.settings |= SHORT | {
        "data__files": write_shard(tmp_path / "a.jsonl", 0, 50),
        "train__steps": 25,
    }
    everything = {tuple(sample["input_ids"]): sample for sample in run.samples()}
    run.settings |= {"data__held_out": 0.14, "eval__held_out_every": 10}
    held = [
        everything[ids]
        for ids in everything.keys() - {tuple(sample["input_ids"]) for sample in run.samples()}
    ]
    assert len(held) == 7

    run.train("--nproc", ranks)
    lines = read_lines((run.folder / "metrics.jsonl").read_text())
    losses = {line["step"]: line["held_out_loss"] for line in lines if "held_out_loss" in line}
    assert [*losses] == [10, 20, 25]
    _, expected = oracle.logits_and_loss(oracle.load(run.export("--dtype", "fp32")), held)
    assert_close(losses[25], expected.item(), 1e-5)


def test_pose_does_not_read_on_into_what_is_held_out(run, tmp_path):
    path = write_lines(tmp_path / "one.jsonl", [{"input_ids": list(range(2, 500))}])
    run.settings |= {
        "data__files": path,
        "data__sequence_length": 20,
        "data__held_out": 0.25,
        "train__steps": 200,
    }
    seen = {
        token for sample in run.samples(context__method="pose") for token in sample["input_ids"]
    }
    assert {token for token in range(2, 480) if (token - 1) // 20 % 4 == 0}.isdisjoint(seen)
    assert len(seen) > 300
