"""Top-k and the indexer under the tuner's own checks, and from C."""

import shutil
import sys

import pytest
from harness import BUILD, ROOT, compute_sanitizer

SHAPES = [
    ("topk", "rows=12,cols=20001,k=1000,lengths=true"),
    ("topk", "rows=12,cols=9999,k=4096,dtype=f16,sorted=false,lengths=true"),
    ("topk_indices", "rows=12,cols=20001,k=1000,lengths=true,starts=true"),
    ("topk_indices", "rows=3,cols=5000,k=200,dtype=bf16,values=true,starts=true"),
    ("store_indexer_keys", "tokens=77,pages=5,page_size=48,dtype=f32,slot_type=i64"),
    ("quantize_indexer_queries", "tokens=37,heads=3,weights=true,weight_type=bf16,power_of_two=false"),
    ("indexer", "rows=12,width=150,k=512,pages=1000,heads=32,scores=true"),
]


@pytest.mark.parametrize(("kernel", "shape"), SHAPES)
def test_no_variant_fails_the_tuners_checks(gpu, kernel, shape):
    (result,) = gpu.json(kernel, "--shape", shape, "--trials", 6)
    assert {name for name, count in result["outcomes"].items() if count} == {"ok"}, result["first_failure"]


@pytest.mark.parametrize(
    ("name", "old", "new", "caught_by"),
    [
        ("team.cuh", "inside > MOST_CANDIDATES", "inside > 4000", "hostile input"),  # the candidates overflow
        (
            "crowd.cuh",
            "= start + __ffs(ties) - 1",
            "= slice.end - 1 - (start - slice.begin + __ffs(ties) - 1)",
            "all_equal",
        ),
    ],
)
def test_the_hostile_scores_catch_a_mistake_that_normal_ones_hide(gpu, tmp_path, name, old, new, caught_by):
    shutil.copytree(ROOT / "scripts/kernels", tmp_path, dirs_exist_ok=True)
    header = shutil.copytree(ROOT / "templates/topk", tmp_path / "topk") / name
    assert old in header.read_text()
    header.write_text(header.read_text().replace(old, new))
    done = gpu.autotune(tmp_path / "topk.lua", "--shape", "rows=4,cols=8192,sorted=false", "--trials", 1, code=1)
    assert caught_by in done.stderr
    assert gpu.sql("SELECT outcome FROM trial WHERE stage = 'search'") == [("ok",)]


@pytest.mark.parametrize("operator", ["topk", "topk_indices", "indexer"])
def test_a_k_that_follows_the_length_costs_at_most_12_compiles(gpu, operator):
    pytest.importorskip("torch")
    gpu.execute(sys.executable, ROOT / "tests/python/growing_k.py", operator, PYTHONPATH=BUILD / "python")
    assert 1 <= len(gpu.sql("SELECT id FROM cubin")) <= 12


def test_the_decode_example_replays_one_graph(gpu):
    gpu.autotune("build", "indexer", "--shape", "rows=2,width=160")
    gpu.autotune("build", "--shape", "tokens=2,heads=16,topk=2048")
    output = gpu.execute(gpu.build / "bin/decode").stdout
    assert output.count("right") == 6 and "0 graph updates" in output


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
def test_compute_sanitizer_is_clean(gpu, tool):
    pytest.importorskip("torch")
    done = gpu.execute(
        *compute_sanitizer(tool),
        *("--kernel-name", "regex=^topk|indexer_", sys.executable, ROOT / "tests/python/selection_tour.py"),
        PYTHONPATH=BUILD / "python",
        PYTORCH_NO_CUDA_MEMORY_CACHING=1,
    )
    assert "toured" in done.stdout
