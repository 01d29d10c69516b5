"""autotune check, with its dumps, and autotune failures."""

import json

import numpy as np
import pytest
from harness import PICK
from picks import DEFAULT, FASTEST, copy_pick, count, edit, refusal, tune

BUGGY = ("--set", "threads=128")


def check(machine, shape, *words, script=PICK, code=1):
    return json.loads(machine.autotune("--json", "check", script, "--shape", shape, *words, code=code).stdout)


def load(folder):
    return {path.name.removesuffix(".npy"): np.load(path) for path in folder.iterdir()}


def test_it_takes_what_a_call_would_run_and_records_nothing(stand_in):
    result = check(stand_in, "rows=24", code=0)
    assert result["variant"] == DEFAULT and count(stand_in, "run") == 0
    names = [case["case"] for case in result["cases"] if case["outcome"] == "ok" and not case["faults"]]
    assert [name.split(",")[0] for name in names[:5]] == ["rows=24", "rows=5", "rows=17", "rows=32", "rows=65"]
    assert "padded strides" in names[-2] and "hostile input holes" in names[-1]
    stand_in.autotune("build", PICK, "--shape", "rows=24", "--set", "threads=128")
    assert check(stand_in, "rows=24", code=0)["variant"] == FASTEST
    assert check(stand_in, "rows=24", "--set", "slack=1", code=0)["variant"] == FASTEST | {"slack": 1}


def test_every_case_and_every_fault_is_listed(either, tmp_path):
    script = copy_pick(tmp_path)
    finish = 'launch("pick_finish", { grid = grid, block = v.threads, args = finish }),'
    edit(script, finish, 2 * finish)
    edit(script, 'picked, "scale"', "picked, 3.0")
    result = check(either, "rows=24,bug=before", *BUGGY, script=script)
    assert result["error"] == "the variant failed 8 of 8 checks"
    for case in result["cases"]:
        guard, out, visits = case["faults"]
        assert guard == 'it wrote just before "out"' and out.startswith("out[0, 0] is") and "visits[0]" in visits
    shown = either.autotune("check", script, "--shape", "rows=24,bug=before", *BUGGY, code=1).stdout
    assert shown.count("\nwrong    rows=") == 8 == shown.count("visits[0]")


@pytest.mark.parametrize(("bug", "rows"), [("none", 24), ("edge", 17), ("stride", 24), ("input", 24)])
def test_the_dump_is_of_the_first_failure_with_its_inputs_as_they_were(either, tmp_path, bug, rows):
    folder = tmp_path / "new/dump"
    result = check(either, f"rows=24,bug={bug}", *BUGGY, "--dump", folder, code=int(bug != "none"))
    assert result["dumped"].startswith(f"rows={rows},") and ("padded" in result["dumped"]) == (bug == "stride")
    got = load(folder)
    results = {f"{name}.{kind}" for name in ("out", "visits") for kind in ("result", "reference")}
    assert got.keys() == {"source", "picks", "scale", "visits"} | results
    assert got["out.result"].shape == (rows, 8) and got["picks"].dtype == np.int32 and got["scale"].shape == ()
    assert np.array_equal(got["out.reference"], got["scale"] * got["source"][got["picks"]])
    assert np.array_equal(got["visits.result"], got["visits"] + 1)
    if bug != "input":
        assert np.array_equal(got["out.result"], got["out.reference"]) == (bug == "none")


def test_a_crash_leaves_the_inputs_and_no_older_result(stand_in, tmp_path):
    folder = tmp_path / "dump"
    folder.mkdir()
    (folder / "out.result.npy").write_text("older")
    result = check(stand_in, "rows=24,bug=traps", *BUGGY, "--dump", folder)
    assert [case["outcome"] for case in result["cases"]] == ["crashed"]
    assert {"source", "out.reference"} <= load(folder).keys() and not list(folder.glob("*.result.npy"))


def test_types_that_numpy_lacks_become_float32(stand_in, tmp_path):
    kinds = {"bf16": "<f4", "e4m3": "<f4", "e5m2": "<f4", "e8m0": "<f4", "f16": "<f2", "u16": "<u2", "bool": "|b1"}
    script = copy_pick(tmp_path)
    more = "".join(f'input("a_{kind}", {kind}, {{ 4096 }}), ' for kind in kinds)
    edit(script, 'scalar("scale"', more + 'scalar("scale"')
    check(stand_in, "rows=1", "--dump", tmp_path / "dump", script=script, code=0)
    got = load(tmp_path / "dump")
    assert {kind: got[f"a_{kind}"].dtype.str for kind in kinds} == kinds
    assert all(0.8 < got[f"a_{kind}"].astype(float).std() < 1.2 for kind in ("bf16", "e4m3", "e5m2", "f16"))


def test_what_stops_a_check_is_said(stand_in, no_gpu, tmp_path):
    (tmp_path / "file").touch()
    words = ("check", PICK, "--shape", "rows=24")
    assert "cannot write into the folder" in refusal(stand_in, *words, "--dump", tmp_path / "file")
    assert "whole warps" in refusal(stand_in, *words, "--set", "threads=33")
    assert "needs a GPU" in refusal(no_gpu, *words, code=1)
    assert "error" in refusal(stand_in, "check", PICK, "--shape", "rows=24,bug=syntax", *BUGGY, code=1)


def test_failures_lists_each_variant_of_this_revision(stand_in, tmp_path):
    script = copy_pick(tmp_path, slack="0, 1")
    tune(stand_in, script, "--strategy", "exhaustive", shape="rows=24,bug=after")
    listed = stand_in.json("failures", script)
    assert [failure["variant"] for failure in listed] == [{"threads": 128, "slack": slack} for slack in (0, 1)]
    assert stand_in.autotune("failures").stdout.count('it wrote just after "out"') == 2
    assert stand_in.json("failures", script, "--shape", "rows=24") == []
    edit(script, "slack", "spare")
    assert "no failed trials" in stand_in.autotune("failures", script).stdout
