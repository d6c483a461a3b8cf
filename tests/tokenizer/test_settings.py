"""What the files beside a tokenizer ask for."""

import json
import shutil
from pathlib import Path

import mistral_common
import pytest
from transformers import AutoTokenizer

from support.runs import assert_refused, edit_json, read_lines, run_endprompt, write_lines

ADDED = {"<|im_end|>": 32000, "<|im_start|>": 32001, "<think>": 32002}


@pytest.mark.parametrize(
    "settings",
    [
        {"legacy": True},
        {"legacy": False, "add_prefix_space": False},
        {
            "added_tokens_decoder": {
                "32002": {"content": "<think>", "rstrip": True, "special": False}
            }
        },
    ],
)
def test_sentencepiece_with_added_tokens(settings, run, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    shutil.copy(
        Path(mistral_common.__file__).parent / "data/tokenizer.model.v1", folder / "tokenizer.model"
    )
    shutil.copy(run.settings["model"] / "config.json", folder)
    edit_json(folder / "config.json", vocab_size=32003)
    (folder / "added_tokens.json").write_text(json.dumps(ADDED))
    names = {"tokenizer_class": "LlamaTokenizer", "eos_token": "<|im_end|>"}
    names |= {"additional_special_tokens": ["<|im_start|>"]}
    if "added_tokens_decoder" in settings:
        special = {str(ADDED[x]): {"content": x, "special": True} for x in [*ADDED][:2]}
        settings = {"added_tokens_decoder": special | settings["added_tokens_decoder"]}
    (folder / "tokenizer_config.json").write_text(json.dumps(names | settings))
    tokenizer = AutoTokenizer.from_pretrained(folder, mistral_format=False)

    texts = ["Hello <think> there", " a space first", "<think>x"]
    rows = write_lines(tmp_path / "rows.jsonl", [{"text": text} for text in texts])
    ours = read_lines(run_endprompt("tokenize", folder, "--input", rows).stdout)
    assert [x["input_ids"] for x in ours] == tokenizer(texts, add_special_tokens=False).input_ids
    prompt = "<|im_start|>user<|im_end|> Go"
    sample = run.samples(model=folder, context__end_prompts=prompt)[0]
    expected = tokenizer.encode(prompt, add_special_tokens=False)
    assert sample["input_ids"][-len(expected) :] == expected


@pytest.mark.parametrize(
    ("settings", "wanted"),
    [
        ({"add_bos_token": True, "chat_template": "{{ bos_token }}"}, True),
        ({"add_bos_token": True}, True),
        ({"chat_template": "{{ bos_token }}"}, True),
        ({"add_bos_token": False, "chat_template": "{{ bos_token }}"}, False),
        ({}, False),
    ],
)
def test_a_bos_that_only_the_settings_ask_for(settings, wanted, run, tmp_path):
    folder = shutil.copytree(run.settings["model"], tmp_path / "model")
    edit_json(folder / "tokenizer.json", post_processor=None)
    edit_json(folder / "tokenizer_config.json", **settings)
    assert {x["input_ids"][0] == 0 for x in run.samples(model=folder)} == {wanted}


@pytest.mark.parametrize("token", ["<|eot_id|>", "<end_of_turn>", "<｜end▁of▁sentence｜>"])
def test_an_end_prompt_with_another_models_token(token, run):
    assert_refused(run.train(status=2, context__end_prompts=f"End.{token}"), token)
    assert run.samples(context__end_prompts="<b>End.</b></s>")[0]["input_ids"][-1] == 1
