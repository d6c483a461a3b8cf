"""The real huggingface_hub, against a server of our own."""

import json
import threading

import pytest

from support.hub_server import TOKEN, Hub
from support.runs import assert_refused, run_endprompt


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with Hub() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        variables = {"HF_ENDPOINT": server.url, "HF_TOKEN": TOKEN, "HF_HUB_DISABLE_XET": "1"}
        variables |= dict.fromkeys(("HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME"), tmp_path / "hub")
        for name, value in variables.items():
            monkeypatch.setenv(name, str(value))
        yield server
        server.shutdown()


@pytest.mark.parametrize("glob", ["", "/data/*.jsonl", "/**/train-*"])
def test_only_the_shards_that_the_budget_needs_are_fetched(glob, hub, run, monkeypatch):
    for number in range(40):
        row = json.dumps({"input_ids": [2 + number] * 6}) + "\n"
        hub.shards[f"data/train-{number:05}-of-00040.jsonl"] = row.encode() * 600
    hub.shards |= {"data/test-00000-of-00001.jsonl": b"{", "README.md": b"x", "loader.py": b"x"}
    run.settings |= {"context__method": "short", "data__sequence_length": 8}
    run.settings |= {"data__files": f"hf://datasets/me/it{glob}", "train__batch_size": 50}
    log = run.train().stderr
    assert 4 <= len(hub.fetched) <= 9 and all("train-" in name for name in hub.fetched)
    assert {sample["input_ids"][1] // 22 for sample in run.samples()} == {0, 1}
    stored = b"".join(path.read_bytes() for path in run.folder.rglob("*") if path.is_file())
    assert TOKEN not in log and TOKEN.encode() not in stored

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert "resuming after step 4" in run.train(train__steps=5).stderr


def test_a_refusal_does_not_repeat_the_token(hub, run, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "wrong-token")
    result = run.train(status=2, data__files="hf://datasets/me/it")
    assert_refused(result, "me/it", "403")
    assert "wrong-token" not in result.stderr


def test_a_push_is_private_and_its_card_has_the_measurements(hub, run, tmp_path):
    run.train(context__target_length=600, context__factor=2, eval__samples=1)
    push = ["export", run.folder, "--push", "it", "--out"]
    log = run_endprompt(*push, tmp_path / "out").stderr
    assert hub.private
    assert hub.pushed == {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    card = hub.pushed["README.md"].decode()
    assert "| facts found at 600 tokens" in card and "| before | after |" in card
    assert "vllm serve me/it" in card
    assert TOKEN not in log + card
    assert not any(str(tmp_path.parent).encode() in data for data in hub.pushed.values())

    assert_refused(run_endprompt(*push, tmp_path / "again", status=2), "already holds a model")
    hub.private, hub.pushed = False, {}
    assert_refused(run_endprompt(*push, tmp_path / "again", status=2), "is public")
    assert not hub.pushed and not (tmp_path / "again").exists()


def test_a_card_is_not_measured_against_a_base_that_has_moved_on(hub, run, tmp_path):
    run.train(train__steps=1)
    child = run.beside("child", model=run.folder, context__target_length="128k", context__factor=2)
    child.train()
    run.train(train__steps=3)
    log = run_endprompt("export", child.folder, "--push", "it", "--out", tmp_path / "out").stderr
    assert "no longer the model" in log and b"| before |" not in hub.pushed["README.md"]
