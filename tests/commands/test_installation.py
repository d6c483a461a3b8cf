import subprocess

import pytest

from support.runs import BINARY, ROOT, run_endprompt


def test_doctor_checks_every_operator():
    report = run_endprompt("doctor").stdout
    assert "LibTorch 2." in report
    assert report.count(" ok\n") >= 16


def test_the_manual_lists_the_keys_as_they_are_declared():
    assert run_endprompt("keys").stdout in (ROOT / "docs/configuration.md").read_text()


def test_every_cuda_library_comes_from_the_wheel():
    linked = subprocess.check_output(["ldd", BINARY], text=True).splitlines()
    if not any("libtorch_cuda" in line for line in linked):
        pytest.skip("this build has no CUDA")
    for library in ("libcudart", "libcublas", "libcudnn", "libnccl", "libnvrtc-builtins"):
        found = [line for line in linked if line.strip().startswith(library + ".")]
        assert found
        assert all("site-packages" in line for line in found)
