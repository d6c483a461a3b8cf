"""Real models' configs, weights and adapters mean what they do in transformers."""

import json
import shutil

import peft
import pytest
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoTokenizer

from endprompt_tools.evaluation.model import Model
from endprompt_tools.random_models import save_random_model
from support import oracle
from support.runs import (
    ON_DEVICE,
    PROSE,
    assert_close,
    assert_refused,
    edit_json,
    read_lines,
    run_endprompt,
)

YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32768}
LINEAR = {"type": "linear", "factor": 4.0}
QWEN = {"model_type": "qwen2", "max_position_embeddings": 32768, "sliding_window": 4096}


@pytest.fixture
def base(tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "base")
    edit_json(folder / "config.json", rope_parameters=...)
    return folder


def config_of(folder):
    return json.loads((folder / "config.json").read_text())


def assert_computes_as(model, folder, tmp_path):
    samples = oracle.far_samples(512, window=200)
    expected, _ = oracle.logits_and_loss(model, samples)
    assert_close(oracle.ours(folder, samples, tmp_path)["logits"], expected.detach(), 1e-5)


@pytest.mark.parametrize(
    ("fields", "target", "window", "rope"),
    [
        ({"max_position_embeddings": 40960, "rope_scaling": YARN}, "256k", 131072, "yarn x8"),
        ({"max_position_embeddings": 32768, "rope_parameters": YARN}, "2x", 131072, "yarn x8"),
        ({"max_position_embeddings": 131072, "rope_scaling": YARN}, "256k", 131072, "yarn x8"),
        (
            {"max_position_embeddings": 131072, "rope_scaling": YARN | {"factor": 2.0}},
            "256k",
            131072,
            "yarn x8",
        ),
        (
            {"max_position_embeddings": 4096, "rope_scaling": LINEAR, "max_sequence_length": 16384},
            "32k",
            16384,
            "linear x8",
        ),
        (
            {"max_position_embeddings": 4096, "rope_scaling": LINEAR, "model_max_length": 16384},
            "32k",
            16384,
            "linear x8",
        ),
        (
            {"max_position_embeddings": 16384, "rope_scaling": LINEAR, "max_sequence_length": 4096},
            "32k",
            16384,
            "linear x8",
        ),
        ({"model_type": "mistral", "max_position_embeddings": 32768}, "64k", 32768, "linear x16"),
        ({"model_type": "mistral", "max_position_embeddings": 32768}, "16k", 32768, "linear x4"),
        (QWEN | {"use_sliding_window": True, "max_window_layers": 0}, "64k", 32768, "linear x16"),
        (QWEN | {"use_sliding_window": True, "max_window_layers": 1}, "64k", 32768, "linear x2"),
        (QWEN | {"use_sliding_window": False}, "64k", 32768, "linear x2"),
    ],
)
def test_the_real_window_is_stretched(fields, target, window, rope, base, run):
    edit_json(base / "config.json", **fields)
    run.settings |= {"model": base, "context__target_length": target}
    assert f"{rope}," in run.train("--dry-run", context__rope=rope.split()[0]).stdout
    assert Model(str(base)).window == window


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"rope_scaling": YARN, "rope_parameters": {"rope_theta": 1e6}}, "merge them"),
        ({"rope_scaling": {"type": "default"}, "rope_parameters": YARN}, "merge them"),
        ({"rope_scaling": {"factor": 4.0}}, "rope_type"),
        ({"rope_scaling": LINEAR | {"rope_type": "default"}}, "the same as rope_type"),
        ({"rope_parameters": {"full_attention": YARN}}, "one RoPE"),
        ({"rope_scaling": YARN, "original_max_position_embeddings": 4096}, "the same as in"),
    ],
)
def test_a_scaling_is_never_dropped(fields, cause, base, run):
    edit_json(base / "config.json", **fields)
    assert_refused(run.train("--dry-run", model=base, status=2), "config.json", cause)


@pytest.mark.any_device
@pytest.mark.parametrize(
    "settings",
    [
        {"model_type": "mistral", "sliding_window": 37},
        {"model_type": "mistral", "sliding_window": 1000},
        {
            "model_type": "qwen2",
            "sliding_window": 300,
            "use_sliding_window": True,
            "max_window_layers": 1,
        },
    ],
)
def test_a_sliding_window_is_applied(settings, tmp_path):
    model = save_random_model(tmp_path, PROSE, "tiny", initializer_range=0.2, **settings)
    (tmp_path / "long.txt").write_text(PROSE[:20_000])
    ids = AutoTokenizer.from_pretrained(tmp_path).encode(PROSE[:20_000])
    flags = ["--data", tmp_path / "long.txt", "--lengths", 2048, "--samples", 1, "--json"]
    report = json.loads(run_endprompt("eval", tmp_path, *ON_DEVICE, *flags).stdout)
    text = torch.tensor([[0, *ids[ids[0] == 0 :]][:2048]])
    if settings["model_type"] == "mistral":  # transformers has its own tokenizer for Qwen.
        assert report["short_loss"] == pytest.approx(model(text, labels=text).loss.item(), rel=1e-5)
    request = json.dumps({"input_ids": ids[:2500], "max_new_tokens": 9})
    (row,) = read_lines(
        run_endprompt("generate", tmp_path, *ON_DEVICE, "--input=-", input=request).stdout
    )
    assert row["token_ids"] == oracle.greedy(model, ids[:2500], 9)


@pytest.mark.parametrize("stored", ["head alone", "both, the same", "both, apart", "no prefix"])
def test_tied_matrices_load_as_in_transformers(stored, base, run, tmp_path):
    weights = load_file(base / "model.safetensors")
    if stored == "head alone":
        del weights["model.embed_tokens.weight"]
    elif stored == "both, the same":
        weights["lm_head.weight"] = weights["model.embed_tokens.weight"].clone()
    elif stored == "no prefix":
        weights = {name[6:]: value for name, value in weights.items() if name[:6] == "model."}
    save_file(weights, base / "model.safetensors", {"format": "pt"})
    edit_json(base / "config.json", tie_word_embeddings=True)
    assert_computes_as(oracle.load(base), base, tmp_path)
    run.train(model=base, train__steps=1)
    assert config_of(run.export())["tie_word_embeddings"] == (stored != "both, apart")


@pytest.mark.parametrize(
    ("beside", "options"),
    [
        (False, {}),
        (True, {"use_rslora": True, "rank_pattern": {"k_proj": 2}, "alpha_pattern": {"v_proj": 3}}),
        (False, {"target_modules": ["embed_tokens", "q_proj"], "modules_to_save": ["lm_head"]}),
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_an_adapter_is_applied(beside, options, base, run, tmp_path):
    settings = {"r": 4, "target_modules": "all-linear", "init_lora_weights": False} | options
    adapted = peft.get_peft_model(oracle.load(base), peft.LoraConfig(**settings))
    for parameter in adapted.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter) * parameter.requires_grad
    folder = base if beside else tmp_path / "adapter"
    adapted.save_pretrained(folder)
    assert_computes_as(adapted, folder, tmp_path)

    run.train(model=folder, context__rope="none", train__learning_rate=0, train__steps=1)
    export = run.export("--dtype", "fp32")
    assert not (export / "adapter_config.json").exists()
    assert_computes_as(adapted, export, tmp_path)
    edit_json(folder / "adapter_config.json", use_dora=True)
    assert_refused(run.beside("dora").train(model=folder, status=2), "use_dora")


def test_an_export_states_only_what_holds(base, run):
    stale = {"auto_map": {"AutoModel": "x.Y"}, "dual_chunk_attention_config": {"chunk_size": 9}}
    stale |= {
        "max_sequence_length": 8192,
        "seq_length": 8192,
        "original_max_position_embeddings": 8192,
    }
    edit_json(base / "config.json", architectures=["CustomForCausalLM"], **stale)
    edit_json(
        base / "tokenizer_config.json",
        auto_map={"AutoTokenizer": ["x.Z", None]},
        tokenizer_class="Z",
    )
    run.train(model=base, train__steps=1)
    export = run.export()
    assert not config_of(export).keys() & stale.keys()
    assert config_of(export)["architectures"] == ["LlamaForCausalLM"]
    assert AutoTokenizer.from_pretrained(export, trust_remote_code=False).encode("a")[0] == 0


@pytest.mark.parametrize(
    ("settings", "dtype"),
    [
        ({"train__steps": 5, "train__warmup_steps": 20, "train__learning_rate": 2e-5}, "float32"),
        ({"lora__rank": 2, "train__parameters": "all", "train__learning_rate": 1e-5}, "float32"),
        ({"train__parameters": "attention", "train__learning_rate": 2e-5}, "float32"),
        ({"train__learning_rate": 1e-3}, "bfloat16"),
    ],
)
def test_the_default_export_keeps_the_update(settings, dtype, run, tmp_path):
    start = save_random_model(tmp_path / "b", PROSE, "tiny", dtype=torch.bfloat16).state_dict()
    run.settings |= {"model": tmp_path / "b"} | settings
    run.train(train__steps=2)
    run.train()
    shutil.rmtree(tmp_path / "b")
    export = run.export()
    assert config_of(export)["dtype"] == dtype
    rounded, exact = load_file(next(export.glob("*.safetensors"))), run.weights()
    lost = sum((rounded[name] - exact[name]).square().sum() for name in exact)
    assert lost <= 0.05 * sum((exact[name] - start[name]).square().sum() for name in exact)


@pytest.mark.parametrize(("limit", "window"), [(16384, 16384), (8192, 4096), (1e30, 4096)])
def test_a_tokenizers_limit_can_tell_a_linear_window(limit, window, base):
    edit_json(base / "config.json", max_position_embeddings=4096, rope_scaling=LINEAR)
    edit_json(base / "tokenizer_config.json", model_max_length=limit)
    assert json.loads(run_endprompt("window", base).stdout)["window"] == window
