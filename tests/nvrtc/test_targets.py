"""A template gets the instructions of its GPU, and the headers of its NVRTC."""

import json
import shutil
import sys
from dataclasses import replace

import pytest
from harness import BUILD, PICK, ROOT

SHAPE = ("--shape", "rows=4")
USES_TCGEN05 = 'extern "C" __global__ void fences() { asm volatile("tcgen05.fence::before_thread_sync;"); }\n'


def copy_pick(folder, lua="", cuda=""):
    """`lua` runs where the script declines variants."""
    for source in PICK.parent.glob("pick.*"):
        shutil.copy(source, folder)
    opening = "decline = function(_, v)\n"
    (folder / "pick.lua").write_text(PICK.read_text().replace(opening, f"{opening}{lua}\n"))
    (folder / "pick.cu").write_text(PICK.with_suffix(".cu").read_text() + cuda)
    return folder / "pick.lua"


def resolve(machine, library, kernel, **env):
    words = (sys.executable, ROOT / "tests/resolver.py", BUILD / f"lib/lib{library}.so", kernel, "rows=4")
    return json.loads(replace(machine, build=BUILD).execute(*words, **env).stdout)


def test_a_template_may_use_the_gpus_own_instructions(stand_in, tmp_path):
    script = copy_pick(tmp_path, cuda=USES_TCGEN05)
    assert resolve(stand_in, "kernwright", script, STAND_IN_SM=100) == [8]
    stand_in.autotune(script, *SHAPE, "--trials", 1, STAND_IN_SM=100)
    assert stand_in.sql("SELECT count(*) FROM winner") == [(1,)]
    assert stand_in.sql("SELECT DISTINCT arch FROM cubin") == [("sm_100a",)]


@pytest.mark.parametrize(
    ("arch", "sm", "loads"), [("sm_100", 100, True), ("sm_100", 103, True), ("sm_100a", 103, False)]
)
def test_a_stored_cubin_loads_wherever_it_runs(stand_in, arch, sm, loads):
    stand_in.autotune("build", PICK, *SHAPE, "--arch", arch)
    assert (resolve(stand_in, "kernwright_rt", "pick", STAND_IN_SM=sm) == [2]) == loads


@pytest.mark.parametrize(
    "is_right",
    [
        'target.arch == "sm_100"',
        'target.arch == "sm_100a"',
        "target.arch == 'sm_100' -- and not sm_100a\n",
        'target.arch:match("a$") -- such as sm_100\n',
        "({ sm_90a = false, sm_100 = true })[target.arch]",
        "target.sm == 100",
    ],
)
def test_a_script_knows_the_gpu_by_either_name(stand_in, tmp_path, is_right):
    script = copy_pick(tmp_path, lua=f"if not ({is_right}) then return 'another GPU' end")
    assert stand_in.json("emit", script, *SHAPE, STAND_IN_SM=100)["arch"] == "sm_100a"
    assert "another GPU" in stand_in.autotune("emit", script, *SHAPE, STAND_IN_SM=80, code=None).stderr


def test_a_template_may_include_cudas_headers(compiler, tmp_path):
    includes = "".join(f"#include <{name}>\n" for name in ("cuda_bf16.h", "mma.h", "cuda/std/cstdint"))
    (built,) = compiler.json("build", copy_pick(tmp_path, cuda=includes), *SHAPE)
    assert built["launches"]
