"""One rule picks NVRTC and its headers, for the command, the library and Python."""

import re
import sys
from dataclasses import replace

import pytest
from harness import BUILD, PICK, ROOT
from installs import install, install_headers, install_package, install_toolkit

# -S keeps out the NVRTC of this Python's own packages.
PYTHON = (sys.executable, "-S")
BUILD_PICK = ("build", PICK, "--shape", "rows=4")
RESOLVE = f"import kernwright._runtime as runtime; runtime.resolve({str(PICK)!r}, 'rows=4', 0)"
CALLERS = {
    "command": (BUILD / "bin/autotune", *BUILD_PICK),
    "library": (*PYTHON, ROOT / "tests/resolver.py", BUILD / "lib/libkernwright.so", PICK, "rows=4"),
    "python": (*PYTHON, "-c", RESOLVE),
    "packaged command": (*PYTHON, "-c", "from kernwright._command import main; main()", *BUILD_PICK),
}
PYTHON_CALLERS = ["python", "packaged command"]


@pytest.fixture
def run(stand_in):
    """All that a caller prints, with no NVRTC on the loader's path but in `folders`."""
    machine = replace(stand_in, build=BUILD)

    def run(caller, *words, sites=(), folders=(), **env):
        env["PYTHONPATH"] = ":".join(map(str, [BUILD / "python", *sites]))
        env["LD_LIBRARY_PATH"] = ":".join(map(str, [BUILD / "stand_in", *folders]))
        unset = dict.fromkeys(["KERNWRIGHT_NVRTC", "KERNWRIGHT_NVRTC_PATH", "CUDA_HOME"])
        done = machine.execute(*CALLERS[caller], *words, code=None, **unset | env)
        return done.stdout + done.stderr

    return run


def arch_in(output):
    return re.search(r"--gpu-architecture=(\w+)", output)[1]


@pytest.mark.parametrize("caller", PYTHON_CALLERS)
def test_a_package_comes_before_a_toolkit_unless_it_is_too_old(run, tmp_path, caller):
    toolkit = install_toolkit(tmp_path / "toolkit", (13, 0))
    for version, picked in [((12, 4), "12.4"), ((12, 1), "13.0")]:
        site = install_package(tmp_path / "site", version)
        assert f"double {picked}:" in run(caller, sites=[site], folders=[toolkit / "lib64"])


@pytest.mark.parametrize("caller", CALLERS)
@pytest.mark.parametrize(("driver", "picked"), [(12040, "12.8"), (13000, "13.0")])
def test_it_is_of_no_newer_major_version_than_the_driver(run, tmp_path, caller, driver, picked):
    for version in (13, 0), (12, 8):
        install_package(tmp_path, version)
    folders = [] if caller in PYTHON_CALLERS else sorted(tmp_path.glob("nvidia/*/lib"))
    assert f"double {picked}:" in run(caller, sites=[tmp_path], folders=folders, STAND_IN_DRIVER=driver)


def test_an_old_copy_hides_no_later_one_of_its_name(run, tmp_path):
    folders = [install(tmp_path / str(minor), (12, minor)).parent for minor in (1, 8)]
    assert "double 12.8:" in run("command", folders=folders, STAND_IN_DRIVER=12080)


@pytest.mark.parametrize("caller", CALLERS)
def test_a_named_one_that_will_not_do_is_refused_with_the_reason(run, tmp_path, caller):
    old, new = install(tmp_path, (12, 1)), install(tmp_path, (13, 0))
    assert f"NVRTC 12.1 ({old}) is older than 12.4" in run(caller, KERNWRIGHT_NVRTC=old)
    too_new = run(caller, KERNWRIGHT_NVRTC=new, STAND_IN_DRIVER=12080)
    assert f"NVRTC 13.0 ({new}) is newer than the driver, which is for CUDA 12.8" in too_new
    assert "does not compile for sm_70" in run(caller, KERNWRIGHT_NVRTC=new, STAND_IN_SM=70)


def test_a_build_for_another_machine_may_use_one_that_is_too_new_for_this_one(run, tmp_path):
    new = install(tmp_path, (13, 0))
    assert "double 13.0:" in run("command", "--arch", "sm_90a", KERNWRIGHT_NVRTC=new, STAND_IN_DRIVER=12080)


def test_one_that_does_not_know_the_gpu_is_passed_over(run, tmp_path):
    options = {"sites": [install_package(tmp_path / "site", (12, 4))], "folders": [install(tmp_path, (13, 0)).parent]}
    assert "double 13.0:" in run("python", STAND_IN_SM=100, **options)
    assert "double 13.0:" in run("packaged command", "--arch", "sm_120", **options)
    assert "double 12.4:" in run("packaged command", "--arch", "sm_80", **options)


@pytest.mark.parametrize("caller", ["command", "library"])
def test_the_target_is_the_newest_that_nvrtc_knows_and_the_gpu_runs(run, tmp_path, caller):
    library = install(tmp_path, (12, 8))
    expected = {86: "sm_86", 88: "sm_86", 90: "sm_90a", 100: "sm_100a", 103: "sm_100", 120: "sm_120a", 121: "sm_120"}
    assert {sm: arch_in(run(caller, KERNWRIGHT_NVRTC=library, STAND_IN_SM=sm)) for sm in expected} == expected
    assert "does not compile for sm_110" in run(caller, KERNWRIGHT_NVRTC=library, STAND_IN_SM=110)


def test_an_architecture_that_the_user_names_is_never_replaced(run, tmp_path):
    options = {"KERNWRIGHT_NVRTC": install(tmp_path, (12, 8)), "STAND_IN_SM": 100}
    assert arch_in(run("command", "--arch", "sm_100", **options)) == "sm_100"
    assert "does not compile for sm_121" in run("command", "--arch", "sm_121", **options)


def test_the_headers_are_those_nearest_to_nvrtcs_version(run, tmp_path):
    site = install_package(tmp_path / "site", (12, 4))
    options = {"sites": [site], "folders": [], "CUDA_HOME": tmp_path / "toolkit"}
    (tmp_path / "toolkit/lib64").mkdir(parents=True)

    other_major = install_headers(site / "nvidia/cuda_nvrtc/include", (13, 0))
    assert f"-I{other_major}" not in run("python", **options)
    matching = install_headers(tmp_path / "toolkit/include", (12, 4))
    install_headers(site / "nvidia/cuda_runtime/include", (12, 8))
    assert f"-I{matching} " in run("python", **options)


def test_headers_that_the_packages_lack_come_from_elsewhere(run, tmp_path):
    site = install_package(tmp_path / "site", (12, 8))
    runtime = install_headers(site / "nvidia/cuda_runtime/include", (12, 8))
    options = {"sites": [site, tmp_path / "other"], "CUDA_HOME": install_toolkit(tmp_path / "toolkit", (13, 0))}
    for cccl in tmp_path / "toolkit/include/cccl", tmp_path / "other/nvidia/cuda_cccl/include":
        (cccl / "cuda/std").mkdir(parents=True)
        (cccl / "cuda/std/type_traits").touch()
        assert re.findall(r"-I(\S+)", run("python", **options)) == [str(runtime), str(cccl)]


def test_a_command_that_compiles_nothing_needs_no_nvrtc(stand_in):
    assert stand_in.json("emit", PICK, "--shape", "rows=4", KERNWRIGHT_NVRTC="/nowhere")["arch"] == "sm_90a"
