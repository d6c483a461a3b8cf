"""The drivers with the real program, on what it trains and exports."""

import importlib.metadata
import shutil

import pytest
from safetensors.torch import load_file, save_file

from endprompt_tools.random_models import save_random_model
from support.runs import BINARY, PROSE, edit_json

PREDICTIONS = "512/niah_single_1.jsonl"


@pytest.fixture
def measure(ruler, tmp_path, read_rows):
    def measure(model, out, *arguments, status=0):
        options = ["--tasks", "niah_single_1", "--lengths", 512, "--samples", 2, "--json"]
        options += ["--endprompt", BINARY, "--device", "cpu", "--out", tmp_path / out]
        result = ruler("run", model, *options, *arguments)
        assert result.status == status, result.err
        if status == 0:
            result.predictions = [row["pred"] for row in read_rows(tmp_path / out / PREDICTIONS)]
        return result

    return measure


def test_a_run_folder_is_measured_at_its_newest_checkpoint(measure, run):
    run.train(checkpoint__every_steps=2)
    newest = measure(run.folder, "newest")
    assert newest.json["run"]["model"] == str(run.folder / "checkpoints/step-00000004")
    assert any(newest.predictions)
    assert newest.predictions == measure(run.export("--dtype", "fp32"), "export").predictions
    assert (
        newest.predictions != measure(run.folder / "checkpoints/step-00000002", "old").predictions
    )


def test_predictions_are_never_passed_off_as_a_later_checkpoints(measure, run, ruler, tmp_path):
    run.train()
    measure(run.folder, "out")
    run.train(train__steps=6)
    assert "choose another --out" in measure(run.folder, "out", status=2).err
    assert ruler("score", tmp_path / "out", "--json").json["run"]["model"].endswith("step-00000004")


def test_nor_as_those_of_an_export_whose_last_tensors_stayed_frozen(measure, tmp_path):
    folder = tmp_path / "model"
    save_random_model(folder, PROSE, "small", num_hidden_layers=2)
    measure(folder, "out")
    weights = load_file(folder / "model.safetensors")
    weights["model.layers.0.self_attn.q_proj.weight"] *= 1.01
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    assert "model_weights was" in measure(folder, "out", status=2).err


def test_a_base_is_measured_past_its_window(measure, tiny_model, tmp_path):
    short = shutil.copytree(tiny_model, tmp_path / "short")
    edit_json(short / "config.json", max_position_embeddings=256)
    assert "beyond the model's window" in measure(short, "refused", status=2).err
    past = measure(short, "past", "--window", 512)
    assert past.predictions == measure(tiny_model, "within").predictions


@pytest.mark.parametrize("own_file", ["tokenizer.model", "tekken.json"])
def test_a_mistral_model_with_its_makers_tokenizer(own_file, measure, tmp_path):
    """Beside a tekken.json, the tokenizer that counts is the tokenizer.json that we train with."""
    folder = tmp_path / "mistral"
    data = importlib.metadata.distribution("mistral-common").locate_file("mistral_common/data")
    if own_file == "tekken.json":
        save_random_model(folder, PROSE, "tiny", "mistral")
        shutil.copy(data / "tekken_240718.json", folder / own_file)
    else:
        settings = {"vocab_size": 32000, "bos_token_id": 1, "eos_token_id": 2}
        save_random_model(folder, PROSE[:2000], "tiny", "mistral", **settings)
        (folder / "tokenizer.json").unlink()
        shutil.copy(data / "tokenizer.model.v1", folder / own_file)
        edit_json(folder / "tokenizer_config.json", tokenizer_class="LlamaTokenizer")
    assert all(measure(folder, "out").predictions)
