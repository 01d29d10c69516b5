"""The package keeps one runtime for its process, so each file of cases gets a process with its own driver."""

import importlib.metadata
import importlib.util
import os
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from harness import BUILD

HERE = Path(__file__).parent


def run_cases(machine, names, *paths, only=""):
    done = replace(machine, build=BUILD).execute(
        *(sys.executable, "-m", "pytest", "-q", "-rs", "-k", only, *(HERE / name for name in names.split())),
        PYTHONPATH=":".join(map(str, [BUILD / "python", *paths])),
        KERNWRIGHT_BUDGET="3s",
        TORCHINDUCTOR_COMPILE_THREADS=1,  # a worker that PyTorch 2.4 forks can deadlock
    )
    print(done.stdout)
    assert " passed" in done.stdout


def need(module):
    if not importlib.util.find_spec(module):
        pytest.skip(f"needs {module}")


@pytest.mark.parametrize("cases", ["load_cases.py signature_cases.py", "serving_cases.py", "tuning_cases.py"])
def test_load_on_the_stand_in(stand_in, cases):
    run_cases(stand_in, cases, HERE / "doubles")


@pytest.mark.parametrize("cases", ["load_cases.py signature_cases.py", "serving_cases.py", "tuning_cases.py"])
def test_load_on_cupy(gpu, cases):
    need("cupy")
    run_cases(gpu, cases)


@pytest.mark.parametrize(
    "cases",
    [
        "torch_cases.py",
        "topk_cases.py",
        "indexer_cases.py",
        "fp8_cases.py",
        "cache_format_cases.py",
        "flash_mla_cases.py",
        "schedule_cases.py",
        "engine_cases.py",
        "launch_cases.py",
        "own_kernel_cases.py",
    ],
)
def test_torch(gpu, cases):
    need("torch")
    run_cases(gpu, cases)


def test_tuning_on_a_full_gpu(gpu):
    need("torch")
    if not os.environ.get("KERNWRIGHT_FILL_GPU"):
        pytest.skip("takes all of the GPU's memory; run it alone, with KERNWRIGHT_FILL_GPU=1")
    run_cases(gpu, "server_cases.py")


def test_the_fused_example(gpu):
    need("torch")
    done = gpu.execute(sys.executable, HERE.parent / "examples/add_norm_fp8.py", PYTHONPATH=BUILD / "python")
    print(done.stdout)
    assert "winner" in done.stdout and "baseline" in done.stdout and done.stdout.endswith("right\n")


def test_the_fused_examples_script_is_short_and_builds(compiler):
    script = HERE.parent / "examples/add_norm_fp8.lua"
    assert len(script.read_text().splitlines()) <= 15
    assert compiler.json("build", script, "--shape", "8x7168")[0]["launches"]


# The indexer is slow to compile, so its cases go in parts that can run side by side.
PARTS = ["decode", "compile", "requests or bounded or unpaged"]


@pytest.mark.parametrize("only", [*PARTS, f"not ({' or '.join(PARTS)})"])
def test_the_indexer_in_serving(gpu, only):
    need("torch")
    run_cases(gpu, "indexer_serving_cases.py", only=only)


@pytest.mark.parametrize("cases", ["topk_indices_cases.py", "indexer_quantizer_cases.py"])
def test_around_the_indexer(gpu, cases):
    need("torch")
    run_cases(gpu, cases)


def test_the_decode_example(gpu):
    need("torch")
    done = gpu.execute(sys.executable, HERE.parent / "examples/decode.py", PYTHONPATH=BUILD / "python")
    assert done.stdout.count("right") == 6


@pytest.mark.parametrize(
    "name", ["quantizer_cases.py", "ternary_cases.py ternary_gradient_cases.py", "bit_linear_cases.py"]
)
def test_bitnet(gpu, name):
    need("torch")
    run_cases(gpu, name)


@pytest.mark.parametrize("ste", ["round", "whole"])
def test_the_bitnet_example_follows_the_plain_loss_curve(gpu, ste):
    need("torch")
    example = HERE.parent / "examples/train_bitnet.py"
    lines = gpu.execute(sys.executable, example, "--ste", ste, PYTHONPATH=BUILD / "python").stdout.splitlines()
    losses = [float(line.split()[1]) for line in lines[1:-1]]
    assert losses[-1] < 0.5 * losses[0]
    assert lines[-1].startswith("from 2-bit weights: the otter had 3 acorns and found")


def test_torch_without_a_gpu(no_gpu):
    need("torch")
    # Together, to import PyTorch once.
    run_cases(no_gpu, "argument_cases.py meta_cases.py model_cases.py ternary_gradient_cases.py hf_bitnet_cases.py")


def test_bitnet_in_transformers(gpu):
    need("transformers")
    run_cases(gpu, "hf_bitnet_cases.py")


@pytest.mark.parametrize("machine", ["no_gpu", pytest.param("gpu", marks=pytest.mark.gpu)])
def test_sparse_models_in_transformers(machine, request):
    need("transformers")
    if not importlib.metadata.version("transformers").startswith("5.17."):
        pytest.skip("needs transformers 5.17")
    run_cases(request.getfixturevalue(machine), "hf_sparse_cases.py shipped_key_cases.py")
