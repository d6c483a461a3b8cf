import json
import random
import shutil
import subprocess
from collections import Counter

import pytest
import torch
from transformers import AutoTokenizer

from endprompt_tools.random_models import save_random_model
from support import oracle
from support.chats import save_chat_model, turns
from support.runs import (
    BINARY,
    ON_DEVICE,
    PROSE,
    assert_refused,
    edit_json,
    read_lines,
    run_endprompt,
    write_lines,
)


@pytest.fixture
def generate(tmp_path):
    def call(model, requests, *flags, status=0, **options):
        files = ["--input", write_lines(tmp_path / "in.jsonl", requests), "--output", "-"]
        device = ON_DEVICE[:2] if "--precision" in flags else ON_DEVICE
        result = run_endprompt("generate", model, *files, *device, *flags, status=status, **options)
        return result if status or options else read_lines(result.stdout)

    return call


def random_prompts(*lengths):
    draw = random.Random(0)
    return [[draw.randrange(2, 512) for _ in range(length)] for length in lengths]


@pytest.mark.parametrize("family", [{}, {"model_type": "qwen2"}, {"model_type": "qwen3"}])
@pytest.mark.any_device
def test_greedy_tokens_equal_transformers_batched_or_alone(family, generate, tmp_path):
    model = save_random_model(tmp_path / "m", PROSE, "tiny", initializer_range=0.2, **family)
    # Around one and two prefill chunks, and more sequences than the thin product takes.
    prompts = random_prompts(1, 2, 127, 1024, 1025, 2500, *range(5, 15))
    requests = [{"input_ids": p, "max_new_tokens": 3 + 5 * i % 17} for i, p in enumerate(prompts)]
    expected = [oracle.greedy(model, row["input_ids"], row["max_new_tokens"]) for row in requests]
    for size in (1, 3, 16):
        rows = generate(tmp_path / "m", requests, "--batch-size", size)
        assert [row["token_ids"] for row in rows] == expected


@pytest.mark.any_device
def test_sequences_that_come_and_go_do_not_touch_each_others_caches(tiny_model, generate):
    draws = random.Random(0)
    requests = []
    for longest in [8] * 8 + [90] * 12 + [20] * 8:  # So that the caches' memory has to grow.
        count = draws.randrange(1, 12)
        ids = draws.choices(range(5, 200), k=draws.randrange(1, longest))
        requests.append({"input_ids": ids, "max_new_tokens": count, "min_new_tokens": count})
    alone = generate(tiny_model, requests, "--batch-size=1")
    assert generate(tiny_model, requests, "--batch-size=4") == alone


def test_real_smollm2(smollm2, generate):
    model, tokenizer = oracle.load(smollm2), AutoTokenizer.from_pretrained(smollm2)
    prompts = ["The capital of France is", "def fibonacci(n):<|endoftext|>你好", PROSE[:5500]]
    assert len(tokenizer.encode(prompts[-1])) > 1024
    rows = generate(smollm2, [{"prompt": prompt} for prompt in prompts], "--max-new-tokens", 16)
    for prompt, row in zip(prompts, rows, strict=True):
        assert row["token_ids"] == oracle.greedy(model, tokenizer.encode(prompt), 16)
        assert row["text"] == tokenizer.decode(row["token_ids"], skip_special_tokens=True)


@pytest.mark.any_device
def test_a_run_folder_generates_as_its_export_and_a_prompt_gets_one_bos(run, generate):
    run.train()
    export = run.export("--dtype", "fp32")
    ids = AutoTokenizer.from_pretrained(export).encode("some text")
    requests = [{"prompt": "some text"}, {"prompt": "<s>some text"}, {"input_ids": ids}]
    rows = generate(run.folder, requests, "--max-new-tokens", 9)
    assert [row["token_ids"] for row in rows] == [oracle.greedy(oracle.load(export), ids, 9)] * 3


def test_every_way_to_stop(tiny_model, generate, tmp_path):
    folder = shutil.copytree(tiny_model, tmp_path / "model")
    request = {"prompt": "The stop", "max_new_tokens": 12}
    (free,) = generate(folder, [request])
    tokens = free["token_ids"]
    assert (len(tokens), free["finish_reason"]) == (12, "length")
    word = next(free["text"][i : i + 2] for i in range(4, 30) if free["text"][i : i + 2].isascii())
    by_id, by_text, nothing = generate(
        folder,
        [
            request | extra
            for extra in ({"stop_token_ids": [tokens[5]]}, {"stop": [word]}, {"max_new_tokens": 0})
        ],
    )
    assert by_id["token_ids"] == tokens[: tokens.index(tokens[5]) + 1]
    assert (by_text["text"], by_text["finish_reason"]) == (free["text"].split(word)[0], "stop")
    assert nothing["token_ids"] == []

    edit_json(folder / "generation_config.json", eos_token_id=[1, tokens[2]])
    early, held = generate(folder, [request, request | {"min_new_tokens": 6}])
    assert early["token_ids"] == tokens[: tokens.index(tokens[2]) + 1]
    ids = AutoTokenizer.from_pretrained(folder).encode("The stop")
    assert held["token_ids"] == oracle.greedy(oracle.load(folder), ids, 12, min_new_tokens=6)


@pytest.mark.any_device
def test_bf16_picks_a_token_that_fp32_all_but_prefers(tiny_model, generate):
    prompt = random_prompts(1100)[0]
    (row,) = generate(
        tiny_model, [{"input_ids": prompt}], "--precision", "bf16", "--max-new-tokens", 8
    )
    ids = torch.tensor([prompt + row["token_ids"]])
    logits = oracle.load(tiny_model)(ids).logits[0, len(prompt) - 1 : -1]
    chosen = logits.gather(1, ids[0, len(prompt) :, None])[:, 0]
    assert (logits.amax(1) - chosen).max() < 2**-5 * logits.abs().max()


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"input_ids": [5] * 8192, "max_new_tokens": 1}, "window of 8192"),
        ({"input_ids": [512]}, "out of range"),
        ({"input_ids": []}, "empty"),
        ({"text": "x"}, "does not act on"),
        ({"max_new_tokens": 1}, '"prompt"'),
        ({"prompt": "x", "repetition_penalty": 1.1}, "repetition_penalty"),
        ({"prompt": "x", "max_tokens": 5}, "max_new_tokens"),
        ({"prompt": "x", "temperature": "hot"}, "temperature"),
        ({"prompt": "x", "top_p": 0}, "top_p"),
        ({"messages": turns("x")}, "no chat template"),
        ({"prompt": "x", "max_new_tokens": -1}, "max_new_tokens"),
        ({"prompt": "x", "stop": [""]}, "stop"),
    ],
)
def test_a_bad_request_is_refused_before_any_output_is_touched(row, cause, tiny_model, tmp_path):
    requests = write_lines(tmp_path / "in.jsonl", [{"prompt": "fine"}, row])
    (tmp_path / "out").write_text("old")
    files = ["--input", requests, "--output", tmp_path / "out"]
    assert_refused(run_endprompt("generate", tiny_model, *files, status=2), "in.jsonl:2:", cause)
    assert (tmp_path / "out").read_text() == "old"


def test_pipes_and_files_as_windows_saves_them(tiny_model, generate):
    requests = [{"prompt": "one"}, {"prompt": "two"}]
    text = "\ufeff" + "\r\n\r\n".join(map(json.dumps, requests))
    pipes = ["--input", "-", "--output", "-", "--device", "cpu"]
    piped = run_endprompt("generate", tiny_model, *pipes, input=text)
    assert read_lines(piped.stdout) == generate(tiny_model, requests)


def test_memory_is_linear_in_the_length_up_to_64k(generate, tmp_path):
    shape = {"num_attention_heads": 1, "num_key_value_heads": 1, "head_dim": 32}
    save_random_model(tmp_path / "m", PROSE, "tiny", max_position_embeddings=65536, **shape)

    def peak(length):
        request = {"input_ids": random_prompts(length - 2)[0], "max_new_tokens": 2}
        result = generate(tmp_path / "m", [request], prefix=["/usr/bin/time", "-f", "%M"])
        return int(result.stderr.split()[-1]) * 1024

    cache_per_token = 2 * 2 * 32 * 4
    assert peak(65536) - peak(4096) < 2 * cache_per_token * 65536


@pytest.mark.parametrize("source", ["-", "/dev/stdin"])
def test_a_pipe_is_answered_as_its_lines_come(source, tiny_model):
    command = [BINARY, "generate", tiny_model, "--input", source, "--max-new-tokens", "20"]
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(["timeout", "60", *command], text=True, **pipes) as job:
        for number in range(2):
            rest = '{"prompt": "half a line",' if number == 0 else ""
            start = '{"prompt": "x",' if number == 0 else ""
            job.stdin.write(f'{start} "id": {number}}}\n{rest}')
            job.stdin.flush()
            assert json.loads(job.stdout.readline())["id"] == number
        out, log = job.communicate(
            '{"prompt": "y"}\n{"prompt": "z"}\n{"prompt": 7}\n{"prompt": "a"}\n'
        )
    assert (job.returncode, len(read_lines(out))) == (2, 2)
    assert ":5:" in log.splitlines()[-1]


@pytest.mark.any_device
def test_samples_follow_the_temperature_and_top_p_and_the_seed(tiny_model, generate):
    rows = generate(
        tiny_model,
        [{"input_ids": [5, 6]}] * 1500,
        "--max-new-tokens=1",
        "--temperature=0.2",
        "--top-p=0.7",
    )
    counts = Counter(row["token_ids"][0] for row in rows)
    logits = oracle.load(tiny_model)(torch.tensor([[5, 6]])).logits[0, -1]
    chances, tokens = (logits / 0.2).softmax(0).sort(descending=True)
    kept = chances.cumsum(0) - chances < 0.7
    assert len(counts) > 2 and {*counts} == {*tokens[kept].tolist()}
    shares = [counts[token] / 1500 for token in tokens[kept].tolist()]
    assert shares == pytest.approx((chances[kept] / chances[kept].sum()).tolist(), abs=0.04)

    requests = [
        {"prompt": "a", "temperature": 1, "seed": seed, "max_new_tokens": 9} for seed in (1, 2, 1)
    ]
    first, second, again = generate(tiny_model, requests)
    assert second != first == again == generate(tiny_model, requests[:1], "--batch-size=1")[0]


def test_the_smallest_top_p_is_greedy_in_a_real_vocabulary(smollm2, generate):
    request = {"prompt": "Once upon a time", "max_new_tokens": 8}
    greedy, narrow, wide = generate(
        smollm2, [request, *(request | {"temperature": 5, "top_p": p} for p in (1e-9, 0.9))]
    )
    assert greedy["token_ids"] == narrow["token_ids"] != wide["token_ids"]


def test_one_prompt_by_hand(generate, tmp_path):
    tokenizer = save_chat_model(tmp_path / "m")
    ids = tokenizer.apply_chat_template(turns("Why?"), add_generation_prompt=True)["input_ids"]
    rows = generate(
        tmp_path / "m", [{"input_ids": ids}, {"messages": turns("Why?")}, {"prompt": "Why?"}]
    )
    assert rows[0] == rows[1] != rows[2]

    def ask(*flags, **options):
        command = [BINARY, "generate", tmp_path / "m", *ON_DEVICE, "--max-new-tokens=128", *flags]
        return subprocess.run(command, capture_output=True, check=True, **options).stdout.decode()

    assert ask("--prompt=Why?") == rows[2]["text"] + "\n"
    assert ask("--prompt=-", "--chat", input=b"Why?") == rows[0]["text"] + "\n"
