import shutil

import pytest
import torch

from endprompt_tools.random_models import save_random_model
from support import oracle
from support.runs import PROSE, assert_close, edit_json

ODD = {
    "hidden_size": 54,
    "intermediate_size": 101,
    "num_attention_heads": 3,
    "num_key_value_heads": 1,
    "vocab_size": 331,
}
BANDS = {"low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 8192}
YARN = {"rope_type": "yarn", "factor": 16.0, "original_max_position_embeddings": 8192}

FAMILIES = {
    "llama2": {"num_key_value_heads": 4},
    "llama3": {"rope_parameters": {"rope_type": "default", "rope_theta": 5e5}, "head_dim": 128},
    "llama3.1": {"rope_parameters": {"rope_type": "llama3", "factor": 8.0, **BANDS}},
    "llama3.2": {
        "rope_parameters": {"rope_type": "llama3", "factor": 32.0, "rope_theta": 5e5, **BANDS},
        "tie_word_embeddings": True,
        "head_dim": 64,
    },
    "llama-odd": ODD,
    "linear": {"rope_parameters": {"rope_type": "linear", "factor": 7.0}, **ODD},
    "yarn": {"rope_parameters": YARN, "head_dim": 64},
    "yarn-tuned": {
        "rope_parameters": YARN | {"beta_fast": 8.0, "truncate": False, "attention_factor": 1.5},
        **ODD,
    },
    "mistral": {"model_type": "mistral", "sliding_window": None},
    "mistral-odd": {"model_type": "mistral", "sliding_window": None, "head_dim": 22, **ODD},
    "qwen2": {"model_type": "qwen2", "tie_word_embeddings": True},
    "qwen2-odd": {"model_type": "qwen2", **ODD},
    "qwen3": {"model_type": "qwen3", "head_dim": 32},
    "qwen3-odd": {"model_type": "qwen3", "head_dim": 10, **ODD},
}


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.any_device
def test_logits_loss_and_gradients(family, tmp_path):
    settings = {"initializer_range": 0.1, "max_position_embeddings": 131_072} | FAMILIES[family]
    model = save_random_model(tmp_path / "model", PROSE[:9000], "tiny", **settings)
    samples = oracle.far_samples(model.config.vocab_size)
    logits, loss = oracle.logits_and_loss(model, samples)
    loss.backward()

    ours = oracle.ours(tmp_path / "model", samples, tmp_path)
    assert_close(ours.pop("logits"), logits, 1e-5)
    assert_close(ours.pop("loss"), loss, 1e-5)
    assert ours.keys() == dict(model.named_parameters()).keys()
    for name, parameter in model.named_parameters():
        assert_close(ours[name], parameter.grad, 1e-4)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_sharded_half_precision_weights_under_the_old_config_spelling(dtype, tiny_model, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    (folder / "model.safetensors").unlink()
    oracle.load(tiny_model).to(dtype).save_pretrained(folder, max_shard_size="40KB")
    assert len(list(folder.glob("*.safetensors"))) > 3
    edit_json(
        folder / "config.json",
        rope_parameters=...,
        head_dim=...,
        rope_theta=777,
        rope_scaling={"type": "linear", "factor": 4},
    )
    samples = oracle.far_samples(512)
    expected, _ = oracle.logits_and_loss(oracle.load(folder), samples)
    assert_close(oracle.ours(folder, samples, tmp_path)["logits"], expected, 1e-5)


@pytest.mark.any_device
def test_the_end_prompt_sees_its_context_and_no_other_sample(tiny_model, tmp_path):
    samples = oracle.far_samples(512)
    before = oracle.ours(tiny_model, samples, tmp_path)["logits"]
    samples[0]["input_ids"][3] ^= 1
    after = oracle.ours(tiny_model, samples, tmp_path)["logits"]
    assert (after - before)[0, -9:].abs().amax(dim=-1).min() > 1e-3
    assert torch.equal(after[0, :3], before[0, :3])
    assert torch.equal(after[1], before[1])


def test_real_smollm2_and_its_export(smollm2, run, tmp_path):
    run = run.beside("real", model=smollm2, train__steps=1, train__batch_size=1)
    samples = run.samples()
    run.train()
    for ours, theirs in ((smollm2, smollm2), (run.folder, run.export("--dtype", "fp32"))):
        with torch.no_grad():
            logits, _ = oracle.logits_and_loss(oracle.load(theirs), samples)
        assert_close(oracle.ours(ours, samples, tmp_path)["logits"], logits, 1e-4)
    shutil.rmtree(tmp_path)  # Gigabytes, which pytest would keep.
