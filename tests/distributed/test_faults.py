import fcntl
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from support.runs import assert_refused, free_port, wait_until


def ranks_of(launcher):
    """Process ids, by rank."""
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    return [int(pid) for pid in children]


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] in ("", "Z")


@pytest.fixture
def endless(run):
    """Starts runs that would never end, and leaves none behind."""
    processes = []

    def start(*flags, **options):
        processes.append(run.start(*flags, train__steps=1_000_000, **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.communicate()


def test_a_dead_rank_ends_the_job_and_is_named(run, endless):
    launcher = endless("--nproc", 3)
    wait_until(run.steps_logged)
    ranks = ranks_of(launcher)
    os.kill(ranks[1], signal.SIGKILL)
    _, log = launcher.communicate(timeout=30)
    assert launcher.returncode == 1
    assert "error: rank 1 died" in log
    assert all(map(is_gone, ranks))


def test_ranks_die_with_their_launcher_and_listen_on_loopback_only(run, endless):
    launcher = endless("--nproc", 2)
    wait_until(run.steps_logged)
    ranks = ranks_of(launcher)
    sockets = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    ours = [line for line in sockets for pid in (launcher.pid, *ranks) if f"pid={pid}," in line]
    assert len(ours) >= 3
    assert all(line.split()[3].startswith("127.0.0.1:") for line in ours)
    launcher.kill()
    wait_until(lambda: all(map(is_gone, ranks)), seconds=30)


def test_a_frozen_rank_ends_the_job_after_the_time_limit(run, endless):
    launcher = endless("--nproc", 2, train__timeout_seconds=4, checkpoint__every_steps=0)
    wait_until(run.steps_logged)
    ranks = ranks_of(launcher)
    os.kill(ranks[1], signal.SIGSTOP)
    _, log = launcher.communicate(timeout=60)
    assert launcher.returncode == 1
    assert "rank 1 hangs: no progress for 4 s (train.timeout_seconds)" in log
    assert all(map(is_gone, ranks))


@pytest.mark.parametrize("victim", [0, 2])
def test_without_a_launcher_the_survivors_name_the_dead_rank(victim, run, endless):
    job = {"WORLD_SIZE": "3", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    job["OMP_NUM_THREADS"] = "1"
    ranks = [endless(env=os.environ | job | {"RANK": str(rank)}) for rank in range(3)]
    wait_until(run.steps_logged)
    ranks.pop(victim).kill()
    wait_until(lambda: all(survivor.poll() is not None for survivor in ranks), seconds=30)
    for survivor in ranks:
        assert survivor.returncode == 1
        assert f"rank {victim}" in survivor.stderr.read().splitlines()[-1]


def test_bad_input_is_reported_once(run, tmp_path):
    (tmp_path / "bad.jsonl").write_text("{\n")
    assert_refused(run.train("--nproc", 3, data__files=tmp_path / "bad.jsonl", status=2), ":1:")
    assert_refused(run.train("--nproc", 3, context__target_length=9, status=2), "target_length")
    assert not run.folder.exists()


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_signal_during_set_up_stops_the_job_at_once(ranks, run, endless, tmp_path):
    run.settings["data__cache_dir"] = tmp_path / "cache"
    run.samples()
    cache = next((tmp_path / "cache").iterdir())
    lock = cache.rename(cache.with_suffix(".lock"))
    with lock.open("w") as held:  # As if another job were tokenizing.
        fcntl.lockf(held, fcntl.LOCK_EX)
        job = endless("--nproc", ranks)
        waiting = re.compile(f"-> .*:{lock.stat().st_ino} ")
        wait_until(lambda: waiting.search(Path("/proc/locks").read_text()))
        job.terminate()
        assert job.wait(timeout=60) == 75
