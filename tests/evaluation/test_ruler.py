"""scripts/ruler.py, against a generator that answers with its prompt."""

import json

import pytest

from endprompt_tools.evaluation.ruler.suite import TASKS

BOS = 256


def test_runs_all_tasks_within_the_window(ruler, make_model, ruler_data, requests_seen, tmp_path):
    model, out = make_model(window=8192), tmp_path / "out"
    options = ["--data-dir", ruler_data, "--lengths", "8k", "--samples", "3", "--json"]
    run = ruler("run", model, "--out", out, *options)

    assert run.status == 0, run.err
    assert run.json["tasks"] == dict.fromkeys(TASKS, 100.0)
    assert run.json["effective_length"] == 8192
    assert len(requests_seen()) == 13 * 3
    for request in requests_seen():
        assert 6000 < len(request["input_ids"]) + request["max_new_tokens"] <= 8192
        assert request["input_ids"][0] == BOS and request["input_ids"].count(BOS) == 1
    assert run.json["run"]["model"] == str(model)
    assert "punkt_tab.zip" in run.json["run"]["unofficial_data"]
    assert json.loads((out / "results.json").read_text()) == run.json
    assert (out / "results.md").read_text() == ruler("score", out).out
    assert (out / "results.png").read_bytes().startswith(b"\x89PNG")


def test_quick_takes_few_samples_at_the_lengths_that_fit(ruler, make_model, tmp_path):
    options = ["--tasks", "vt", "--quick", "--json"]
    run = ruler("run", make_model(window=10_000), "--out", tmp_path / "out", *options)
    assert run.json["run"]["samples"] == {"4096/vt.jsonl": 10, "8192/vt.jsonl": 10}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "64K is beyond the model's window of 8192; pass --lengths 4k,8k"),
        (["--lengths", "4q"], "expected a length"),
        (["--tasks", "niah"], "unknown name 'niah'"),
        (["--samples", "0"], "positive"),
        (["--lengths", "200", "--tasks", "vt"], "vt: sample 0 needs"),
        (["--lengths", "4k", "--tasks", "qa_2"], "qa_2 has 100 questions, not 500"),
        (["--quick", "--chat-template", "on"], "has no chat template"),
        (["--quick", "--endprompt", "absent"], "absent: no such program"),
    ],
)
def test_refuses_in_one_line(arguments, cause, ruler, make_model, ruler_data, tmp_path):
    out = tmp_path / "out"
    run = ruler("run", make_model(window=8192), "--out", out, "--data-dir", ruler_data, *arguments)
    assert (run.status, run.err.count("\n")) == (2, 1)
    assert cause in run.err
    assert not out.exists()


def test_takes_both_of_nvidias_schemas(ruler, make_model, requests_seen, write_rows, tmp_path):
    samples = tmp_path / "nvidia"
    new = {"index": 9, "input": "abc", "answer_prefix": " So:", "outputs": ["b"], "length": 200}
    old = {"index": 0, "input": "xyz So:", "outputs": ["q"], "length": 400}
    write_rows(samples / "1000/data/niah_single_1/validation.jsonl", [new, new | {"input": "a"}])
    write_rows(samples / "1000/pred/niah_single_1.jsonl", [new | {"pred": ""}])
    write_rows(samples / "vt.jsonl", [old])
    model = make_model(end_of_turn="</s>")
    run = ruler("run", model, "--out", tmp_path / "out", "--samples-dir", samples, "--json")

    assert [request["text"] for request in requests_seen()] == ["xyz So:", "abc So:", "a So:"]
    assert run.json["tasks"] == {"niah_single_1": 50.0, "vt": 0.0}
    assert list(run.json["lengths"]) == ["512", "1000"]
    assert run.json["mean"] is None


@pytest.mark.parametrize(("extra", "status", "caps"), [(0, 0, [29]), (20, 2, [])])
def test_only_a_small_overrun_comes_off_the_cap(
    extra, status, caps, ruler, make_model, requests_seen, write_rows, tmp_path
):
    row = {"input": "x" * (65536 - 30 + extra), "outputs": ["x"], "length": 65536}
    write_rows(tmp_path / "nvidia/vt/validation.jsonl", [row])
    model = make_model(window=65536)
    run = ruler("run", model, "--out", tmp_path / "out", "--samples-dir", tmp_path / "nvidia")
    assert run.status == status
    assert [request["max_new_tokens"] for request in requests_seen()] == caps


@pytest.fixture
def predicted(write_rows, tmp_path):
    """A folder of NVIDIA's predictions, from whether those of each length are right."""

    def write(name, right, tasks=TASKS):
        for length, found in right.items():
            for task in tasks:
                row = {"pred": "a" * found, "outputs": ["a"], "length": length}
                write_rows(tmp_path / f"{name}/{length}/pred/{task}.jsonl", [row])
        return tmp_path / name

    return write


def test_runs_are_compared_on_the_tasks_and_lengths_that_they_share(ruler, predicted, tmp_path):
    base = predicted("base", {4096: True}, ["vt", "qa_1"])
    extended = predicted("extended", {4096: True, 65536: False}, ["vt", "qa_1"])
    predicted("extended", {4096: False, 65536: False}, ["cwe"])
    compared = ruler(
        "compare", base, extended, "--paper", "--out", tmp_path / "both", "--json"
    ).json
    assert compared["runs"] == {
        str(base): {"4K": 100, "mean": 100},
        str(extended): {"4K": 100, "64K": 0, "mean": 100},
    }
    notes = " ".join(compared["notes"])
    for fact in ("has them: cwe", "every row has: 4K", "paper's rows are left out"):
        assert fact in notes
    assert (tmp_path / "both/results.png").exists()
    assert "no task in common" in ruler("compare", base, predicted("x", {4096: 1}, ["fwe"])).err


def test_the_papers_mean_is_taken_over_the_same_lengths(ruler, predicted):
    short = predicted("short", {4096: True, 8192: False, 131072: False})
    compared = ruler("compare", short, "--paper")
    table = [[cell.strip() for cell in line.split("|")[1:-1]] for line in compared.out.split("\n")]
    assert table[0] == ["run", "4K", "8K", "16K", "32K", "64K", "128K", "mean"]
    assert table[2][1:] == ["100.00", "0.00", "", "", "", "0.00", "50.00"]
    assert table[4] == ["paper: LCEG", "82.41", "79.28", "75.14", "71.15", "53.20", "", "80.84"]
    assert "PoSE" not in compared.out  # The paper gives only its mean.

    whole = predicted("whole", {1024 * n: True for n in (4, 8, 16, 32, 64)})
    rows = ruler("compare", whole, "--paper", "--json").json["runs"]
    assert (rows["paper: EndPrompt"]["mean"], rows["paper: PoSE"]) == (76.03, {"mean": 78.91})


def test_a_runs_name_stays_text(ruler, write_rows, tmp_path):
    run = tmp_path / "a|<b>$\\x$"
    write_rows(run / "4096/pred/vt.jsonl", [{"pred": "a", "outputs": ["a"], "length": 4096}])
    compared = ruler("compare", run, "--out", tmp_path / "out")
    assert compared.out.count(r"a\|\<b\>\$\\x\$") == 3  # Its row, and two notes.
    assert (tmp_path / "out/results.png").exists()
