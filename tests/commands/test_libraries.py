"""The program loads what it was built against, and finds a driver that can run it."""

import json
import os
import re
import subprocess

import pytest
import torch

from support.libraries import libraries_of
from support.runs import BINARY, ROOT, assert_refused, run_endprompt

LIBEXEC = ROOT / "build/libexec/endprompt-libtorch"
needs_cuda = pytest.mark.skipif(
    "libc10_cuda.so" not in libraries_of(LIBEXEC), reason="this build has no CUDA"
)


def test_commands_that_need_no_libtorch_do_not_load_it(run, tiny_model, corpus):
    def loads_libtorch(*arguments):
        log = run_endprompt(*arguments, env=os.environ | {"LD_DEBUG": "files"}).stderr
        return "libtorch_cpu.so" in log

    assert not loads_libtorch("--help")
    assert not loads_libtorch("tokenize", tiny_model, "--input", corpus)
    assert not loads_libtorch(
        "train", *run.arguments(), "--dry-run", "--gpu-memory=80", "--set=device=auto"
    )
    assert loads_libtorch("inspect", *run.arguments())


@pytest.mark.parametrize(
    ("given", "spins"),
    [({}, 1000), ({"GOMP_SPINCOUNT": "7"}, 7), ({"OMP_WAIT_POLICY": "passive"}, 0)],
)
def test_threads_soon_give_up_their_core_unless_told_otherwise(given, spins, run):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name}
    environment |= given | {"OMP_DISPLAY_ENV": "verbose"}
    log = run_endprompt("inspect", *run.arguments(), env=environment).stderr
    assert re.findall(r"GOMP_SPINCOUNT = '(\d+)'", log)[-1] == str(spins)


def test_no_library_is_left_to_the_system():
    places = {path.parent for path in libraries_of(LIBEXEC).values()}
    carried = {place for place in places if "site-packages" not in place.parts}
    assert (
        ROOT / "build/lib/endprompt"
        in carried
        <= {ROOT / "build/lib/endprompt", ROOT / ".conda/lib"}
    )


def test_libraries_of_the_same_names_elsewhere_are_not_loaded(tmp_path):
    """As after `module load cuda`, or in a folder that holds someone's build."""
    for name in libraries_of(LIBEXEC):
        (tmp_path / name).write_text("not a library")
    environment = os.environ | {"LD_LIBRARY_PATH": str(tmp_path)}
    for program in (BINARY, LIBEXEC):
        assert run_endprompt("--version", env=environment, cwd=tmp_path, program=program).stdout


@pytest.mark.parametrize(
    "binary", ["bin/endprompt", "libexec/endprompt-libtorch", "lib/libendprompt.so"]
)
def test_a_run_path_never_names_the_working_directory(binary):
    sections = subprocess.check_output(["readelf", "-d", ROOT / "build" / binary], text=True)
    (path,) = re.findall(r"\(RPATH\).*\[(.*)\]", sections)
    assert all(folder.startswith(("/", "$ORIGIN/")) for folder in path.split(":"))


@needs_cuda
def test_there_is_machine_code_for_libtorchs_gpus_from_the_a100_on_and_no_ptx():
    commands = json.loads((ROOT / "build/compile_commands.json").read_text())
    (nvcc,) = (each["command"] for each in commands if each["file"].endswith(".cu"))
    theirs = {name for name in torch._C._cuda_getArchFlags().split() if int(name[3:]) >= 80}
    assert set(re.findall(r"code=\[(.*?)\]", nvcc)) == theirs


def build_driver(path, cuda_version):
    """As much of a driver as the runtime asks before it refuses one."""
    source = f'extern "C" int cuDriverGetVersion(int* v) {{ *v = {cuda_version}; return 0; }}'
    path.parent.mkdir(parents=True)
    command = ["g++", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1", "-xc++", "-", "-o", path]
    subprocess.run(command, input=source, text=True, check=True)


@needs_cuda
def test_an_old_driver_is_told_of_the_forward_compatibility_package(run, tmp_path):
    build_driver(tmp_path / "driver/libcuda.so.1", 12040)
    prefix = ["env", f"LD_LIBRARY_PATH={tmp_path}/driver"]
    assert_refused(run.train(device="cuda", prefix=prefix, status=2), "CUDA 12.4", "cuda-compat-13")


@needs_cuda
@pytest.mark.parametrize(("kernel_module", "used"), [("550.54.15", True), ("580.65.06", False)])
def test_that_package_is_used_under_an_old_driver_only(kernel_module, used, run, tmp_path):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode != 0:
        pytest.skip("needs mount namespaces")
    build_driver(tmp_path / "driver/libcuda.so.1", 12040)
    build_driver(tmp_path / "toolkit/compat/libcuda.so.595.45.04", 12099)  # To be told apart.
    (tmp_path / "toolkit/compat/libcuda.so.1").symlink_to("libcuda.so.595.45.04")
    (tmp_path / "module/nvidia").mkdir(parents=True)
    (tmp_path / "module/nvidia/version").write_text(kernel_module)
    script = f'mount --bind {tmp_path}/module /sys/module && exec "$@"'
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh", "env"]
    prefix += [f"LD_LIBRARY_PATH={tmp_path}/driver", f"CUDA_HOME={tmp_path}/toolkit"]
    result = run.train(device="cuda", prefix=prefix, status=2)
    assert_refused(result, "CUDA 12.9" if used else "CUDA 12.4")
