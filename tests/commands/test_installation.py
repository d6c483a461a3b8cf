import subprocess
import tomllib
from pathlib import Path

import pytest

from support.runs import BINARY, ROOT, assert_identical, run_endprompt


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


def test_the_wheel_is_built_for_what_it_runs_with():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    linked = {
        each
        for each in project["build-system"]["requires"]
        if each.startswith(("torch", "pyarrow"))
    }
    assert len(linked) == 2
    assert linked <= set(project["project"]["dependencies"])
    assert run_endprompt("--version").stdout == f"endprompt {project['project']['version']}\n"


def test_an_outside_program_trains_with_the_installed_library(run, tmp_path):
    def cmake(*arguments):
        subprocess.run(["cmake", *arguments], check=True, stdout=subprocess.DEVNULL)

    prefix, build = tmp_path / "prefix", tmp_path / "build"
    cmake("--install", ROOT / "build", "--prefix", prefix)
    cmake(
        "-S",
        Path(__file__).with_name("outside"),
        "-B",
        build,
        "-GNinja",
        f"-DCMAKE_PREFIX_PATH={prefix}",
    )
    cmake("--build", build)
    run.train()
    outside = run.beside("outside")
    config = run.folder / "config.json"
    subprocess.run([build / "outside", config, f"output={outside.folder}"], check=True)
    assert_identical(outside, run)
    assert (outside.folder / "export/config.json").exists()

    model = f"--set=model={run.settings['model']}"
    installed = [
        prefix / "bin/endprompt",
        "train",
        "--config",
        "llama3_32k.json",
        model,
        "--dry-run",
    ]
    assert "-> 32768" in subprocess.check_output(installed, cwd=tmp_path, text=True)
