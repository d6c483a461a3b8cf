"""Each fault exits 2 with one line that names the place and the cause, and writes nothing."""

import json
import os
import shutil

import pytest
from safetensors.torch import load_file, save_file

from support.runs import CAPPED, assert_refused, edit_json, run_endprompt

WEIGHTS = "model.safetensors"


@pytest.fixture
def refused(run, tmp_path):
    def check(*phrases, **settings):
        result = run.train(status=2, prefix=CAPPED, data__cache_dir=tmp_path / "cache", **settings)
        assert_refused(result, *phrases)
        assert len(result.stderr.splitlines()) == 1
        assert not run.folder.exists()
        assert not list((tmp_path / "cache").glob("*"))

    return check


@pytest.fixture
def model(tiny_model, tmp_path):
    return shutil.copytree(tiny_model, tmp_path / "model")


@pytest.mark.parametrize("keep", [0, 5, 100, -1])
def test_cut_off_safetensors(keep, model, refused):
    os.truncate(model / WEIGHTS, keep % (model / WEIGHTS).stat().st_size)
    refused(model / WEIGHTS, "cut off", model=model)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda w: w.pop("model.norm.weight"), "model.norm.weight is missing"),
        (lambda w: w.update({"lm_head.weight": w["lm_head.weight"][:9]}), "shape [9, 64]"),
        (lambda w: w.update({"lm_head.weight": w["lm_head.weight"].char()}), "I8"),
        (lambda w: w.update({"lm_head.bias": w["model.norm.weight"] + 1}), "lm_head.bias"),
    ],
)
def test_wrong_tensors(edit, cause, model, refused):
    weights = load_file(model / WEIGHTS)
    edit(weights)
    save_file(weights, model / WEIGHTS)
    refused(model / WEIGHTS, cause, model=model)


def test_pickled_weights_and_an_index_that_leaves_the_folder(model, refused):
    (model / WEIGHTS).rename(model / "pytorch_model.bin")
    refused("pickled", "save_pretrained", model=model)
    index = {"weight_map": {"lm_head.weight": "../x.safetensors"}}
    (model / f"{WEIGHTS}.index.json").write_text(json.dumps(index))
    refused("index.json", "same folder", model=model)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"model_type": "gemma"}, "gemma"),
        ({"rope_parameters": {"rope_type": "dynamic", "factor": 2}}, "dynamic"),
        ({"hidden_size": ...}, "hidden_size"),
        ({"num_attention_heads": 0}, "num_attention_heads"),
        ({"num_hidden_layers": 2**24}, "at most 1024"),
        ({"num_key_value_heads": 3}, "num_key_value_heads"),
        ({"attention_bias": True}, "attention_bias"),
        ({"quantization_config": {"bits": 4}}, "quantized"),
    ],
)
def test_unsupported_config_json(changes, cause, model, refused):
    edit_json(model / "config.json", **changes)
    refused("config.json", cause, model=model)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (b'{"input_ids": [1, 512]}', "token id 512 is out of range"),
        (b'{"input_ids": [-1]}', "token id -1 is out of range"),
        (b'{"input_ids": [4294967297]}', "token id 4294967297 is out of range"),
        (b'{"input_ids": [1.5]}', "integers"),
        (b'{"text": "cut', "not valid JSON"),
        (b'{"content": "x"}', "data.text_field"),
        (b'{"text": 7}', "should be text"),
        (b'{"text": "caf\xe9"}', "UTF-8"),
        (b"[1, 2]", "JSON object"),
        (b"[" * 100_000 + b"]" * 100_000, "nested over 64"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_broken_rows(line, cause, refused, tmp_path):
    path = tmp_path / "rows.jsonl"
    path.write_bytes(b'{"text": "a good row"}\n' * 9999 + b"\n" + line + b"\n{\n")
    refused(f"{path}:10001:", cause, data__files=path)


@pytest.mark.parametrize("contents", ["", "\n\n", '{"text": ""}\n{"text": null}\n'])
def test_empty_corpus(contents, refused, tmp_path):
    (tmp_path / "none.jsonl").write_text(contents)
    refused("none.jsonl", "empty", data__files=tmp_path / "none.jsonl")


def test_sizes_past_the_limits(model, refused):
    refused("context.target_length", "16777216", context__target_length=2**40)
    lists = [f"&{name} [{f'*{inner}, ' * 200}]" for inner, name in ("ab", "bc", "cd", "de")]
    refused("data.files", "over 1000000 values", data__files=f"[&a x, {', '.join(lists)}]")
    with (model / WEIGHTS).open("r+b") as file:
        file.write((2**33).to_bytes(8, "little"))
        file.truncate(2**34)  # Sparse.
    refused(model / WEIGHTS, "not a safetensors file", model=model)


def test_settings_that_cannot_work(refused, tmp_path):
    refused("data.files", "*.nothing", data__files=tmp_path / "*.nothing")
    refused("context.end_prompts", "data.sequence_length", data__sequence_length=8)
    refused("context.target_length", "shorter than a sample", context__target_length=60)
    refused("train.learning_rat", "train.learning_rate", train__learning_rat=1)
    refused("train.batch_size", "whole number", train__batch_size=0)
    refused("train.state", train__state="bf16")
    refused("no such folder", model=tmp_path / "absent")


@pytest.mark.parametrize("arguments", [[], ["train"], ["fly"], ["export", "x", "--dtype", "int8"]])
def test_usage(arguments):
    assert_refused(run_endprompt(*arguments, status=2), "--help")
