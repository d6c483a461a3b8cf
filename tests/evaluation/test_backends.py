"""Generation through local processes and through a server."""

import json

import pytest

KEY = "sk-made-up-for-this-test"


@pytest.fixture
def run(ruler, make_model, tmp_path):
    def run(*arguments, model=None):
        options = ["--tasks", "niah_single_1", "--lengths", "1k", "--samples", "4", "--json"]
        return ruler("run", model or make_model(), "--out", tmp_path / "out", *options, *arguments)

    return run


def test_each_gpu_gets_one_process_and_a_share(run, requests_seen, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,5")
    result = run("--samples", "200", "--precision", "bf16", "--batch-size", "3")
    assert result.json["tasks"] == {"niah_single_1": 100.0}
    assert len(requests_seen()) == 200
    assert {request["gpu"] for request in requests_seen()} == {"2", "5"}
    assert "--precision bf16 --batch-size 3" in " ".join(requests_seen()[0]["argv"])


def test_a_server_gets_ids_and_the_key_and_a_second_try(run, serve, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    seen = []

    def reply(request):
        body = json.loads(request.body)
        seen.append((request.path, request.headers["Authorization"], body))
        if seen[0][2] is body:
            return 503, b"busy"
        return 200, json.dumps({"choices": [{"text": bytes(body["prompt"][1:]).decode()}]}).encode()

    result = run("--url", serve(reply), "--served-model", "served")
    assert result.json["tasks"] == {"niah_single_1": 100.0}
    assert len(seen) == 5
    for path, authorization, body in seen:
        assert (path, authorization) == ("/v1/completions", f"Bearer {KEY}")
        assert body.pop("prompt")[0] == 256
        # Whatever vLLM would otherwise take from the model's generation_config.json.
        assert (body["temperature"], body["top_p"], body["top_k"], body["min_p"]) == (0, 1, -1, 0)
        penalties = (body[f"{kind}_penalty"] for kind in ("repetition", "presence", "frequency"))
        assert tuple(penalties) == (1, 0, 0)
        assert body["skip_special_tokens"] is True
        assert (body["model"], body["max_tokens"], body["min_tokens"]) == ("served", 128, 0)
    written = [path.read_bytes() for path in (tmp_path / "out").rglob("*") if path.is_file()]
    assert not any(KEY.encode() in content for content in written)


@pytest.mark.parametrize(("http_status", "status"), [(401, 2), (200, 1)])
def test_a_bad_reply_is_shown_without_the_key(http_status, status, run, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    result = run("--url", serve(lambda request: (http_status, f"unknown key {KEY}".encode())))
    assert result.status == status
    assert "unknown key <key>" in result.err


def test_a_url_with_a_secret_is_refused_and_not_repeated(run, serve):
    result = run("--url", serve(lambda request: (200, b"")).replace("//", f"//me:{KEY}@"))
    assert result.status == 2
    assert KEY not in result.err
