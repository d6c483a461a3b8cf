"""The peers' side of each benchmark. Each call is a process of its own, for a true peak memory.

python -m bench.peers FUNCTION JSON_ARGUMENTS
"""

import json
import re
import sys
import time
from pathlib import Path
from statistics import median
from typing import Any

import torch
from transformers import AutoModelForCausalLM

Figures = dict[str, float]


def _now(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def _peak_gib(device: str) -> float:
    if device == "cuda":
        return float(torch.cuda.max_memory_allocated() / 2**30)
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 2**20


def train(model: str, device: str, samples: str, batch: int, factor: int, setting: str) -> Figures:
    """Fused AdamW on fp32 weights, under bf16 autocast on a GPU, on endprompt's own samples."""
    rope = {"rope_type": "linear", "factor": float(factor), "rope_theta": 1e4}
    network = AutoModelForCausalLM.from_pretrained(model, dtype=torch.float32, rope_parameters=rope)
    network.to(device).train()
    if setting == "checkpointed":
        network.gradient_checkpointing_enable()
    if setting == "compiled":
        for block in network.model.layers:
            block.compile()
    optimizer = torch.optim.AdamW(network.parameters(), lr=2e-5, weight_decay=0, fused=True)
    rows = [json.loads(line) for line in Path(samples).read_text().splitlines()]

    rates, losses = [], []
    for first in range(0, len(rows), batch):
        start = _now(device)
        ids, positions, weights = (
            torch.tensor([row[key] for row in rows[first : first + batch]], device=device)
            for key in ("input_ids", "position_ids", "loss_weights")
        )
        mask = torch.ones_like(ids)
        with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
            logits = network(ids, mask, positions, use_cache=False).logits
        # Shifting the targets instead of the logits spares a copy of the largest tensor.
        each = torch.nn.functional.cross_entropy(
            logits.flatten(0, 1).float(), ids.roll(-1, 1).flatten(), reduction="none"
        )
        del logits
        loss = (each * weights.roll(-1, 1).flatten()).sum() / weights.sum()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
        rates.append(ids.numel() / (_now(device) - start))
    return {"tokens/s": median(rates[1:]), "peak GiB": _peak_gib(device), "last loss": losses[-1]}


def generate(model: str, device: str, requests: str) -> Figures:
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    network = AutoModelForCausalLM.from_pretrained(model, dtype=dtype).to(device)
    request = json.loads(Path(requests).read_text())
    ids, count = torch.tensor([request["input_ids"]], device=device), request["max_new_tokens"]
    times: list[float] = []

    class Clock:
        """A streamer is handed the prompt, and then each new token."""

        def put(self, _: Any) -> None:
            times.append(_now(device))

        def end(self) -> None:
            pass

    options = {"do_sample": False, "pad_token_id": 0, "min_new_tokens": count}
    mask = torch.ones_like(ids)
    network.generate(ids, attention_mask=mask, max_new_tokens=count, streamer=Clock(), **options)
    return {
        "prefill tokens/s": ids.numel() / (times[1] - times[0]),
        "decoding tokens/s": (count - 1) / (times[-1] - times[1]),
    }


if __name__ == "__main__":
    print(
        json.dumps({"train": train, "generate": generate}[sys.argv[1]](**json.loads(sys.argv[2])))
    )
