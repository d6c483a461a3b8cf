"""transformers, as the outside oracle."""

import math
import subprocess
from itertools import pairwise

import torch
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from support.runs import BINARY, DEVICE, write_lines


def load(folder, **settings):
    model, report = AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, **settings
    )
    assert not any(report.values()), report
    return model


def logits_and_loss(model, samples, mask=None):
    ids, positions, weights = (
        torch.tensor([sample[key] for sample in samples])
        for key in ("input_ids", "position_ids", "loss_weights")
    )
    # Without a mask, transformers takes a jump in the positions for the start of another sample.
    mask = torch.ones_like(ids) if mask is None else mask
    logits = model(ids, position_ids=positions, attention_mask=mask).logits
    losses = torch.nn.functional.cross_entropy(logits[:, :-1].mT, ids[:, 1:], reduction="none")
    return logits, (losses * weights[:, 1:]).sum() / weights.sum()


def load_stretched(folder, factor):
    rope = {"rope_type": "linear", "factor": float(factor), "rope_theta": 1e4}
    return load(folder, rope_parameters=rope)


def load_banded(folder, factor, window, headroom=1.4, low=5.5, high=24, gain=None):
    """The gain is transformers' own scale of the logits, so no weight changes."""
    rope = {"rope_type": "llama3", "factor": float(headroom * factor), "rope_theta": 1e4}
    rope |= {"low_freq_factor": float(low), "high_freq_factor": float(high)}
    rope["original_max_position_embeddings"] = window
    model = load(folder, rope_parameters=rope, max_position_embeddings=window * factor)
    for block in model.model.layers:
        block.self_attn.scaling *= gain or (0.1 * math.log(factor) + 1) ** 2
    return model


def distillation_loss(student, teacher, samples, bos, window=None):
    """The teacher reads each document alone, at most `window` tokens at a time."""
    total = 0
    for sample in samples:
        ids, positions = torch.tensor(sample["input_ids"]), torch.tensor(sample["position_ids"])
        order = torch.arange(len(ids))
        example = torch.bucketize(order, torch.tensor(sample.get("boundaries", [])), right=True)
        document = torch.tensor(sample["documents"]) if "documents" in sample else example
        bias = (document[:, None] != document) * math.log(sample.get("amplification", 1))
        bias[:, 0] = 0
        bias[(order[:, None] < order) | (example[:, None] != example)] = -math.inf
        logits = student(
            ids[None],
            position_ids=positions[None],
            attention_mask=bias[None, None].to(student.dtype),
        )
        wanted = torch.empty_like(logits.logits[0])
        for each in document.unique():
            for rows in order[document == each].split(window or len(ids)):
                text = ids[rows]
                text[0] = bos if positions[rows[0]] > 0 else text[0]
                wanted[rows] = teacher(text[None]).logits[0].detach()
        p, q = wanted.log_softmax(-1), logits.logits[0].log_softmax(-1)
        divergence = (p.exp() * (p - q)).sum(-1)
        total += (divergence[:-1] * torch.tensor(sample["loss_weights"][1:])).sum()
    return total / sum(sum(sample["loss_weights"]) for sample in samples)


def train(model, samples, loss_of=None, decay=0.0, max_norm=1.0):
    """AdamW as a default `Run` has it. Returns each step's loss and gradient norm."""
    trained = [p for p in model.parameters() if p.requires_grad]
    groups = [
        {"params": [p for p in trained if p.dim() == dim], "weight_decay": rate}
        for dim, rate in ((2, decay), (1, 0))
    ]
    optimizer = torch.optim.AdamW(groups)
    losses, norms = [], []
    for step in range(len(samples) // 5):
        for group in optimizer.param_groups:
            group["lr"] = 1e-3 * min(1, (step + 1) / 2)
        batch = samples[5 * step : 5 * step + 5]
        loss = loss_of(batch) if loss_of else logits_and_loss(model, batch)[1]
        loss.backward()
        losses.append(loss.item())
        norms.append(torch.nn.utils.clip_grad_norm_(trained, max_norm or 1e30).item())
        optimizer.step()
        optimizer.zero_grad()
    return losses, norms


def loss_one_by_one(model, samples):
    """Runs each sample alone, and each packed example too."""
    total = 0
    for sample in samples:
        for begin, end in pairwise([0, *sample.get("boundaries", []), None]):
            part = {key: values[begin:end] for key, values in sample.items()}
            total += logits_and_loss(model, [part])[1] * sum(part["loss_weights"])
    return total / sum(sum(sample["loss_weights"]) for sample in samples)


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
