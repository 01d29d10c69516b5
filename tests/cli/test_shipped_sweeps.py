"""The sweeps of scripts/sweeps. Without a GPU they run on the real tuner, with a double of sparse attention."""

import csv
import shutil

import pytest
from harness import PICK, ROOT


@pytest.fixture
def sweep(stand_in, tmp_path):
    shutil.copytree(ROOT / "scripts/kernels", tmp_path, dirs_exist_ok=True)
    shutil.copy(PICK.with_name("as_attention.lua"), tmp_path / "double.lua")
    shutil.copy(PICK.with_suffix(".cuh"), tmp_path)

    def run(name, *words):
        (tmp_path / "wrapper.lua").write_text(f"""
          for _, name in ipairs({{ "tune", "sweep", "measure", "input" }}) do
            local real = tuner[name]
            tuner[name] = function(spec)
              spec.kernel = "double.lua"
              return real(spec)
            end
          end
          return dofile("{ROOT}/scripts/sweeps/{name}.lua")""")
        result = stand_in.json("run", "wrapper.lua", "--trials", "1", "csv=out.csv", *words, cwd=tmp_path)
        with open(tmp_path / "out.csv", newline="") as file:
            return result, list(csv.DictReader(file))

    return run


def test_splits(sweep):
    points, rows = sweep("splits", "tokens=1,2", "splits=1,4,8", "topk=128")
    expected = [(tokens, splits) for tokens in (1, 2) for splits in (1, 4, 8)]
    assert [(point["tokens"], point["variant"]["splits"]) for point in points] == expected
    assert [float(row["median_us"]) for row in rows] == pytest.approx([1 + sum(pair) / 1000 for pair in expected])


def test_ablation(sweep):
    result, rows = sweep("ablation", "tokens=1", "topk=256")
    winner = result["winner"]["variant"]
    stages = [f"stages={winner['stages'] + more}" for more in (1, 2)]
    swizzles = [f"swizzle={other}" for other in ("xor", "padded", "none") if other != winner["swizzle"]]
    pairs = [f"no mask + {other}" for other in stages + swizzles] + [f"{a} + {b}" for a in stages for b in swizzles]
    assert [row["change"] for row in rows] == ["no mask", *stages, *swizzles, *pairs]
    for row in result["changes"]:
        assert row["verdict"] == ("SLOWER" if "swizzle=none" in row["change"] else "within noise")


def test_ablation_says_when_the_mask_stays(sweep):
    result, _ = sweep("ablation", "tokens=1", "topk=100")
    assert all(("the mask stays" in row["note"]) == ("no mask" in row["change"]) for row in result["changes"])


def test_sorting(sweep):
    results, rows = sweep("sorting", "tokens=2", "topk=256", "splits=4", "valid=32")
    cases = [(kind, deal) for kind in ("padded", "shared") for deal in ("blocked", "interleaved")]
    assert [(row["rows"], row["deal"]) for row in rows] == cases
    assert all(result["ratio"] == pytest.approx(1) for result in results)
    blocked = results[0]
    assert blocked["sorted_loads"].split()[:3] == ["0"] * 3 and "0" not in blocked["given_loads"].split()
    assert results[2]["given_loads"] == results[3]["sorted_loads"] == "64 64 64 64"


def test_each_runs_on_a_gpu(gpu):
    def run(name, *words):
        return gpu.json("run", name, "--trials", "8", "tokens=2", "topk=256", *words)

    assert [point["outcome"] for point in run("splits", "splits=1,4")] == ["ok", "ok"]
    assert {row["verdict"] for row in run("ablation")["changes"]} <= {"FASTER", "SLOWER", "within noise", "declined"}
    assert [row["ratio"] > 0 for row in run("sorting", "valid=64")] == [True] * 4
