"""The memory plan against the real peak for 8B. The log also shows its speed."""

import pytest
import torch

from support.large_models import save_shared_model
from support.runs import DEVICE, planned_bytes


@pytest.mark.any_device
@pytest.mark.parametrize("precision", ["auto", "fp8"])
def test_the_plan_holds(precision, run, tmp_path):
    """On the CPU, a smaller shape rehearses the same steps."""
    if precision == "fp8" and (DEVICE == "cpu" or torch.cuda.get_device_capability() < (8, 9)):
        pytest.skip("needs a GPU with fp8")
    shape, length, batch = ("llama3-8b", 8192, 16) if DEVICE == "cuda" else ("wide", 512, 2)
    save_shared_model(tmp_path / "model", shape)
    run = run.beside("big", model=tmp_path / "model", data__sequence_length=length)
    run.settings |= {"train__precision": precision, "train__batch_size": batch}
    plan = run.train("--dry-run", "--nproc", 1).stdout
    print(plan, run.peek(3, "--nproc", 1))
    measured = run.metrics("peak_memory_bytes")[2]
    assert planned_bytes(plan) == pytest.approx(measured, rel=0.1)
