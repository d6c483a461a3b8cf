import json
import re

import pytest

from endprompt_tools.random_models import SHAPES
from support.runs import ROOT, assert_refused, run_endprompt

LLAMA3 = SHAPES["llama3-8b"] | {"model_type": "llama", "rope_theta": 500000}
MODELS = {
    "llama3": LLAMA3,
    "llama2": SHAPES["llama2-7b"] | {"model_type": "llama"},
    "mistral": LLAMA3
    | {
        "model_type": "mistral",
        "vocab_size": 32768,
        "max_position_embeddings": 32768,
        "rope_theta": 1e6,
        "sliding_window": None,
    },
    "sft": LLAMA3
    | {"max_position_embeddings": 65536, "rope_scaling": {"type": "linear", "factor": 8}},
}
ROPES = {
    "llama3_32k": "linear x4,",
    "llama3_96k": "linear x12,",
    "llama3_128k": "linear x16,",
    "llama2_64k": "linear x16,",
    "mistral_64k": "linear x2,",
    "llama3_64k_experimental": "yarn x8,",
    "llama3_64k_distill": "llama3 x11.2,",
    "llama3_64k_lceg": f"unscaled, theta {500000 * 29 ** (128 / 126):.0f}",
}
RECIPES = sorted((ROOT / "configs").glob("*.json"))


def dry_run(config, model, folder, **options):
    (folder / "config.json").write_text(json.dumps(model))
    machine = ["--dry-run", "--nproc", 8, "--gpu-memory", 79]
    return run_endprompt("train", "--config", config, f"--set=model={folder}", *machine, **options)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda path: path.stem)
def test_every_recipe_has_a_plan_on_eight_gpus(recipe, tmp_path):
    family = "sft" if recipe.stem.endswith("sft") else recipe.stem.split("_")[0]
    plan = dry_run(recipe, MODELS[family], tmp_path).stdout
    assert ROPES.get(recipe.stem, "linear x8,") in plan
    assert "fp32 state" in plan
    batch, length = map(int, re.search(r"(\d+) x (\d+) tokens", plan).groups())
    sizes = {"llama3_64k_sft": 8 * 4096, "llama3_64k_distill": 8 * 8192}
    assert batch * length == sizes.get(recipe.stem, 64 * 8192)
    assert json.loads(recipe.read_text())["output"] == f"runs/{recipe.stem}"
    assert f"`{recipe.name}`" in (ROOT / "docs/recipes.md").read_text()


def test_distillation_takes_under_an_hour_at_two_fifths_of_an_h100s_peak(tmp_path):
    plan = dry_run("llama3_64k_distill.json", LLAMA3, tmp_path).stdout
    flops, steps = re.search(r"(\S+) FLOP in a step\nsteps +(\d+)", plan).groups()
    assert 1800 < float(flops) * int(steps) / (0.4 * 989e12) < 3600


def test_a_shipped_recipe_is_found_by_name_unless_there_is_a_local_one(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: llama3_128k.json\ntrain: {steps: 7}")
    assert re.search(
        r"131072\n.*steps +7\n", dry_run("mine.yaml", LLAMA3, tmp_path, cwd=tmp_path).stdout, re.S
    )
    assert "65536" in dry_run("llama3_64k.json", LLAMA3, tmp_path, cwd=tmp_path).stdout
    (tmp_path / "llama3_64k.json").write_text('{"extends": "llama3_64k.json"}')
    assert_refused(dry_run("llama3_64k.json", LLAMA3, tmp_path, cwd=tmp_path, status=2), "a loop")
    assert_refused(
        dry_run("./llama3_32k.json", LLAMA3, tmp_path, cwd=tmp_path, status=2), "No such"
    )
