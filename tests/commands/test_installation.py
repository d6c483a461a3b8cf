import shutil
import subprocess
import tomllib
from pathlib import Path

from support.libraries import libraries_of
from support.runs import ROOT, assert_identical, run_endprompt


def test_doctor_checks_every_operator():
    report = run_endprompt("doctor").stdout
    assert "LibTorch 2." in report
    assert report.count(" ok\n") >= 16


def test_the_manual_lists_the_keys_as_they_are_declared():
    assert run_endprompt("keys").stdout in (ROOT / "docs/configuration.md").read_text()


def test_the_toolchain_that_is_asked_for_is_named(tmp_path):
    """A compiler whose library is older is stood in for by a header."""
    (tmp_path / "version").write_text("#define _GLIBCXX_RELEASE 12\n")
    command = ["cmake", "-S", ROOT, "-B", tmp_path, "-GNinja", f"-DCMAKE_CXX_FLAGS=-I{tmp_path}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert "endprompt needs GCC 16" in result.stderr


def test_set_up_on_an_old_system_says_how_to_take_the_conda_route(tmp_path):
    shutil.copytree(ROOT / "scripts", tmp_path / "scripts")
    (tmp_path / "bin").mkdir()
    for tool in ("bash", "cmp", "cut", "dirname", "head"):
        (tmp_path / "bin" / tool).symlink_to(shutil.which(tool))
    (tmp_path / "bin/g++").write_text("#!/bin/sh\necho 11.4.0\n")
    (tmp_path / "bin/g++").chmod(0o755)
    environment = {"PATH": str(tmp_path / "bin")}
    result = run_endprompt(program=tmp_path / "scripts/setup.sh", env=environment, status=2)
    assert "GCC 16 is not on PATH" in result.stderr
    assert "put micromamba, mamba or conda on PATH" in result.stderr.splitlines()[-1]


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
    for program in (
        prefix / "bin/endprompt",
        prefix / "libexec/endprompt-libtorch",
        build / "outside",
    ):
        assert libraries_of(program)["libstdc++.so.6"].is_relative_to(prefix)
    assert "-> 32768" in subprocess.check_output(installed, cwd=tmp_path, text=True)
