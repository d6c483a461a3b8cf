"""Turns a folder of text into all that a study reads: a model's config and tokenizer, rows to
pre-train on, text to extend on, and two sets of exams from files that are never trained on."""

import json
import shutil
from array import array
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from random import Random
from typing import Any

from tokenizers import Tokenizer

from endprompt_tools.evaluation.process import InputError
from endprompt_tools.study.sizes import Size
from endprompt_tools.study.tasks import CHANCE, MARKS, Tasks

SPLITS = ("tuning", "report")


def _write(path: Path, rows: Iterable[Any]) -> None:
    with path.open("w") as out:
        out.writelines(json.dumps(row, separators=(",", ":")) + "\n" for row in rows)


def _write_model(folder: Path, size: Size, text: str) -> Tokenizer:
    from endprompt_tools.random_models import save_tokenizer  # It takes seconds to import.

    save_tokenizer(folder, text, size.vocabulary)
    config = {
        "model_type": "llama",
        "architectures": ["LlamaForCausalLM"],
        "vocab_size": size.vocabulary,
        "hidden_size": size.width,
        "intermediate_size": 2 * size.width,
        "num_hidden_layers": size.blocks,
        "num_attention_heads": size.heads,
        "max_position_embeddings": size.window,
        "rope_theta": size.theta,
        "tie_word_embeddings": True,
        "initializer_range": 0.5 / size.width**0.5,
    }
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.encode_special_tokens = True
    return tokenizer


def _write_exams(folder: Path, size: Size, tasks: Tasks, documents: list[list[int]]) -> None:
    random = Random(folder.name)
    # With its BOS and EOS, each text fills the target window, so no loss spans two documents.
    length = size.target - 2
    texts = [
        each[at : at + length] for each in documents for at in range(0, len(each) - length, length)
    ]
    if len(texts) < size.texts:
        raise InputError(f"--text has too few documents of {size.target} tokens or more")
    texts = random.sample(texts, len(texts))
    folder.mkdir()
    _write(folder / "texts.jsonl", ({"input_ids": text} for text in texts[: size.texts]))

    hay = list(chain.from_iterable(texts))
    rows = []
    for task in CHANCE:
        for length in size.lengths:
            for _ in range(size.questions):
                prompt, question = tasks.exam(task, hay, length, random)
                limits = dict.fromkeys(("min_new_tokens", "max_new_tokens"), len(question.answer))
                wanted = question.answer[-question.scored :]
                rows.append(
                    {
                        "input_ids": prompt,
                        **limits,
                        "task": task,
                        "length": length,
                        "wanted": wanted,
                    }
                )
    _write(folder / "exams.jsonl", rows)


def prepare(destination: Path, size: Size, files: list[Path]) -> None:
    """The folder appears whole or not at all."""
    if destination.exists():
        return
    folder = destination.with_suffix(".partial")
    shutil.rmtree(folder, ignore_errors=True)
    texts = [path.read_text("utf-8-sig", "replace") for path in files]
    Random(0).shuffle(texts)
    held = len(texts) // 20
    tokenizer = _write_model(
        folder / "model", size, "".join(text[:4000] for text in texts[2 * held :])
    )
    marks = [tokenizer.encode(mark, add_special_tokens=False).ids[0] for mark in MARKS]
    tasks = Tasks(bos=0, marks=marks, symbols=range(258, tokenizer.get_vocab_size()))
    documents = [each.ids for each in tokenizer.encode_batch_fast(texts, add_special_tokens=False)]

    for index, split in enumerate(SPLITS):
        _write_exams(folder / split, size, tasks, documents[index * held : (index + 1) * held])
    documents = documents[2 * held :]
    _write(folder / "text.jsonl", ({"text": text} for text in texts[2 * held :]))
    stream, random = array("i", chain.from_iterable(documents)), Random(0)
    count = size.pretraining_steps * size.batch
    _write(
        folder / "lessons.jsonl", (tasks.lesson(stream, size.window, random) for _ in range(count))
    )
    folder.rename(destination)
