"""The GPU path, on the stand-in device of support/null_gpu/. No number that it gives is real."""

import json
import os
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pytest
import torch

from endprompt_tools.random_models import save_random_model
from support.large_models import save_shared_model
from support.runs import (
    BINARY,
    PROSE,
    assert_refused,
    free_port,
    planned_bytes,
    read_lines,
    run_endprompt,
    wait_until,
    write_lines,
)

PROGRAM = BINARY.with_name("endprompt_null_gpu")
pytestmark = pytest.mark.skipif(not PROGRAM.exists(), reason="this build has no CUDA")
DISTILL = {"context__method": "interleaved", "train__objective": "distill"}


class Node:
    def __init__(self, log, monkeypatch):
        self.log, self.set = log, monkeypatch.setenv
        log.mkdir()
        self.set("NULL_GPU_LOG", str(log))
        for name in ("PYTORCH_ALLOC_CONF", "PYTORCH_CUDA_ALLOC_CONF", "CUDA_VISIBLE_DEVICES"):
            monkeypatch.delenv(name, raising=False)

    def install(self, gpus, capability):
        self.set("NULL_GPU_COUNT", str(gpus))
        self.set("NULL_GPU_SM", str(capability))

    def events(self, rank=0):
        """Pairs of a kind and a detail, since the last call."""
        path = self.log / str(rank)
        lines = path.read_text().splitlines()
        path.unlink()
        return [line.partition(" ")[::2] for line in lines]


def details(events, wanted):
    return [detail for kind, detail in events if kind == wanted]


def steps_of(events):
    """The events of each step, from the first launch of one optimizer update to the next's."""
    starts, launches_since = [], 0
    for index, (kind, detail) in enumerate(events):
        if kind == "launch" and "AdamW" in detail:
            if launches_since > 0:
                starts.append(index)
            launches_since = 0
        elif kind == "launch" and ("cublas" in detail or "cudnn" in detail):
            launches_since += 1
    return [events[start:end] for start, end in pairwise(starts)]


@pytest.fixture
def node(tmp_path, monkeypatch):
    return Node(tmp_path / "events", monkeypatch)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("gpu_model")
    save_random_model(folder, PROSE, "small", "qwen3", head_dim=64, num_hidden_layers=2)
    return folder


@pytest.fixture
def run(run, model, node):
    run.program = PROGRAM
    run.settings |= {"model": model, "device": "auto", "train__precision": "auto"}
    run.settings |= {"data__sequence_length": 128, "context__target_length": "16k"}
    return run


@pytest.mark.parametrize(
    ("capability", "gpus", "settings"),
    [
        (80, 1, {}),
        (90, 1, {"eval__enabled": "auto", "eval__depths": 1, "eval__samples": 1}),
        (90, 1, {"train__precision": "fp32", "data__held_out": 0.1}),
        (90, 1, {"train__precision": "fp8", "train__state": "bf16", "train__recompute": 1}),
        (80, 2, {"train__sharding": "parameters", "train__micro_batch_size": 1}),
        (90, 2, {"train__precision": "fp8", "train__reduce_every": "step"}),
        (80, 1, {"lora__rank": 8, "context__attention_groups": 4}),
        (90, 3, {"lora__rank": 8, "eval__enabled": "auto", "eval__depths": 1, "eval__samples": 1}),
        (80, 3, {"context__method": "sft"}),
        (90, 1, {"context__method": "sft"}),
        (90, 1, {"train__offload": True, "train__precision": "fp8", "train__micro_batch_size": 1}),
        (80, 1, DISTILL | {"context__rope": "calibrated"}),
        (80, 3, DISTILL | {"train__parameters": "attention", "train__sharding": "parameters"}),
    ],
)
def test_train_resume_and_export(capability, gpus, settings, run, node, tmp_path):
    node.install(gpus, capability)
    run.settings |= settings
    packed = settings.get("context__method") == "sft"
    if packed:
        rows = [{"prompt": PROSE[i : 2 * i], "completion": PROSE[-i:]} for i in range(5, 90)]
        run.settings["data__files"] = write_lines(tmp_path / "examples.jsonl", rows)
        run.settings["context__target_length"] = "8k"
    assert f"on {gpus} x null GPU (sm_{capability}" in run.train(train__steps=2).stderr
    assert "resuming after step 2" in run.train().stderr
    assert run.metrics("step") == [1, 2, 3, 4]
    assert list(run.export().glob("model*.safetensors"))
    if "eval__enabled" in settings:
        assert (run.folder / "eval/step-00000004.json").exists()

    events = [node.events(rank) for rank in range(gpus)]
    collectives = [details(each, "collective") for each in events]
    assert all(each == collectives[0] for each in collectives)
    kinds = {each.split()[0] for each in collectives[0]}
    assert kinds == ({"all_gather", "reduce_scatter", "all_reduce"} if gpus > 1 else set())

    kernels = " ".join(details(steps_of(events[0])[-1], "launch"))
    if settings.get("train__precision") == "fp32":
        expected = "fmha_cutlass"
    elif capability == 80 or packed:
        expected = "flash_bwd"
    else:
        expected = "cudnn"
    assert [name for name in ("fmha_cutlass", "flash_bwd", "cudnn") if name in kernels] == [
        expected
    ]
    assert ("KlDivergence" in kernels) == ("train__objective" in settings)
    assert bool(details(events[0], "register")) or "train__offload" not in settings
    for name in ("Quantize", "SwigluBackwardToFp8"):
        assert (name in kernels) == (settings.get("train__precision") == "fp8")


@pytest.mark.parametrize(("capability", "precision"), [(80, "bf16"), (90, "bf16"), (90, "fp32")])
def test_generate_and_eval(capability, precision, model, corpus, node):
    node.install(1, capability)
    rows = [{"input_ids": [5] * n, "max_new_tokens": 3} for n in (1, 70, 5000)]
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    common = [model, "--precision", precision]
    pipes = ["--input", "-", "--output", "-"]
    answers = run_endprompt("generate", *common, *pipes, input=lines, program=PROGRAM).stdout
    assert [len(answer["token_ids"]) for answer in read_lines(answers)] == [3, 3, 3]
    attention = "flash_fwd" if precision == "bf16" else "fmha_cutlass"
    assert any(attention in name for name in details(node.events(), "launch"))

    exam = ["--data", corpus, "--lengths", "256,5000", "--depths", 2, "--samples", 1, "--json"]
    report = json.loads(run_endprompt("eval", *common, *exam, program=PROGRAM).stdout)
    assert [row["length"] for row in report["retrieval"]] == [256, 5000]


def events_of_generate(model, rows, node, *flags):
    lines = "".join(json.dumps(row) + "\n" for row in rows)
    (node.log / "requests").write_text(lines)
    run_endprompt("generate", model, "--input", node.log / "requests", *flags, program=PROGRAM)
    return node.events()


def test_a_token_takes_as_many_launches_for_eight_sequences_as_for_two(model, node):
    def launches_for_a_token(sequences):
        rows = [{"input_ids": [5] * (9 + i)} for i in range(sequences)]
        short, long = (
            events_of_generate(model, [row | {"max_new_tokens": n} for row in rows], node)
            for n in (2, 3)
        )
        return len(details(long, "launch")) - len(details(short, "launch"))

    assert launches_for_a_token(8) == launches_for_a_token(2) > 0


@pytest.mark.parametrize(("capability", "calls"), [(90, 5), (80, 0)])
def test_whole_chunks_of_a_prompt_go_to_cudnn_where_it_is_preferred(capability, calls, model, node):
    node.install(1, capability)
    short, long = (
        sum("cudnn" in name for name in details(events, "launch"))
        for length in (100, 3 * 4096 + 100)
        for events in [
            events_of_generate(
                model, [{"input_ids": [5] * length, "max_new_tokens": 1}], node, "--window=16k"
            )
        ]
    )
    assert long - short == 2 * calls  # In each of two blocks.


def test_extend(model, corpus, node, tmp_path):
    node.install(1, 90)
    for name, data in (("given", ["--data", corpus]), ("written", [])):
        flags = ["--target", "2x", "--samples", 1, "--rope", "banded", "--out", tmp_path / name]
        assert "Drift" in run_endprompt("extend", model, *flags, *data, program=PROGRAM).stdout


def test_what_the_gpus_cannot_do_is_refused(run, node):
    node.install(1, 80)
    assert_refused(run.train(train__precision="fp8", status=2), "compute capability 8.9")
    assert_refused(run.train("--nproc", 2, status=2), "more ranks on this node than its 1 GPUs")
    node.install(1, 75)
    assert_refused(run.train(status=2), "older than compute capability 8.0")


def test_the_shipped_program_does_not_train_on_a_gpu_that_fails_its_check(run):
    run.program = BINARY
    device = BINARY.parents[1] / "tests/support/null_gpu"
    prefix = ["env", f"LD_PRELOAD={device}/libcuda.so.1", f"LD_LIBRARY_PATH={device}"]
    assert "differs from its reference" in run.train(prefix=prefix, status=1).stderr
    assert not run.folder.exists()


def test_the_watchdog_names_a_dead_rank_before_nccl_aborts(run, node, tmp_path):
    node.install(2, 90)
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    job["TORCH_NCCL_ASYNC_ERROR_HANDLING"] = "1"  # As under torchrun.
    job["NULL_GPU_BROKEN_LINK"] = str(tmp_path / "broken")
    run.settings |= {"train__steps": 1_000_000, "checkpoint__every_steps": 0}
    survivor, victim = (run.start(env=os.environ | job | {"RANK": rank}) for rank in "01")
    try:
        wait_until(run.steps_logged)
        victim.kill()
        (tmp_path / "broken").touch()
        log = survivor.communicate(timeout=60)[1]
    finally:
        for process in (survivor, victim):
            process.kill()
            process.communicate()
    assert survivor.returncode == 1
    assert "rank 1 is dead" in log.splitlines()[-1]


def test_a_toolkit_module_replaces_no_cuda_library(run, node, tmp_path):
    """cuDNN and NVRTC load their parts by name, from LD_LIBRARY_PATH if they are not loaded yet."""
    (tmp_path / "toolkit").mkdir()
    for library in Path(torch.__file__).parents[1].glob("nvidia/*/lib/*.so.*"):
        (tmp_path / "toolkit" / library.name).write_text("not a library")
    environment = {"LD_LIBRARY_PATH": str(tmp_path / "toolkit")}
    process = run.start(train__steps=1_000_000, env=os.environ | environment)
    try:
        wait_until(lambda: run.steps_logged() or process.poll() is not None)
        loaded = Path(f"/proc/{process.pid}/maps").read_text().split()
    finally:
        process.kill()
        process.communicate()
    for part in (
        "cublasLt",
        "nccl",
        "cudnn_graph",
        "cudnn_heuristic",
        "cudnn_engines_precompiled",
        "nvrtc-builtins",
    ):
        (path,) = {word for word in loaded if f"/lib{part}." in word}
        assert "site-packages" in path


@pytest.fixture(scope="module")
def eight_billion(tmp_path_factory):
    folder = tmp_path_factory.mktemp("eight_billion")
    save_shared_model(folder, "llama3-8b", zeros=True)
    return folder


@pytest.mark.parametrize(
    ("gpus", "precision", "environment"),
    [(1, "bf16", {"PYTORCH_ALLOC_CONF": "max_split_size_mb:512"}), (1, "fp8", {}), (3, "bf16", {})],
)
def test_a_steady_step_of_8b_keeps_to_its_plan(
    gpus, precision, environment, run, node, eight_billion
):
    node.install(gpus, 90)
    run.settings |= {"model": eight_billion, "train__precision": precision}
    run.settings |= {"data__sequence_length": 8192, "context__target_length": "64k"}
    run.settings["train__batch_size"] = 2 * gpus
    plan = planned_bytes(run.train("--dry-run").stdout)
    run.peek(6, env=os.environ | environment)

    for rank in range(gpus):
        events = node.events(rank)
        reserved = max(map(int, details(events, "allocate")))
        step = Counter(kind for kind, _ in steps_of(events)[-1])
        print(f"rank {rank}: {reserved / 2**30:.2f} of {plan / 2**30:.2f} GiB; {dict(step)}")
        assert not details(events, "out_of_memory")
        assert 0.9 * plan < reserved <= plan
        # The loss, the gradient's norm and the ranks' flags are read, all after the update.
        assert (step["wait"], step["pageable_copy"]) == (3, 1)
        assert step["allocate"] == step["free"] == step["pin"] == 0


def test_loading_never_waits_for_the_device(eight_billion, model, node):
    small, large = (
        Counter(kind for kind, _ in events_of_generate(each, [], node))
        for each in (model, eight_billion)
    )
    assert (large["wait"], large["pageable_copy"]) == (small["wait"], small["pageable_copy"])


@pytest.fixture
def on_gpu(run, model, node):
    node.install(1, 90)
    run.program = PROGRAM
    run.settings |= {
        "model": model,
        "device": "cuda",
        "train__precision": "bf16",
        "train__steps": 1,
    }
    return run


def test_flash_takes_over_from_a_faulty_cudnn(on_gpu, node):
    assert "attention is cuDNN's" in on_gpu.train().stderr
    node.set("NULL_GPU_FAULTY", "attention at full size")
    assert "differs" in on_gpu.beside("both").train(status=1).stderr
    node.set("NULL_GPU_FAULTY_CUDNN", "1")
    log = on_gpu.beside("flash").train().stderr
    assert "cuDNN's attention is not used" in log and "attention is flash" in log


@pytest.mark.parametrize("second", ["0", "1"])
def test_ranks_that_each_see_one_gpu(second, on_gpu, node):
    job = os.environ | {
        "WORLD_SIZE": "2",
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
    }
    job["SLURM_GPUS_PER_TASK"] = "1"
    shown = [
        job | {"RANK": str(rank), "CUDA_VISIBLE_DEVICES": gpu}
        for rank, gpu in enumerate("0" + second)
    ]
    ranks = [on_gpu.start(env=each) for each in shown]
    log = "".join(rank.communicate()[1] for rank in ranks)
    assert [rank.returncode for rank in ranks] == [2 if second == "0" else 0] * 2, log
    assert ("ranks 0 and 1 are both on GPU-0000" if second == "0" else "--gpus-per-node") in log
    if second == "1":
        assert "without P2P" in details(node.events(), "nccl")
