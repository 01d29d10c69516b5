"""What needs no GPU: list, emit, build, inspect and replay, and what the other commands do without one."""

import numpy as np
import pytest
from harness import PICK, RMS_NORM
from picks import DEFAULT, KEY, SHAPE, copy_pick, count, edit, refusal, tune


def test_tuning_only_compiles_and_says_so(no_gpu):
    text = no_gpu.autotune(PICK, *SHAPE).stdout
    assert "nothing was checked or timed" in text and "registers" in text and "shared memory" in text
    result = tune(no_gpu, PICK)
    assert (result["key"], result["arch"], result["variant"], result["timed"]) == (KEY, "sm_90a", DEFAULT, False)
    assert "median_us" not in result
    assert [count(no_gpu, table) for table in ("build", "winner", "trial")] == [1, 0, 0]


@pytest.mark.parametrize("words", [["--require-gpu"], ["sweep", "--vary", "threads"], ["explain"]])
def test_measuring_fails(no_gpu, words):
    assert "needs a GPU" in refusal(no_gpu, *words, PICK, *SHAPE, code=1)
    assert count(no_gpu, "build") == 0


def test_list(no_gpu):
    assert "sparse_attention" in no_gpu.autotune("list").stdout.split()
    assert "sparse_attention" in [kernel["name"] for kernel in no_gpu.json("list")]
    kernel = no_gpu.json("list", PICK)
    assert [dim["name"] for dim in kernel["dimensions"]] == ["rows", "cols", "pages", "bug", "bias"]
    assert kernel["parameters"][0]["values"] == [32, 64, 128, 256]
    assert kernel["profiles"] == ["spread", "first"]
    text = no_gpu.autotune("list", PICK).stdout
    assert "pages x cols" in text and "32, 64, 128, 256 (--set takes 1 to 1024)" in text


@pytest.mark.parametrize("shape", ["rows=24,cols=8", " COLS = 8, Rows=17", "32x8", KEY])
def test_every_spelling_of_a_shape_has_one_key(no_gpu, shape):
    assert no_gpu.json("emit", PICK, "--shape", shape)["key"] == KEY


def test_emit_prints_self_contained_source(no_gpu):
    words = ("emit", PICK, *SHAPE, "--set", "threads=96", "--set", "slack=1", "--arch", "sm_80")
    result = no_gpu.json(*words)
    assert (result["variant"], result["arch"]) == ({"threads": 96, "slack": 1}, "sm_80")
    assert "void pick_gather(" in result["source"] and '#include "' not in result["source"]
    assert no_gpu.autotune(*words).stdout == f"// pick {KEY} for sm_80\n// threads=96,slack=1\n{result['source']}"
    assert "whole warps" in refusal(no_gpu, "emit", PICK, *SHAPE, "--set", "threads=48")
    assert not no_gpu.db.exists()


def test_build_stores_each_shape(no_gpu):
    builds = no_gpu.json("build", PICK, *SHAPE, "--shape", "rows=100", "--set", "threads=256", "--arch", "sm_80")
    assert [build["key"] for build in builds] == [KEY, "rows=65..128,cols=8"]
    assert [launch["function"] for launch in builds[0]["launches"]] == ["pick_gather", "pick_finish"]
    assert all(launch["registers"] > 0 for launch in builds[0]["launches"])
    assert no_gpu.sql("SELECT arch, variant ->> 'threads' FROM build") == [("sm_80", 256)] * 2


def test_a_compile_error_names_the_template(no_gpu):
    done = no_gpu.autotune("build", PICK, "--shape", "rows=24,bug=syntax", "--set", "threads=128", code=None)
    assert done.returncode != 0 and "pick.cu(3)" in done.stderr
    assert count(no_gpu, "build") == 0


@pytest.mark.parametrize("command", [[], ["build"]])
def test_a_later_shape_that_every_variant_declines_stops_all_work(no_gpu, tmp_path, command):
    script = copy_pick(tmp_path)
    edit(script, "function(_, v)\n    return ", 'function(s, v)\n    return s.cols == 5 and "five is unlucky" or ')
    assert "five is unlucky" in refusal(no_gpu, *command, script, *SHAPE, "--shape", "rows=24,cols=5")
    assert count(no_gpu, "cubin") == 0


def test_inspect(no_gpu, tmp_path):
    path = tmp_path / "rows.npy"
    np.save(path, np.array([[1, 2, 2, -1], [9, 1, -1, -1], [4, 5, 6, 7]], np.int32))
    result = no_gpu.json("inspect", path)
    assert [result[name] for name in ("rows", "valid", "unique", "ascending_rows")] == [3, 9, 7, 2]
    assert result["verdict"] in no_gpu.autotune("inspect", path).stdout
    path.write_bytes(path.read_bytes()[:-1])
    assert "rows.npy" in refusal(no_gpu, "inspect", path)


def test_replay(no_gpu, tmp_path):
    path = tmp_path / "space.csv"
    path.write_text("tile,outcome,time_us\n16,ok,9.5\n32,ok,4.25\n64,wrong,\n128,ok,7\n")
    assert no_gpu.json("replay", path, "--trials", "4", "--seed", "3", KERNWRIGHT_BUDGET="unused") == {
        "trials": 4,
        "failed_trials": 1,
        "variants": 4,
        "best_us": 4.25,
        "space_best_us": 4.25,
        "variant": {"tile": 32},
    }
    assert no_gpu.json("replay", path, "--trials", "2", "--strategy", "random")["trials"] == 2
    assert "score 1.000" in no_gpu.autotune("replay", path).stdout
    path.write_text("tile,outcome,time_us\n16,ok,fast\n")
    assert "space.csv" in refusal(no_gpu, "replay", path)


def test_an_old_nvrtc_on_the_loaders_path_is_passed_over(compiler, tmp_path):
    (tmp_path / "old.c").write_text("int nvrtcVersion(int *major, int *minor) { *major = 12, *minor = 1; return 0; }")
    for name in ("libnvrtc.so.12", "libnvrtc.so.13"):
        compiler.execute("cc", "-shared", "-o", tmp_path / name, tmp_path / "old.c")
    (built,) = compiler.json("build", RMS_NORM, "--shape", "8x4096", "--arch", "sm_90a", LD_LIBRARY_PATH=tmp_path)
    assert built["launches"]
