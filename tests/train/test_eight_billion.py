"""The memory plan against the real peak for 8B. The log also shows its speed."""

import json
import re

import pytest
import torch
from transformers import AutoConfig, AutoModelForCausalLM

from random_model import SHAPES, save_tokenizer
from support.runs import DEVICE, PROSE, read_lines, wait_until


def save_shared_model(folder, shape):
    """All matrices share one stretch of random numbers, and all norms one of ones, to save disk."""
    config = AutoConfig.for_model("llama", **SHAPES[shape])
    config.save_pretrained(folder)
    save_tokenizer(folder, PROSE, 512)
    with torch.device("meta"):
        weights = AutoModelForCausalLM.from_config(config).state_dict()
    ones = torch.ones(config.hidden_size)
    values = torch.cat([ones, 0.02 * torch.randn(config.vocab_size * config.hidden_size)])
    header = {}
    for name, weight in weights.items():
        start = 0 if weight.dim() == 1 else 2 * len(ones)
        offsets = [start, start + 2 * weight.numel()]
        header[name] = {"dtype": "BF16", "shape": weight.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        file.write(values.bfloat16().view(torch.int16).numpy().data)


@pytest.mark.any_device
@pytest.mark.parametrize("precision", ["auto", "fp8"])
def test_the_plan_holds(precision, run, tmp_path):
    """On the CPU, a smaller shape rehearses the same steps."""
    if precision == "fp8" and (DEVICE == "cpu" or torch.cuda.get_device_capability() < (8, 9)):
        pytest.skip("needs a GPU with fp8")
    shape, length, batch = ("llama3-8b", 8192, 16) if DEVICE == "cuda" else ("wide", 512, 2)
    save_shared_model(tmp_path / "model", shape)
    run = run.beside("big", model=tmp_path / "model", data__sequence_length=length)
    run.settings |= {"train__precision": precision, "train__batch_size": batch, "train__steps": 99}
    plan = run.train("--dry-run", "--nproc", 1).stdout
    process = run.start("--nproc", 1, checkpoint__every_steps=0)
    wait_until(lambda: run.steps_logged() >= 3 or process.poll() is not None, seconds=400)
    process.kill()  # Before it writes a checkpoint.
    log = process.communicate()[1]
    print(plan, log)
    assert run.steps_logged() >= 3, log
    measured = read_lines((run.folder / "metrics.jsonl").read_text())[2]["peak_memory_bytes"]
    assert int(re.search(r"\((\d+) bytes\)", plan)[1]) == pytest.approx(measured, rel=0.1)
