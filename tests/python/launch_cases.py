"""Tensor maps, cooperative launches and the newer types, from PyTorch. test_python.py runs this file by itself."""

import kernwright
import pytest
import torch
from harness import ROOT

pytestmark = pytest.mark.skipif(torch.cuda.get_device_capability() != (9, 0), reason="needs Hopper")
KERNELS = ROOT / "tests/kernels"
product = kernwright.load(ROOT / "tests/examples/product.lua")
centre, segments = kernwright.load(KERNELS / "centre.lua"), kernwright.load(KERNELS / "segments.lua")


def whole_numbers(*extents):
    """So small that every sum of products is exact in float32."""
    return torch.randint(-4, 5, extents, device="cuda").bfloat16()


def exact_product(a, b):
    return (a.double() @ b.double().T).bfloat16()


@pytest.mark.parametrize(
    "variant",
    [
        {},
        {"tile_m": 64, "tile_n": 128, "stages": 8, "cluster_m": 1},
        {"tile_m": 64, "tile_n": 64, "cluster_n": 2},
    ],
)
def test_the_product_is_exact_at_any_number_of_rows(variant):
    b = whole_numbers(520, 328)
    for rows in (0, 1, 300, 9001):
        a = whole_numbers(rows, 400)[:, 8:336]
        assert torch.equal(product(a, b, variant=variant or None), exact_product(a, b))


def test_a_broadcast_input_has_a_tensor_map_too():
    a, b = whole_numbers(1, 328).expand(300, 328), whole_numbers(520, 328)
    assert torch.equal(product(a, b), exact_product(a, b))


def test_a_cooperative_grid_meets_and_its_workspace_is_cleared_at_each_replay():
    for rows, cols in [(3, 32), (1000, 96)]:
        x = torch.randn(rows, cols + 8, device="cuda")[:, 4:-4].add_(3)
        torch.testing.assert_close(centre(x), x - x.mean())
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = centre(x)
    for _ in range(3):
        x.add_(1)
        graph.replay()
        torch.testing.assert_close(y, x - x.mean())


def test_unsigned_tensors_and_a_solved_dimension():
    ends, values = (torch.arange(9) * 2).to(torch.uint16).cuda(), torch.arange(16).to(torch.uint32).cuda()
    sums = segments(ends, values)
    assert sums.dtype == torch.uint64 and sums.tolist() == [4 * i + 1 for i in range(8)]


@pytest.mark.parametrize("name", ["float8_e5m2", "float8_e8m0fnu", "bool"])
def test_byte_types_go_in_and_come_out(name):
    if not hasattr(torch, name):
        pytest.skip(f"this PyTorch has no {name}")
    x = (torch.arange(64, device="cuda") % 2).byte().view(getattr(torch, name))
    y = kernwright.load(KERNELS / "bump.lua")(x, 0, 1)
    assert y.dtype == x.dtype and y.view(torch.uint8).eq(1).all()
