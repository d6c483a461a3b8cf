import json
import os
from pathlib import Path

# Before OpenMP loads: with several workers, a thread that spins takes another test's core.
os.environ["OMP_WAIT_POLICY"] = "passive"

import pytest
from huggingface_hub import snapshot_download
from huggingface_hub.constants import HF_HOME

pytest.register_assert_rewrite("support")

from endprompt_tools.random_models import save_random_model  # noqa: E402
from support.runs import BINARY, PROSE, Run, run_endprompt  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def private_token_cache(tmp_path_factory):
    """Keeps the tests' token caches out of the user's, and leaves the hub's where it is."""
    os.environ["HF_HOME"] = HF_HOME
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def one_thread_for_small_models(request, monkeypatch):
    """Their threads would mostly wake each other. The real model's tests use every core."""
    if "smollm2" not in request.fixturenames:
        monkeypatch.setenv("OMP_NUM_THREADS", "1")


@pytest.fixture(scope="session")
def endprompt_binary():
    return BINARY


@pytest.fixture(scope="session")
def endprompt():
    return run_endprompt


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tiny")
    save_random_model(folder, PROSE, "tiny", initializer_range=0.1)
    return folder


@pytest.fixture(scope="session")
def corpus(tmp_path_factory):
    path = tmp_path_factory.mktemp("corpus") / "corpus.jsonl"
    documents = [PROSE[start : start + 700] for start in range(0, 60_000, 700)]
    path.write_text("".join(json.dumps({"text": text}) + "\n" for text in documents))
    return path


@pytest.fixture(scope="session")
def smollm2():
    for name in ("HuggingFaceTB/SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct"):
        try:
            wanted = ["model.safetensors", "config.json", "generation_config.json", "tokenizer*"]
            return Path(snapshot_download(name, allow_patterns=wanted))
        except Exception as error:  # The hub's client has no one type for "out of reach".
            reason = type(error).__name__
    pytest.skip(f"the Hugging Face hub cannot be reached ({reason})")


@pytest.fixture
def run(tmp_path, tiny_model, corpus):
    return Run(tmp_path / "run", tiny_model, corpus)
