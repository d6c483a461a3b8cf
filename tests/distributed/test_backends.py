"""The distributed path on whatever devices there are, even a single GPU."""

import json
import re

import pytest
import torch
from safetensors.torch import load_file

from support.runs import (
    DEVICE,
    ON_DEVICE,
    assert_close,
    assert_same_updates,
    run_endprompt,
    wait_until,
)

pytestmark = pytest.mark.any_device


def assert_follows(run, expected):
    assert run.metrics("step") == expected.metrics("step")
    assert_close(run.metrics("loss"), expected.metrics("loss"), 1e-5)
    start = load_file(run.settings["model"] / "model.safetensors")
    assert_same_updates(run.weights(), expected.weights(), start, 1e-3)


@pytest.mark.parametrize("overlap", [True, False])
@pytest.mark.parametrize("sharding", ["gradients", "parameters"])
@pytest.mark.parametrize("group", ["one_rank", "every_gpu", "two_sharing"])
def test_collectives(group, sharding, overlap, run, monkeypatch):
    native = "nccl" if DEVICE == "cuda" else "gloo"
    gpus = torch.cuda.device_count() if DEVICE == "cuda" else 0
    if group == "every_gpu" and gpus < 2:
        pytest.skip("needs several GPUs")
    backend, ranks = {
        "one_rank": (native, 1),
        "every_gpu": (native, gpus),
        "two_sharing": ("gloo", 2),
    }[group]
    run.train()
    monkeypatch.setenv("ENDPROMPT_BACKEND", backend)
    other = run.beside("other", train__sharding=sharding, train__overlap=overlap)
    other.train("--nproc", ranks, train__micro_batch_size=2)
    assert_follows(other, run)


def test_train_kill_resume_export_and_generate(run):
    run.settings |= {"train__steps": 60, "train__learning_rate": 1e-4, "checkpoint__every_steps": 2}
    run.train()
    killed = run.beside("killed")
    process = killed.start("--nproc", 1)
    wait_until(lambda: killed.steps_logged() >= 5)
    process.kill()
    process.communicate()
    assert re.search(r"resuming after step \d", killed.train().stderr)
    assert_follows(killed, run)

    pipes = ["--input", "-", "--output", "-", "--max-new-tokens", 5, *ON_DEVICE]
    answers = [
        json.loads(run_endprompt("generate", model, *pipes, input='{"prompt": "The"}').stdout)
        for model in (killed.folder, killed.export("--dtype", "fp32"))
    ]
    assert answers[0] == answers[1]
    assert answers[0]["token_ids"]
