import json

import torch
from transformers import AutoConfig, AutoModelForCausalLM

from endprompt_tools.random_models import SHAPES, save_tokenizer
from support.runs import PROSE


def save_shared_model(folder, shape, zeros=False):
    """All matrices share one stretch of random numbers, and all norms one of ones, to save disk."""
    config = AutoConfig.for_model("llama", **SHAPES[shape])
    config.save_pretrained(folder)
    save_tokenizer(folder, PROSE, 512)
    with torch.device("meta"):
        weights = AutoModelForCausalLM.from_config(config).state_dict()
    norm, table = config.hidden_size, config.vocab_size * config.hidden_size
    header = {}
    for name, weight in weights.items():
        start = 0 if weight.dim() == 1 else 2 * norm
        offsets = [start, start + 2 * weight.numel()]
        header[name] = {"dtype": "BF16", "shape": weight.shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    with (folder / "model.safetensors").open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        if zeros:
            file.truncate(file.tell() + 2 * (norm + table))
        else:
            values = torch.cat([torch.ones(norm), 0.02 * torch.randn(table)])
            file.write(values.bfloat16().view(torch.int16).numpy().data)
