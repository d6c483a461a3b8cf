"""Each method trains as transformers does on the samples that `inspect` shows."""

import json
import shutil
from functools import partial
from xml.etree import ElementTree

import pytest
import torch
from tokenizers import Tokenizer

from endprompt_tools.random_models import save_random_model
from support import oracle
from support.runs import (
    DEVICE,
    PROSE,
    assert_close,
    assert_identical,
    assert_refused,
    run_endprompt,
    write_lines,
)

pytestmark = pytest.mark.any_device
BOS, EOS = 0, 1


def assert_follows(run, model, loss_of=None):
    losses, norms = oracle.train(
        model, run.samples(), loss_of or partial(oracle.loss_one_by_one, model)
    )
    assert_close(run.metrics("loss"), losses, 1e-5)
    assert_close(run.metrics("grad_norm"), norms, 1e-4)


@pytest.mark.parametrize("method", ["short", "tail", "pose", "endprompt_pose", "recall", "full"])
def test_position_plans(method, run):
    run = run.beside(
        method,
        context__method=method,
        context__target_length=200,
        context__factor=3,
        train__steps=2,
    )
    run.train()
    assert {len(sample["input_ids"]) for sample in run.samples()} == {
        200 if method == "full" else 61
    }
    assert_follows(run, oracle.load_stretched(run.settings["model"], 3))
    assert f'"{method}"' in (run.export() / "README.md").read_text()


def test_short_methods_share_their_windows(run):
    def openings(method):
        return [sample["input_ids"][:30] for sample in run.samples(context__method=method)]

    assert openings("short") == openings("endprompt") == openings("tail") == openings("recall")


def test_tail_trains_on_rows_as_they_are(run, tmp_path):
    rows = [list(range(5 + i, 5 + i + length)) for i, length in enumerate([61, 33, 61, 21, 4] * 2)]
    path = write_lines(
        tmp_path / "rows.jsonl", [{"input_ids": row, "text": "unused"} for row in rows]
    )
    run = run.beside(
        "tail", context__method="tail", data__files=path, data__shuffle=False, train__steps=2
    )
    samples = run.samples()
    assert [sample["input_ids"] for sample in samples] == rows
    assert samples[1]["position_ids"] == [*range(13), *range(65516, 65536)]
    assert samples[4]["position_ids"] == [0, 65533, 65534, 65535]
    run.train()
    assert_follows(run, oracle.load_stretched(run.settings["model"], 8))

    other = run.beside("refused")
    assert_refused(other.train(status=2, data__sequence_length=60), f"{path}:1:", "61 tokens")
    write_lines(path, [{"input_ids": rows[0]}, {"text": PROSE[:999]}])
    assert_refused(other.train(status=2), "has both")


@pytest.mark.parametrize(("heads", "kv_heads", "length"), [(4, 2, 64), (9, 3, 61), (2, 1, 50)])
def test_shifted_groups_equal_a_dense_mask(heads, kv_heads, length, run, tmp_path):
    base = tmp_path / "base"
    shape = {"num_attention_heads": heads, "num_key_value_heads": kv_heads, "hidden_size": 72}
    save_random_model(base, PROSE, "tiny", initializer_range=0.1, **shape)
    run = run.beside(
        "groups", model=base, context__attention_groups=4, data__sequence_length=length
    )
    run.train()

    size, token = -(-length // 4), torch.arange(length)
    shift = torch.where(torch.arange(heads) < heads // 2, 0, size // 2)
    group = (token - shift[:, None]) // size
    visible = (group[:, :, None] == group[:, None, :]) & (token[:, None] >= token)
    model = oracle.load_stretched(base, 8)
    assert_follows(run, model, lambda batch: oracle.logits_and_loss(model, batch, visible[None])[1])


@pytest.fixture
def sft(run, tmp_path):
    """A run that tunes an extended model, and the examples that it should see."""
    run.train(train__steps=1)
    tokenizer = Tokenizer.from_file(str(run.settings["model"] / "tokenizer.json"))
    rows, examples = [], []
    for i in range(60):
        question, answer = PROSE[97 * i :][: 5 + i % 13], PROSE[31 * i :][: 3 + i % 29]
        prompt = [
            question,
            f"### Instruction:\n{question}\n\n### Response:\n",
            f"### Instruction:\n{question}\n\n### Input:\nx\n\n### Response:\n",
            question,
        ][i % 4]
        asked, given = (
            tokenizer.encode(text, add_special_tokens=False).ids for text in (prompt, answer)
        )
        ids = [BOS, *asked, *given, EOS]
        examples.append((ids, [0] * (1 + len(asked)) + [1] * (len(given) + 1)))
        labels = [token if weight else -100 for token, weight in zip(*examples[-1], strict=True)]
        forms = [
            {"prompt": question, "completion": answer},
            {"instruction": question, "input": "", "output": answer},
            {"instruction": question, "input": "x", "output": answer},
            {"input_ids": ids, "labels": labels},
        ]
        rows.append(forms[i % 4])
    rows += [{"prompt": "a", "completion": ""}, {"prompt": "a", "completion": PROSE[:2000]}]
    path = write_lines(tmp_path / "examples.jsonl", rows)
    settings = {"context__method": "sft", "data__files": path, "data__sequence_length": 128}
    return run.beside("sft", model=run.folder, **settings), examples


def test_sft_packs_every_example_with_loss_on_its_response(sft):
    run, examples = sft
    del run.settings["train__steps"]
    samples = run.samples(train__epochs=1, data__shuffle=False)
    assert len(samples) < len(examples) / 2
    joined = {key: [value for sample in samples for value in sample[key]] for key in samples[0]}
    assert joined["input_ids"] == [token for ids, _ in examples for token in ids]
    assert joined["loss_weights"] == [weight for _, weights in examples for weight in weights]
    assert joined["position_ids"] == [place for ids, _ in examples for place in range(len(ids))]


def test_sft_keeps_examples_apart_and_the_rope_as_it_is(sft, run):
    tuning, _ = sft
    log = tuning.train(train__micro_batch_size=2).stderr
    assert "1 documents without text" in log
    assert "1 examples that are longer" in log
    extended = run.export("--dtype", "fp32")
    assert_follows(tuning, oracle.load(extended))
    before, after = (
        json.loads((folder / "config.json").read_text())
        for folder in (extended, tuning.export("--dtype", "fp32"))
    )
    assert after == before
    assert after["rope_scaling"]["factor"] == 8


def test_sft_refuses_what_it_would_misread(sft, tmp_path):
    run, _ = sft
    assert_refused(run.train(status=2, context__target_length="128k"), "keeps the model's window")
    assert_refused(run.train(status=2, context__rope="yarn"), "keeps the model's RoPE")
    for row, cause in (
        ({"input_ids": [3, 4, 5], "labels": [4, 5, -100]}, "not shifted"),
        ({"input_ids": [3, 4, 5]}, '"labels"'),
        ({"messages": [{"role": "user", "content": "Hi"}]}, "needs a chat template"),
    ):
        path = write_lines(tmp_path / "bad.jsonl", [row])
        assert_refused(run.train(status=2, data__files=path), f"{path}:1:", cause)


def test_training_from_scratch_needs_no_weights(run, tmp_path):
    blank = shutil.copytree(
        run.settings["model"], tmp_path / "blank", ignore=shutil.ignore_patterns("*.safetensors")
    )
    run = run.beside(
        "new",
        model=blank,
        train__from_scratch=True,
        context__method="short",
        context__rope="auto",
        context__target_length=8192,
    )
    start, reseeded = run.beside("start"), run.beside("reseeded", seed=1)
    for each in (start, reseeded):
        each.train(train__steps=1, train__learning_rate=0)
    weights = start.weights()
    matrices = [value for value in weights.values() if value.dim() == 2]
    values = torch.cat([matrix.flatten() for matrix in matrices])
    assert abs(values.mean()) < 1e-3
    assert values.std() == pytest.approx(0.1, rel=0.01)
    assert (values.abs() < 0.1).float().mean() == pytest.approx(0.683, abs=0.01)
    assert len({matrix[0, 0].item() for matrix in matrices}) == len(matrices)
    assert all((value == 1).all() for value in weights.values() if value.dim() == 1)
    assert not torch.equal(reseeded.weights()["lm_head.weight"], weights["lm_head.weight"])

    run.train()
    assert_follows(run, oracle.load(start.export("--dtype", "fp32")))
    resumed = run.beside("resumed")
    resumed.train(train__steps=2)
    resumed.train()
    if DEVICE == "cpu":
        assert_identical(resumed, run)


def test_inspect_shows_the_gap_and_the_bound(run, tmp_path):
    def inspect(**settings):
        return run_endprompt(
            "inspect", *run.arguments(**settings), "--svg", tmp_path / "chart.svg"
        ).stdout

    context = run.samples()[0]["loss_weights"].count(1) + 1
    shown = inspect()
    assert f"distances {context} to {65536 - 61} get none" in shown
    assert "at most 0.125 of" in shown
    labels = [node.text for node in ElementTree.parse(tmp_path / "chart.svg").iter()]
    assert f"gap: {context} to {65536 - 61}" in labels
    shown = inspect(
        context__method="pose",
        context__rope="yarn",
        context__target_length=100,
        context__factor=2,
        train__steps=99,
    )
    assert "no gap" in shown
    assert "at most 1 of" in shown
