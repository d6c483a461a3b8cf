"""transformers, as the outside oracle."""

import subprocess

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from support.runs import BINARY, DEVICE, write_lines


def load(folder):
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True
    )
    assert not any(report.values()), report
    return model


def logits_and_loss(model, samples):
    ids, positions, weights = (
        torch.tensor([sample[key] for sample in samples])
        for key in ("input_ids", "position_ids", "loss_weights")
    )
    # Without a mask, transformers takes a jump in the positions for the start of another sample.
    logits = model(ids, position_ids=positions, attention_mask=torch.ones_like(ids)).logits
    losses = torch.nn.functional.cross_entropy(logits[:, :-1].mT, ids[:, 1:], reduction="none")
    return logits, (losses * weights[:, 1:]).sum() / weights.sum()


def ours(folder, samples, scratch):
    """Our logits, loss and gradients, by name."""
    rows, output = write_lines(scratch / "samples.jsonl", samples), scratch / "dump.safetensors"
    subprocess.run([BINARY.with_name("dump_tensors"), folder, rows, output, DEVICE], check=True)
    return {name: value.clone() for name, value in load_file(output).items()}


def far_samples(vocab_size, count=2, length=67, tail=9, window=131_072):
    """Random tokens whose last few sit at the very end of the window."""
    ids = torch.randint(vocab_size, (count, length), generator=torch.Generator().manual_seed(1))
    return [
        {
            "input_ids": row,
            "position_ids": [*range(length - tail), *range(window - tail, window)],
            "loss_weights": [0.0] + [1.0] * (length - tail - 1) + [0.25] * tail,
        }
        for row in ids.tolist()
    ]


def greedy(model, prompt, count, **options):
    ids = torch.tensor([prompt])
    output = model.generate(
        ids,
        attention_mask=torch.ones_like(ids),
        max_new_tokens=count,
        do_sample=False,
        pad_token_id=0,
        **options,
    )
    return output[0, len(prompt) :].tolist()
