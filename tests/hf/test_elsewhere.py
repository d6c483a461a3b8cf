"""What leaves the machine: exports for other software, and requests to the hub."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import torch

from endprompt_tools.random_models import save_random_model
from support import oracle
from support.runs import PROSE, ROOT, assert_close, assert_refused

OLD_TRANSFORMERS = ROOT / ".venv/transformers4"
LOGITS = """
import json, sys, torch, transformers
assert transformers.__version__.startswith("4.")
samples, *folders = json.loads(sys.argv[1])
ids, positions = (torch.tensor([s[key] for s in samples]) for key in ("input_ids", "position_ids"))
for folder in folders:
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    logits = model(ids, position_ids=positions, attention_mask=torch.ones_like(ids)).logits
    torch.save(logits.detach(), folder + "/logits.pt")
"""


@pytest.mark.skipif(not OLD_TRANSFORMERS.exists(), reason="scripts/test.sh installs transformers 4")
def test_transformers_4_gives_our_logits(run, tmp_path):
    exports = []
    for family, rope in (
        ("llama", "linear"),
        ("llama", "banded"),
        ("mistral", "ntk"),
        ("qwen2", "yarn"),
        ("qwen3", "linear"),
    ):
        base = tmp_path / f"{family}-{rope}"
        save_random_model(base, PROSE, "tiny", family, initializer_range=0.1)
        each = run.beside(f"run-{base.name}", model=base, context__rope=rope, train__steps=1)
        each.train()
        exports.append(each.export("--dtype", "fp32"))
    samples = oracle.far_samples(512, window=65536)
    command = [sys.executable, "-c", LOGITS, json.dumps([samples, *map(str, exports)])]
    subprocess.run(command, env=os.environ | {"PYTHONPATH": str(OLD_TRANSFORMERS)}, check=True)
    for export in exports:
        assert_close(
            oracle.ours(export, samples, tmp_path)["logits"], torch.load(export / "logits.pt"), 1e-5
        )


@pytest.mark.parametrize("token", ["hf_SecretSecretSecretSecret", "Secret\x0bToken\x0c"])
def test_a_hub_token_reaches_no_log_run_or_export(token, run, tmp_path, monkeypatch):
    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(418, self.headers["Authorization"])

    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setenv("HF_TOKEN", token)
        monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
        refusal = run.train(model="someone/gated", status=2)
        server.shutdown()
    assert_refused(refusal, "someone/gated")
    assert "Secret" not in refusal.stderr + run.train().stderr
    run.export()
    assert not [
        path for path in tmp_path.rglob("*") if path.is_file() and b"Secret" in path.read_bytes()
    ]
