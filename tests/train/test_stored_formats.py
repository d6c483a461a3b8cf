"""Run folders as the first release wrote them. Never edit them.

stored_v1/ is a finished run of two steps on two ranks. stored_v1_stopped/ is a run on that
release's defaults, over twelve files that include validation/, which a signal stopped after 7 of
its 48 steps. Its losses.json is from the same release, left to finish.
"""

import json
import shutil
from pathlib import Path

import peft
import pytest

from support import oracle
from support.runs import edit_json, read_lines, run_endprompt


def test_format_1_exports_and_resumes(tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("stored_v1"), tmp_path / "stored")
    longer = ["--config", "train.yaml", "--set", "train.steps=4"]
    run_endprompt("export", "run", "--out", "export", "--dtype", "fp32", cwd=folder)
    assert "resuming after step 2" in run_endprompt("train", *longer, cwd=folder).stderr
    run_endprompt("train", *longer, "--set=output=fresh", "--set=context.rope=linear", cwd=folder)

    resumed, fresh = (
        [line["loss"] for line in read_lines((folder / name / "metrics.jsonl").read_text())]
        for name in ("run", "fresh")
    )
    assert resumed == pytest.approx(fresh, rel=1e-5)
    samples = read_lines(run_endprompt("inspect", *longer, "--json", cwd=folder).stdout)
    _, loss = oracle.logits_and_loss(oracle.load(folder / "export"), samples[6:9])
    assert loss.item() == pytest.approx(resumed[2], rel=1e-5)


def test_a_stopped_default_run_ends_as_it_would_have_in_its_own_release(tmp_path):
    for name in ("stored_v1", "stored_v1_stopped"):
        folder = shutil.copytree(Path(__file__).with_name(name), tmp_path / name)
    log = run_endprompt("train", "--config", "train.yaml", "--set=device=cpu", cwd=folder).stderr
    assert "resuming after step 7" in log
    losses = [line["loss"] for line in read_lines((folder / "run/metrics.jsonl").read_text())]
    assert losses == pytest.approx(json.loads((folder / "losses.json").read_text()), rel=1e-6)

    run_endprompt("export", "run", "--out", "export", cwd=folder)
    config = json.loads((folder / "export/config.json").read_text())
    assert config["max_position_embeddings"] == 65536
    assert config["rope_scaling"] == {"type": "linear", "rope_type": "linear", "factor": 8}


def test_format_1_keeps_what_is_now_read_differently(tmp_path):
    """Each change would give a new run other files, tokens or positions."""
    for name in ("stored_v1", "stored_v1_stopped"):
        folder = shutil.copytree(Path(__file__).with_name(name), tmp_path / name)
    base = tmp_path / "stored_v1/base"
    edit_json(base / "config.json", model_type="mistral", sliding_window=4096)
    (base / "added_tokens.json").write_text(json.dumps({"the": 600, "<|endoftext|>": 601}))
    adapted = peft.get_peft_model(oracle.load(base), peft.LoraConfig(init_lora_weights=False))
    adapted.save_pretrained(base)
    for steps in (9, 48):  # Once from format 1, and once from what that became.
        train = ["train", "--config=train.yaml", "--set=device=cpu", f"--set=train.steps={steps}"]
        run_endprompt(*train, cwd=folder)
    losses = [line["loss"] for line in read_lines((folder / "run/metrics.jsonl").read_text())]
    assert losses == pytest.approx(json.loads((folder / "losses.json").read_text()), rel=1e-6)
    assert json.loads((folder / "run/run.json").read_text())["format_version"] == 2
