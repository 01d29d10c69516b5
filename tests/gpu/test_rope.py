"""The RoPE kernel passes the tuner's checks. tests/python/hf_sparse_cases.py compares it with transformers'."""

import pytest


@pytest.mark.parametrize("shape", ["width=64", "width=128,interleaved=false,dtype=f16,angle_type=f32"])
def test_every_variant_is_right(gpu, shape):
    (result,) = gpu.json("rope", "--shape", f"tokens=77,heads=5,{shape}")
    assert result["trials"] == len(result["finalists"]) == 3
    assert gpu.sql("SELECT DISTINCT outcome FROM trial") == [("ok",)]
