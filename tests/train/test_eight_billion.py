"""The memory plan against the real peak, at the size that the planner exists for."""

import json
import re

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from random_model import SHAPES, save_tokenizer
from support.runs import DEVICE, PROSE, read_lines, wait_until


def save_hollow_model(folder, shape):
    """Zero weights in a sparse file: they take memory like any others, and no disk."""
    config = AutoConfig.for_model("llama", **SHAPES[shape])
    config.save_pretrained(folder)
    save_tokenizer(folder, PROSE, 512)
    with torch.device("meta"):
        weights = AutoModelForCausalLM.from_config(config).state_dict()
    header, end = {}, 0
    for name, weight in weights.items():
        offsets = [end, end := end + 2 * weight.numel()]
        header[name] = {"dtype": "BF16", "shape": weight.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.truncate(file.tell() + end)


@pytest.mark.any_device
def test_the_plan_holds(run, tmp_path):
    """On the CPU, a smaller shape rehearses the same steps."""
    shape, length = ("llama3-8b", 8192) if DEVICE == "cuda" else ("wide", 512)
    save_hollow_model(tmp_path / "model", shape)
    run = run.beside("big", model=tmp_path / "model", data__sequence_length=length)
    run.settings |= {"train__precision": "auto", "train__batch_size": 2, "train__steps": 99}
    plan = run.train("--dry-run", "--nproc", 1).stdout
    process = run.start("--nproc", 1, checkpoint__every_steps=0)
    wait_until(lambda: run.steps_logged() >= 3 or process.poll() is not None, seconds=400)
    process.kill()  # Before it writes a checkpoint.
    log = process.communicate()[1]
    print(plan, log)
    assert run.steps_logged() >= 3, log
    measured = read_lines((run.folder / "metrics.jsonl").read_text())[2]["peak_memory_bytes"]
    assert int(re.search(r"\((\d+) bytes\)", plan)[1]) == pytest.approx(measured, rel=0.1)
