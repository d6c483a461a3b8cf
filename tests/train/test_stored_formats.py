"""Run folders as the first release wrote them. Never edit them.

stored_v1/ is a finished run of two steps on two ranks. stored_v1_stopped/ is a run on that
release's defaults, over twelve files that include validation/, which a signal stopped after 7 of
its 48 steps. Its losses.json is from the same release, left to finish.
"""

import json
import shutil
from pathlib import Path

import pytest

from support import oracle
from support.runs import read_lines, run_endprompt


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
