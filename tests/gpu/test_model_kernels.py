"""hf.patch's small kernels pass the tuner's checks. tests/python/hf_sparse_cases.py compares them with stock's."""

import pytest


@pytest.mark.parametrize("shape", ["width=64", "width=128,interleaved=false,dtype=f16,angle_type=f32"])
def test_every_variant_of_rope_is_right(gpu, shape):
    (result,) = gpu.json("hf_rope", "--shape", f"tokens=77,heads=5,{shape}")
    assert result["trials"] == len(result["finalists"]) == 3
    assert gpu.sql("SELECT DISTINCT outcome FROM trial") == [("ok",)]


@pytest.mark.parametrize("kernel", ["hf_rms_norm", "hf_swiglu"])
@pytest.mark.parametrize("shape", ["width=7168", "width=72,dtype=f16"])
def test_the_only_variant_is_right(gpu, kernel, shape):
    gpu.json(kernel, "--shape", f"tokens=77,{shape}")
    assert gpu.sql("SELECT DISTINCT outcome FROM trial") == [("ok",)]
