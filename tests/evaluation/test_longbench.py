"""scripts/longbench.py, against a generator that answers with its prompt."""

import shutil

import pytest

from endprompt_tools.evaluation.longbench.suite import DATASETS

BOS = 256


@pytest.fixture
def run(longbench, longbench_data, tmp_path):
    def run(model, *arguments):
        common = ("--out", tmp_path / "out", "--data-dir", longbench_data, "--json")
        return longbench("run", model, *common, *arguments)

    return run


def prediction(text, answer="red", length=1):
    return {"pred": text, "answers": [answer], "all_classes": None, "length": length}


def test_a_chat_model_gets_its_template_except_on_six_sets(run, make_model, requests_seen):
    result = run(make_model(window=200, end_of_turn="</s>"))

    assert result.status == 0, result.err
    assert list(result.json["tasks"]) == list(DATASETS)
    assert "42 of 63 prompts were cut in the middle." in result.json["notes"]
    uncut = [request["text"] for request in requests_seen() if "brief" in request["text"]]
    assert "[user]qasper: brief | why [assistant]" in uncut
    bare = {text.split(":")[0] for text in uncut if not text.startswith("[user]")}
    assert bare == {"trec", "triviaqa", "samsum", "lsht", "lcc", "repobench-p"}
    for request in requests_seen():
        assert len(request["input_ids"]) + request["max_new_tokens"] <= 200
        assert request["input_ids"].count(BOS) == 1


def test_only_samsum_stops_at_a_newline(run, make_model, requests_seen):
    run(make_model(), "--tasks", "samsum,triviaqa", "--samples", "1")
    stops = [(r["min_new_tokens"], r["stop_token_ids"]) for r in requests_seen()]
    assert stops == [(1, [ord("\n")]), (0, [])]


@pytest.mark.parametrize(("arguments", "half"), [([], 96), (["--max-length", "41"], 20)])
def test_a_base_model_gets_both_ends_of_a_bare_prompt(
    arguments, half, run, make_model, requests_seen
):
    run(make_model(window=200), "--tasks", "qasper", "--samples", "2", *arguments)
    whole = f"qasper: HEAD{'-' * 5000}TAIL | why "
    expected = ["qasper: brief | why ", whole[: half - 1] + whole[-half:]]  # BOS is of the first.
    assert [request["text"] for request in requests_seen()] == expected


def test_longbench_e_reads_its_own_files(run, make_model, longbench, read_rows, tmp_path):
    result = run(make_model(window=100), "--e", "--samples", "1")
    assert len(result.json["tasks"]) == 13
    assert read_rows(tmp_path / "out/lcc.jsonl")[0]["length"] == 9000
    assert list(longbench("score", tmp_path / "out", "--json").json["cells"]["lcc"]) == [
        "8k+",
        "score",
    ]


def test_reads_the_sets_from_the_archive(run, make_model, longbench_data, requests_seen):
    shutil.make_archive(longbench_data / "data", "zip", longbench_data, "data")
    shutil.rmtree(longbench_data / "data")
    assert run(make_model(), "--english", "--samples", "1").status == 0
    assert len(requests_seen()) == 16


def test_a_bad_record_stops_the_run_before_it_starts(
    run, make_model, longbench_data, requests_seen
):
    with (longbench_data / "data/lcc.jsonl").open("a") as file:
        file.write('{"text": "x"}\n')
    result = run(make_model())
    assert result.status == 2
    assert 'lcc.jsonl:4: no "context" field (found text)' in result.err
    assert not requests_seen()


def test_scores_upstreams_folder_by_category(longbench, write_rows, tmp_path):
    folder = tmp_path / "pred"
    texts = {"qasper": "red", "narrativeqa": "no", "musique": "red", "lcc": "xyz", "vcsum": "red"}
    for name, text in texts.items():
        write_rows(folder / f"{name}.jsonl", [prediction(text)] * 2)
    for stray in ("result.json", "run.json", "notes.jsonl"):
        (folder / stray).write_text("not JSON")
    before = set(folder.iterdir())
    results = longbench("score", folder, "--json").json

    assert results["categories"] == {"single-doc QA": 50.0, "multi-doc QA": 100.0, "code": 0.0}
    assert results["mean"] == 50.0
    assert results["chinese"] == {"summarization": 100.0, "code": 0.0, "mean": 50.0}
    assert set(folder.iterdir()) == before


def test_runs_are_compared_on_the_sets_that_they_share(longbench, write_rows, tmp_path):
    few, every, e = tmp_path / "few", tmp_path / "every", tmp_path / "pred_e/model"
    for name in DATASETS:
        row = prediction("red" if name == "qasper" else "7") | {"all_classes": ["red"]}
        row |= {"answers": ["Paragraph 1 段落1"]} if "retrieval" in name else {}
        write_rows(every / f"{name}.jsonl", [row])
    for folder in (few, e):
        write_rows(folder / "qasper.jsonl", [prediction("red")])
    compared = longbench("compare", few, every, "--paper", "--json").json
    assert compared["runs"] == {
        str(run): {"single-doc QA": 100, "mean": 100} for run in (few, every)
    }
    assert "paper: EndPrompt" in longbench("compare", every, "--paper", "--json").json["runs"]
    assert "different records" in longbench("compare", few, e).err


def test_longbench_e_buckets_end_below_4000_and_8000(longbench, write_rows, tmp_path):
    rows = [prediction("red", length=n) for n in (3999, 4000)]
    rows += [prediction("no", length=n) for n in (7999, 8000)]
    write_rows(tmp_path / "pred_e/model/qasper.jsonl", rows)
    cells = longbench("score", tmp_path / "pred_e/model", "--json").json["cells"]["qasper"]
    scores = {label: cell["score"] for label, cell in cells.items()}
    assert scores == {"0-4k": 100.0, "4-8k": 50.0, "8k+": 0.0, "score": 50.0}


def test_a_null_prediction_is_missing_and_an_empty_one_is_wrong(longbench, write_rows, tmp_path):
    write_rows(tmp_path / "qasper.jsonl", [prediction("red"), prediction(None)])
    write_rows(tmp_path / "musique.jsonl", [prediction("red"), prediction("")])
    result = longbench("score", tmp_path, "--json")
    assert result.status == 2
    assert result.json["tasks"] == {"qasper": None, "musique": 50.0}
    assert (result.json["missing"], result.json["mean"]) == ({"qasper": 1}, None)


def test_reads_a_file_saved_on_windows(longbench, tmp_path):
    line = '{"pred": "red\u2028", "answers": ["red"]}\r\n'
    (tmp_path / "qasper.jsonl").write_text(f"\ufeff{line}\r\n{line}", encoding="utf-8")
    assert longbench("score", tmp_path, "--json").json["tasks"] == {"qasper": 100.0}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ('{"pred": "a", "answ', "trec.jsonl:1: not valid JSON"),
        ("[]", "expected a JSON object"),
        ('{"context": "a"}', 'no "pred" field'),
        ('{"pred": "a", "answers": "a", "all_classes": ["a"]}', '"answers" should be list'),
        ('{"pred": "a", "answers": ["a"], "all_classes": null}', '"all_classes" should be list'),
    ],
)
def test_names_the_bad_line(content, cause, longbench, tmp_path):
    (tmp_path / "trec.jsonl").write_text(content)
    result = longbench("score", tmp_path)
    assert (result.status, result.out) == (2, "")
    assert cause in result.err
