import json
import os
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

from endprompt_tools.random_models import save_random_model
from support import oracle
from support.runs import PROSE, assert_close, assert_refused, edit_json, run_endprompt

BANDS = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}


def scaling(name, **fields):
    return {"type": name, "rope_type": name, **fields}


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


@pytest.mark.parametrize(
    ("settings", "theta", "written"),
    [
        ({}, 1e4, scaling("linear", factor=16)),
        ({"context__factor": 20}, 1e4, scaling("linear", factor=20)),
        ({"context__rope": "none"}, 1e4, None),
        ({"context__rope": "theta", "context__rope_theta": 8e6}, 8e6, None),
        ({"context__rope": "ntk"}, 1e4 * (8 * 16 - 7) ** (16 / 14), None),
        ({"context__rope": "llama3"}, 1e4, scaling("llama3", factor=16, **BANDS)),
        (
            {"context__rope": "yarn"},
            1e4,
            scaling("yarn", factor=16, original_max_position_embeddings=8192),
        ),
    ],
)
def test_the_export_carries_the_rope_that_was_trained(settings, theta, written, run, tmp_path):
    # With no learning, the export must reproduce the loss that training saw.
    run.settings |= {"context__target_length": "128k", "train__learning_rate": 0} | settings
    run.train(train__steps=1)
    export = run.export("--dtype", "fp32")
    config = config_of(export)
    assert config["rope_theta"] == pytest.approx(theta)
    assert config["rope_scaling"] == written
    assert config["max_position_embeddings"] == 131_072
    assert "rope_parameters" not in config

    samples = run.samples(train__steps=1)
    logits, loss = oracle.logits_and_loss(oracle.load(export), samples)
    assert_close(run.metrics("loss")[0], loss, 1e-6)
    assert_close(oracle.ours(run.folder, samples, tmp_path)["logits"], logits, 1e-5)


def test_a_scaled_base_keeps_its_type(run, tmp_path):
    rope = {"rope_type": "llama3", "factor": 8.0, **BANDS}
    base = tmp_path / "base"
    save_random_model(base, PROSE, "tiny", rope_parameters=rope, max_position_embeddings=131_072)
    run.settings |= {"model": base, "context__target_length": "256k", "context__rope": "auto"}
    assert_refused(run.train(context__rope="linear", status=2), "llama3", "stacked")
    assert_refused(run.train(context__target_length="64k", status=2), "context.factor")
    run.train()
    assert config_of(run.export())["rope_scaling"] == scaling("llama3", factor=16, **BANDS)


def test_the_sliding_window_is_turned_off(run, tmp_path):
    save_random_model(tmp_path / "base", PROSE, "tiny", "mistral")
    edit_json(tmp_path / "base/config.json", sliding_window=...)
    assert "sliding window of 4096" in run.train(model=tmp_path / "base").stderr
    assert oracle.load(run.export()).config.sliding_window is None


@pytest.mark.parametrize(("flag", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_shards_companions_and_card_need_no_base_model(flag, dtype, run, tmp_path):
    base = tmp_path / "base"
    save_random_model(base, PROSE, "tiny", tie_word_embeddings=True)
    (base / "chat_template.jinja").write_text("{{ messages[0].content }}!")
    run.train(model=base)
    shutil.rmtree(base)
    export = run.export("--dtype", flag, "--shard-size", "50KB")

    homes = json.loads((export / "model.safetensors.index.json").read_text())["weight_map"]
    assert len(set(homes.values())) > 2
    assert "lm_head.weight" not in homes
    for name, value in run.weights().items():
        assert torch.equal(load_file(export / homes[name])[name], value.to(dtype))
    model = oracle.load(export)
    assert model.lm_head.weight is model.model.embed_tokens.weight
    assert config_of(export)["torch_dtype"] == str(dtype).removeprefix("torch.")
    tokenizer = AutoTokenizer.from_pretrained(export)
    assert tokenizer.model_max_length == 65536
    assert tokenizer.apply_chat_template([{"content": "hi"}], tokenize=False) == "hi!"
    card = (export / "README.md").read_text()
    assert "--max-model-len 65536" in card
    assert str(tmp_path) not in card


def test_any_checkpoint_can_be_exported_and_extended_again(run, tmp_path):
    run.train("--nproc", 2, checkpoint__every_steps=2)
    early = run.beside("early", train__steps=2)
    early.train("--nproc", 2)
    checkpoint = run.folder / "checkpoints/step-00000002"
    run_endprompt("export", checkpoint, "--out", tmp_path / "out", "--dtype", "fp32")
    weights = load_file(next((tmp_path / "out").glob("*.safetensors")))
    assert all(torch.equal(weights[name], value) for name, value in early.weights().items())

    further = run.beside("further", model=run.folder, context__target_length="128k")
    further.train()
    assert config_of(further.export())["rope_scaling"]["factor"] == 16


def base_with_weight(value, run, tmp_path):
    base = shutil.copytree(run.settings["model"], tmp_path / "base")
    weights = load_file(base / "model.safetensors")
    weights["model.embed_tokens.weight"][500, 0] = value
    save_file(weights, base / "model.safetensors")
    return base


def test_a_failed_export_leaves_nothing_and_overwrites_nothing(run, tmp_path):
    base = base_with_weight(1e5, run, tmp_path)
    run.train(model=base)
    before = sorted(tmp_path.rglob("*"))

    export = ["export", run.folder, "--out"]
    assert_refused(run_endprompt(*export, base, status=2), "already exists")
    assert_refused(run_endprompt(*export, tmp_path / "x", "--dtype", "fp16", status=2), "embed")
    run_endprompt(*export, tmp_path / "x", prefix=["prlimit", "--fsize=100000"], status=1)
    assert_refused(run_endprompt("export", base, "--out", tmp_path / "x", status=2), "not a run")
    assert sorted(tmp_path.rglob("*")) == before


@pytest.mark.parametrize(("value", "narrowest"), [(-65504, 0), (-65520, 1), (-3.4e38, 2)])
def test_a_dtype_takes_every_value_that_stays_finite(value, narrowest, run, tmp_path):
    base = base_with_weight(value, run, tmp_path)
    run.train(model=base, train__weight_decay=0)
    for width, dtype in enumerate(["fp16", "bf16", "fp32"]):
        flags = ["--out", tmp_path / dtype, "--dtype", dtype]
        run_endprompt("export", run.folder, *flags, status=0 if width >= narrowest else 2)


def test_a_hub_id_is_found_in_the_cache_without_python(run, tmp_path, monkeypatch):
    commit = "c0ffee" * 6 + "1234"
    repository = tmp_path / "hub/models--someone--tiny"
    shutil.copytree(run.settings["model"], repository / "snapshots" / commit)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text(commit)
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("ENDPROMPT_PYTHON", os.devnull)
    run.train(model="someone/tiny")
    assert f"someone/tiny@{commit}" in (run.export() / "README.md").read_text()

    monkeypatch.delenv("ENDPROMPT_PYTHON")
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    assert_refused(run.beside("x").train(model="someone/else", status=2), "someone/else", "hub")
