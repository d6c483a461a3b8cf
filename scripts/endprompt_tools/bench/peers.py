"""The peers' side of each benchmark. Each call is a process of its own, for a true peak memory.

python -m endprompt_tools.bench.peers FUNCTION JSON_ARGUMENTS
"""

import json
import os
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import torch
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM, AutoTokenizer

Figures = dict[str, float]
Losses = Callable[[torch.Tensor, torch.Tensor], torch.Tensor]  # From logits and ids, by token.


def _now(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def _timed(device: str, work: Callable[[], object]) -> float:
    start = _now(device)
    work()
    return _now(device) - start


def _peak_gib(device: str) -> float:
    if device == "cuda":
        return float(torch.cuda.max_memory_allocated() / 2**30)
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) / 2**20


def _for_inference(model: str, device: str) -> Any:
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    return AutoModelForCausalLM.from_pretrained(model, dtype=dtype).to(device)


def _extended(model: str, factor: int, dtype: torch.dtype) -> Any:
    rope = {"rope_type": "linear", "factor": float(factor), "rope_theta": 1e4}
    return AutoModelForCausalLM.from_pretrained(model, dtype=dtype, rope_parameters=rope).train()


def _next_token_losses(logits: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    # Shifting the targets instead of the logits spares a copy of the largest tensor.
    return torch.nn.functional.cross_entropy(
        logits.flatten(0, 1).float(), ids.roll(-1, 1).flatten(), reduction="none"
    )


def _divergences(teacher: Any, logits: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
    with torch.no_grad():
        wanted = teacher(ids, use_cache=False).logits.log_softmax(-1, torch.float32)
    found = logits.log_softmax(-1, torch.float32)
    each = torch.nn.functional.kl_div(found, wanted, reduction="none", log_target=True)
    return each.sum(-1).flatten()


def _steps(
    network: Any, samples: str, batch: int, micro_batch: int, losses: Losses = _next_token_losses
) -> Iterator[tuple[float, int]]:
    """Takes a step of fused AdamW for each batch of endprompt's samples: its loss and tokens."""
    device = network.device.type
    optimizer = torch.optim.AdamW(network.parameters(), lr=2e-5, weight_decay=0, fused=True)
    rows = [json.loads(line) for line in Path(samples).read_text().splitlines()]
    for first in range(0, len(rows), batch):
        columns = [
            torch.tensor([row[key] for row in rows[first : first + batch]], device=device)
            for key in ("input_ids", "position_ids", "loss_weights")
        ]
        columns[2] = columns[2].roll(-1, 1) / columns[2].sum()
        total = torch.zeros((), device=device)
        for ids, positions, weights in zip(*(c.split(micro_batch) for c in columns), strict=True):
            with torch.autocast(device, torch.bfloat16, enabled=device == "cuda"):
                logits = network(ids, torch.ones_like(ids), positions, use_cache=False).logits
            each = losses(logits, ids)
            del logits
            loss = (each * weights.flatten()).sum()
            loss.backward()
            total += loss.detach()
        torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        yield total.item(), columns[0].numel()


def plain_bf16(model: str, device: str, samples: str, batch: int, factor: int) -> list[float]:
    """The losses when weights, gradients and moments are all bf16, rounded to nearest."""
    network = _extended(model, factor, torch.bfloat16).to(device)
    return [loss for loss, _ in _steps(network, samples, batch, micro_batch=1)]


def train(
    model: str, device: str, samples: str, batch: int, factor: int, setting: str, distills: bool
) -> Figures:
    """On fp32 weights, under bf16 autocast on a GPU."""
    network = _extended(model, factor, torch.float32).to(device)
    objective: Losses = _next_token_losses
    if distills:
        objective = partial(_divergences, _for_inference(model, device))
        for name, weight in network.named_parameters():
            weight.requires_grad_("self_attn" in name)
    if setting == "checkpointed":
        network.gradient_checkpointing_enable()
    if setting == "liger":
        from liger_kernel.transformers import apply_liger_kernel_to_llama

        apply_liger_kernel_to_llama(model=network, fused_linear_cross_entropy=False)
    if setting == "compiled":
        for block in network.model.layers:
            block.compile()
    rates, losses, start = [], [], _now(device)
    for loss, tokens in _steps(network, samples, batch, micro_batch=batch, losses=objective):
        losses.append(loss)
        rates.append(tokens / (_now(device) - start))
        start = _now(device)
    return {"tokens/s": median(rates[1:]), "peak GiB": _peak_gib(device), "last loss": losses[-1]}


def gemm_ceiling(device: str) -> float:
    """The best FLOP/s that torch's libraries reach on one large product, in training's dtype."""
    size, dtype = (8192, torch.bfloat16) if device == "cuda" else (2048, torch.float32)
    a, b = torch.randn(2, size, size, dtype=dtype, device=device)
    products = [lambda: a @ b.T]
    if device == "cpu":  # oneDNN, which on some processors is far faster than MKL.
        products.append(lambda: torch.ops.mkldnn._linear_pointwise(a, b, None, "none", [], ""))
    return 2 * size**3 / min(_timed(device, product) for product in products * 10)


def generate(model: str, device: str, requests: str) -> Figures:
    network = _for_inference(model, device)
    rows = [json.loads(line) for line in Path(requests).read_text().splitlines()]
    ids = torch.tensor([row["input_ids"] for row in rows], device=device)
    count = rows[0]["max_new_tokens"]
    times: list[float] = []

    class Clock:
        """A streamer is handed the prompt, and then each new token."""

        def put(self, _: Any) -> None:
            times.append(_now(device))

        def end(self) -> None:
            pass

    options = {"do_sample": False, "pad_token_id": 0, "min_new_tokens": count}
    if "temperature" in rows[0]:
        options |= {key: rows[0][key] for key in ("temperature", "top_p")}
        options |= {"do_sample": True, "top_k": 0}
    mask = torch.ones_like(ids)
    network.generate(ids, attention_mask=mask, max_new_tokens=count, streamer=Clock(), **options)
    return {
        "prefill tokens/s": ids.numel() / (times[1] - times[0]),
        "decoding tokens/s": len(rows) * (count - 1) / (times[-1] - times[1]),
    }


def _score(network: Any, length: int, scored: int = 256) -> Any:
    """The end of a prompt, where an exam's answers are."""
    ids = torch.randint(256, (1, length), device=network.device)
    with torch.inference_mode():
        logits = network(ids, use_cache=False, logits_to_keep=min(scored, length)).logits
    return logits.log_softmax(-1)


def score(model: str, device: str, length: int) -> Figures:
    """Loading, and scoring one prompt."""
    import transformers.models.llama.modeling_llama  # noqa: F401 (so that loading does not)

    return {"seconds": _timed(device, lambda: _score(_for_inference(model, device), length))}


def extend(model: str, device: str, length: int) -> Figures:
    """The least that gives the same report: the base's passes, an export, and the export's."""
    import transformers.models.llama.modeling_llama  # noqa: F401 (so that loading does not)

    def work() -> None:
        base = _for_inference(model, device)
        window = base.config.max_position_embeddings
        _score(base, window)
        _score(base, length)
        before = _score(base, 512, scored=512)
        _extended(model, length // window, torch.bfloat16).save_pretrained(export)
        extended = _for_inference(export, device)
        _score(extended, length)
        torch.nn.functional.kl_div(_score(extended, 512, scored=512), before, log_target=True)

    with tempfile.TemporaryDirectory() as export:
        return {"seconds": _timed(device, work)}


def tokenize(model: str, rows: str) -> Figures:
    """The batch call alone, without reading, parsing or printing."""
    tokenizer = Tokenizer.from_file(f"{model}/tokenizer.json")
    texts = [json.loads(line)["text"] for line in Path(rows).read_text().splitlines()]
    start = time.perf_counter()
    tokenizer.encode_batch_fast(texts, add_special_tokens=False)
    return {"MB/s": Path(rows).stat().st_size / 1e6 / (time.perf_counter() - start)}


def convert(rows: str, form: str) -> str:
    """The name of a file with the same rows in another format."""
    import pyarrow.csv
    import pyarrow.json
    import pyarrow.parquet

    file = str(Path(rows).with_suffix(f".{form}"))
    table = pyarrow.json.read_json(rows)
    if form == "csv":
        pyarrow.csv.write_csv(table, file)
    elif form == "parquet":
        pyarrow.parquet.write_table(table, file, row_group_size=1000)
    elif form == "arrow":
        with pyarrow.ipc.new_stream(file, table.schema) as writer:
            writer.write_table(table, max_chunksize=1000)
    return file


def prepare(model: str, rows: str, forks: bool) -> Figures:
    """Loads rows of text or chats and maps them to tokens, in batches. Imports are not timed."""
    import datasets

    tokenizer = AutoTokenizer.from_pretrained(model)

    def tokens(batch: Any) -> Any:
        if "messages" in batch:
            return {"ids": tokenizer.apply_chat_template(batch["messages"], return_dict=False)}
        texts = [text or "" for text in batch["text"]]  # An empty cell of CSV is None.
        return {"ids": tokenizer(texts, return_attention_mask=False).input_ids}

    builder = Path(rows).suffix.strip(".").replace("jsonl", "json")
    with tempfile.TemporaryDirectory() as cache:
        start = time.perf_counter()
        data = datasets.load_dataset(builder, data_files=rows, split="train", cache_dir=cache)
        workers = os.cpu_count() if forks else None
        data.map(tokens, batched=True, remove_columns=data.column_names, num_proc=workers)
        return {"seconds": time.perf_counter() - start, "peak GiB": _peak_gib("cpu")}


def files(model: str, device: str, scratch: str) -> Figures:
    """The library calls alone, without imports, each followed by the sync that endprompt does."""
    import transformers.models.llama.modeling_llama  # noqa: F401 (so that loading does not)

    def timed(work: Callable[[], object]) -> float:
        return _timed(device, work) + _timed(device, os.sync)

    def load(folder: str, dtype: torch.dtype) -> Any:
        return AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device)

    def save() -> None:
        network.save_pretrained(f"{scratch}/checkpoint")
        torch.save(moments, f"{scratch}/checkpoint/optimizer.pt")

    def export() -> None:
        load(f"{scratch}/checkpoint", torch.bfloat16).save_pretrained(f"{scratch}/export")

    os.sync()
    loading = timed(lambda: load(model, torch.float32))
    network = load(model, torch.float32)
    moments = [torch.rand_like(weight) for weight in network.parameters() for _ in range(2)]
    return {"load s": loading, "save s": timed(save), "export s": timed(export)}


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](**json.loads(sys.argv[2]))))
