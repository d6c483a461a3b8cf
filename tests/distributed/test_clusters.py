"""Shared file systems, and what launchers do."""

import fcntl
import os
import re
import shlex
import signal
import sys
from datetime import timedelta

import pytest
from torch.distributed import TCPStore

from endprompt_tools.evaluation.run_folder import Manifest, open_run
from support.runs import ROOT, assert_identical, free_port, wait_until


def is_locked_across_nodes(path):
    """A POSIX lock conflicts with one on an open file description, and never with flock."""
    with path.open("a") as file:
        try:
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def test_locks_are_of_a_kind_that_gpfs_shares(run, tmp_path):
    job = run.start(train__steps=1e6)
    wait_until(run.steps_logged)
    assert is_locked_across_nodes(run.folder / ".lock")
    job.kill()
    job.communicate()
    assert not is_locked_across_nodes(run.folder / ".lock")
    with open_run(tmp_path / "ruler", Manifest("ruler", "model", {}, {}, [], {})):
        assert is_locked_across_nodes(tmp_path / "ruler/.lock")


def pair(port=None, **variables):
    job = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port or free_port())}
    return [os.environ | job | variables | {"RANK": rank} for rank in "01"]


def test_an_output_that_is_not_shared_is_refused_before_step_one(run, tmp_path):
    nodes = [tmp_path / name for name in "ab"]
    for node in nodes:
        node.mkdir()
    ranks = [
        run.start(prefix=["env", "-C", node], env=env, output="runs/x")
        for node, env in zip(nodes, pair(), strict=True)
    ]
    log = "".join(rank.communicate()[1] for rank in ranks)
    assert [rank.returncode for rank in ranks] == [2, 2]
    assert "rank 1 does not see" in log
    assert not any(any(node.iterdir()) for node in nodes)


def test_an_interactive_shell_of_several_tasks_waits_for_nobody(run):
    step = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "0", "SLURM_STEP_NODELIST": "localhost"}
    job = run.start(env=os.environ | step | {"SLURM_PTY_PORT": "1"}, train__timeout_seconds=5)
    assert "on 1 x" in job.communicate()[1] and job.returncode == 0


def test_ranks_meet_again_in_a_store_that_has_outlived_them(run):
    store = TCPStore("127.0.0.1", 0, is_master=True, timeout=timedelta(seconds=60))
    agent = {"TORCHELASTIC_USE_AGENT_STORE": "True", "TORCHELASTIC_RESTART_COUNT": "0"}
    for steps in (2, 4):
        ranks = [run.start(env=env, train__steps=steps) for env in pair(store.port, **agent)]
        log = "".join(rank.communicate()[1] for rank in ranks)
        assert [rank.returncode for rank in ranks] == [0, 0], log
    calm = run.beside("calm")
    calm.train("--nproc", 2)
    assert_identical(run, calm)


@pytest.mark.parametrize("stop", [signal.SIGUSR1, signal.SIGTERM])
def test_the_documented_torchrun_command_saves_on_a_stop(stop, run):
    manual = (ROOT / "docs/clusters.md").read_text().replace("\\\n", "")
    (options,) = re.findall(r"^torchrun .*?(--signals-to-handle.*--no-python)", manual, re.M)
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    launcher += ["--master-addr=127.0.0.1", f"--master-port={free_port()}", *shlex.split(options)]
    job = run.start(prefix=launcher, train__steps=1e6, checkpoint__every_steps=0)
    wait_until(run.steps_logged)
    job.send_signal(stop)
    job.communicate()
    assert run.checkpoints() == [f"step-{run.steps_logged():08}"]
