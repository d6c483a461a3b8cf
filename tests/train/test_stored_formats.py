"""stored_v1/ is a run of two steps on two ranks, as the first release wrote it. Never edit it."""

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
    run_endprompt("train", *longer, "--set", "output=fresh", cwd=folder)

    resumed, fresh = (
        [line["loss"] for line in read_lines((folder / name / "metrics.jsonl").read_text())]
        for name in ("run", "fresh")
    )
    assert resumed == pytest.approx(fresh, rel=1e-5)
    samples = read_lines(run_endprompt("inspect", *longer, "--json", cwd=folder).stdout)
    _, loss = oracle.logits_and_loss(oracle.load(folder / "export"), samples[6:9])
    assert loss.item() == pytest.approx(resumed[2], rel=1e-5)
