import os
import shutil
import subprocess
import sys

import pytest
from safetensors.torch import load_file

from endprompt_tools.random_models import save_random_model
from support.runs import PROSE, Run, assert_close, assert_identical, assert_same_updates, free_port


@pytest.fixture(scope="module", params=["llama", "tied qwen2"])
def alone(request, tmp_path_factory, corpus):
    """One rank's run, of a model whose buffers no rank count divides."""
    folder = tmp_path_factory.mktemp("alone")
    tied = {"model_type": "qwen2", "tie_word_embeddings": True} if "tied" in request.param else {}
    sizes = {"vocab_size": 389, "intermediate_size": 77, "initializer_range": 0.1}
    save_random_model(folder / "model", PROSE, "tiny", **sizes, **tied)
    run = Run(folder / "run", folder / "model", corpus, train__weight_decay=0.1)
    run.train()
    return run


def assert_equal_to_rounding(run, expected):
    assert run.metrics("step") == expected.metrics("step")
    assert_close(run.metrics("loss"), expected.metrics("loss"), 1e-6)
    assert_close(run.metrics("grad_norm"), expected.metrics("grad_norm"), 1e-5)
    start = load_file(run.settings["model"] / "model.safetensors")
    assert_same_updates(run.weights(), expected.weights(), start, 1e-3)


def finish(processes):
    for process in processes:
        _, log = process.communicate(timeout=120)
        assert process.returncode == 0, log


@pytest.mark.parametrize("ranks", [1, 2, 3])
@pytest.mark.parametrize("sharding", ["gradients", "parameters"])
@pytest.mark.parametrize("every", ["step", "micro_batch"])
def test_ranks_and_sharding_change_only_the_rounding(ranks, sharding, every, alone):
    run = alone.beside(f"{ranks}-{sharding}-{every}", train__micro_batch_size=1)
    run.train("--nproc", ranks, train__sharding=sharding, train__reduce_every=every)
    assert_equal_to_rounding(run, alone)


def test_more_ranks_than_samples(run):
    run.settings["train__batch_size"] = 1
    run.train()
    crowded = run.beside("crowded")
    crowded.train("--nproc", 3)
    assert_equal_to_rounding(crowded, run)


@pytest.mark.parametrize("state", ["fp32", "bf16"])
def test_overlap_and_parameter_sharding_change_nothing(state, run):
    run.settings |= {"train__precision": "bf16", "train__state": state}
    run.train("--nproc", 2, train__overlap=False, train__sharding="gradients")
    other = run.beside("other")
    other.train("--nproc", 2, train__overlap=True, train__sharding="parameters")
    assert_identical(other, run)


def test_a_run_resumes_on_other_rank_counts(alone):
    run = alone.beside("moving")
    for steps, ranks in ((1, 3), (2, 1), (4, 2)):
        run.train("--nproc", ranks, train__steps=steps)
    assert_equal_to_rounding(run, alone)


def test_under_torchrun(alone):
    run = alone.beside("torchrun")
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address = ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    run.train(prefix=[*launcher, *address, "--no-python"])
    assert_equal_to_rounding(run, alone)


def test_under_the_variables_that_srun_sets(alone):
    run = alone.beside("srun")
    step = os.environ | {
        "SLURM_STEP_NUM_TASKS": "2",
        "SLURM_STEP_NUM_NODES": "1",
        "SLURM_STEP_NODELIST": "localhost",
        "MASTER_PORT": str(free_port()),
        "OMP_NUM_THREADS": "1",
    }
    finish([run.start(env=step | {"SLURM_PROCID": r, "SLURM_LOCALID": r}) for r in "01"])
    assert_equal_to_rounding(run, alone)


@pytest.fixture
def two_hosts():
    """Two network namespaces, joined to each other and to nothing else."""
    names = [f"endprompt-{os.getpid()}-{index}" for index in (0, 1)]

    def ip(*words, check=True):
        return subprocess.run(["ip", *words], check=check, capture_output=True)

    if not shutil.which("ip") or ip("netns", "add", names[0], check=False).returncode:
        pytest.skip("network namespaces need root and iproute2")
    try:
        ip("netns", "add", names[1])
        peer = ["peer", "name", "wire", "netns", names[1]]
        ip("-n", names[0], "link", "add", "name", "wire", "type", "veth", *peer)
        for index, name in enumerate(names):
            ip("-n", name, "address", "add", f"192.0.2.{index + 1}/24", "dev", "wire")
            for device in ("lo", "wire"):
                ip("-n", name, "link", "set", device, "up")
        yield [["ip", "netns", "exec", name] for name in names]
    finally:
        for name in names:
            ip("netns", "delete", name, check=False)


def test_across_two_network_namespaces(alone, two_hosts):
    run = alone.beside("hosts")
    job = os.environ | {"WORLD_SIZE": "3", "MASTER_ADDR": "192.0.2.1", "MASTER_PORT": "29500"}
    job["OMP_NUM_THREADS"] = "1"
    finish([run.start(prefix=two_hosts[r % 2], env=job | {"RANK": str(r)}) for r in range(3)])
    assert_equal_to_rounding(run, alone)
