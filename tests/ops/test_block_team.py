"""The kernels in CUDA's block shapes, on real threads under the sanitizers."""

import os
import subprocess

import pytest

from support.runs import BINARY

# LibTorch keeps some memory for good.
OPTIONS = {"TSAN_OPTIONS": "halt_on_error=1", "ASAN_OPTIONS": "detect_leaks=0"}


def run_under(sanitizer, *arguments):
    # Without address randomization, which some kernels spread wider than a sanitizer allows.
    command = ["setarch", "-R", BINARY.with_name(f"block_team_{sanitizer}"), *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | OPTIONS)


@pytest.mark.parametrize("sanitizer", ["thread", "address"])
def test_every_kernel_is_clean(sanitizer):
    result = run_under(sanitizer)
    assert result.returncode == 0, result.stderr
    # All but the fp32 forms of the three that only fp8 uses, which works in bf16.
    assert result.stdout == "24 of 27 kernels ran\n"


@pytest.mark.parametrize("barrier", ["0", "1"])
def test_a_missing_barrier_is_a_race(barrier):
    assert "ThreadSanitizer: data race" in run_under("thread", barrier).stderr
