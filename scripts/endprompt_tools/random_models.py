"""Models with random weights, and tokenizers for them."""

import random
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

BOS, EOS = "<s>", "</s>"


def _shape(hidden: int, mlp: int, blocks: int, heads: int, kv: int, vocab: int) -> dict[str, Any]:
    return {
        "hidden_size": hidden,
        "intermediate_size": mlp,
        "num_hidden_layers": blocks,
        "num_attention_heads": heads,
        "num_key_value_heads": kv,
        "vocab_size": vocab,
        "max_position_embeddings": 8192,
    }


SHAPES = {
    "tiny": _shape(64, 160, 2, 4, 2, 512),
    "small": _shape(256, 688, 4, 4, 2, 2048),
    "wide": _shape(1280, 3456, 4, 10, 2, 16001),
    "smollm2-135m": _shape(576, 1536, 30, 9, 3, 49152) | {"tie_word_embeddings": True},
    "llama2-7b": _shape(4096, 11008, 32, 32, 32, 32000) | {"max_position_embeddings": 4096},
    "llama3-8b": _shape(4096, 14336, 32, 32, 8, 128256),
}


def shape_of(name: str) -> dict[str, Any]:
    """One of SHAPES, or for a number, a shape drawn from that seed, which nothing was tuned to."""
    if name in SHAPES:
        return SHAPES[name]
    draw = random.Random(int(name))
    kv = draw.randint(1, 4)
    heads = kv * draw.randint(1, 4)
    hidden = heads * draw.choice([48, 64, 80, 128])
    mlp = int(hidden * draw.uniform(2, 4))
    return _shape(hidden, mlp, draw.randint(2, 6), heads, kv, draw.randint(2000, 30000))


def save_tokenizer(folder: Path, text: str, vocab_size: int) -> None:
    """Trains a byte-level BPE that, like Llama's, puts a BOS before each prompt."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=[BOS, EOS],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([text], trainer)
    tokenizer.post_processor = processors.TemplateProcessing(f"{BOS} $A", special_tokens=[(BOS, 0)])
    wrapped = transformers.PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=BOS, eos_token=EOS
    )
    wrapped.save_pretrained(folder)


def save_random_model(
    folder: Path,
    text: str,
    shape: str = "small",
    model_type: str = "llama",
    dtype: torch.dtype = torch.float32,
    **settings: Any,
) -> Any:
    """Writes a Hugging Face folder and returns the model. `settings` override the shape's."""
    transformers.logging.disable_progress_bar()
    settings = shape_of(shape) | {"bos_token_id": 0, "eos_token_id": 1} | settings
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model(model_type, **settings)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=dtype)
    # transformers starts norms at one and biases at zero, which would hide mistakes in using them.
    for parameter in model.parameters():
        if parameter.dim() == 1:
            parameter.data += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    save_tokenizer(folder, text, config.vocab_size)
    return model
